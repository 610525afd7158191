package retrain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/night"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/quantize"
	"github.com/gaggle-ml/gaggle/registry"
)

// quantized returns the winner in int8, and notes in r how that compares. It returns nil if the winner stays in float.
func (p *plan) quantized(ctx context.Context, winner *models.Model, r *Result) (*models.Model, error) {
	if !p.Quantize {
		if p.infoOf(p.Live).Precision == models.Int8 {
			p.Notice(fmt.Sprintf("Version %d is in int8, and the winner is in float32, since quantizing was not asked for.",
				p.Live))
		}
		return nil, nil
	}

	var rows []int // old ones too, since the new may be few, and of one class
	for row := range p.Data.First(p.Exposed) {
		if _, withheld := slices.BinarySearch(p.withheld, row); !withheld && !p.isValidation(row) {
			rows = append(rows, row)
		}
	}
	m, result, err := quantize.Images(ctx, winner, data.Subset(p.Data, rows), data.Subset(p.Data, p.Validation),
		quantize.Config{Seed: p.Seed, Workers: p.workersOr(p.Data.Workers()), MaxSkips: p.Data.Len()})
	if errors.Is(err, quantize.ErrInaccurate) {
		p.Notice(fmt.Sprintf("warning: the winner stays in float32, since %v.", err))
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("quantizing the winner: %w", err)
	}
	r.Quantized = &result
	return m, nil
}

// Submit stores a classifier that was made by other means, and makes it live if it passes a night's gate.
// That judges by the rows of c.Data on which neither it nor the live version was trained. If the model is quantized,
// float is its source, from which a later night trains on; otherwise it is nil.
//
// Of the Config, only Data, Registry, Name, Balance, MinRecall, Margin, Force, Device and Notice count.
// A model that was trained with Balance is judged so too.
func Submit(ctx context.Context, c Config, m, float *models.Model) (Result, error) {
	if err := c.check(); err != nil {
		return Result{}, err
	}
	if err := m.CheckClassifier(); err != nil {
		return Result{}, err
	}
	c.Name = cmp.Or(c.Name, "model")
	c.Notice = withoutRepeats(c.Notice)
	c.Balance = c.Balance || m.Config[night.BalanceKey] == true
	p := &plan{Config: c, Data: asDataset(c.Data)}
	p.Validation = slices.Sorted(p.Data.First(p.Data.Len()))

	var r Result
	j := &judge{plan: p, trained: m}
	err := j.publish(ctx, m, registry.Rule{Float: float}, &r)
	return r, err
}
