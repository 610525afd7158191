// Package train fits a classifier to a dataset, in one process or in several that share each batch.
//
// The weights depend on the data, the first weights and the settings, and not on the number of threads.
// The number of ranks changes only their rounding.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/scores"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
)

// Config says how to train. Every rank must give the same settings, but for Workers, Threads and the functions.
type Config struct {
	Epochs    int             // 0 means 3
	MaxSteps  int             // stop after this many steps of the optimizer; 0 means no limit
	BatchSize int             // over all ranks; 0 means 32
	Optimizer optim.Optimizer // nil means SGD with learning rate 0.01, momentum 0.9 and weight decay 5e-4
	Seed      uint64          // fixes the order of the samples
	NoShuffle bool            // keep the dataset's own order
	Lanes     int             // of the order: see [data.Order]
	Augment   bool            // crop and flip the images at random
	MaxSkips  int             // how many damaged samples an epoch may leave out, over all ranks
	Workers   int             // goroutines that load batches ahead; with 0, each is loaded between steps
	Threads   int             // 0 means GOMAXPROCS
	Group     *dist.Group     // the ranks that share each batch; nil means this process alone

	Progress func(Status) // if set, it is called after each step
	Skipped  func(error)  // if set, it is told why this rank left out a sample
}

// A Status says how far training has come. It is the same on every rank.
type Status struct {
	Epoch             int // from 1
	Steps, TotalSteps int
	Samples           int   // used so far, in all epochs
	Train             Score // on this epoch's batches so far, each taken before its step
}

// ErrDiverged means that the loss or a weight is no longer finite.
var ErrDiverged = errors.New("training diverged")

// A Trainer changes a model's weights, an epoch at a time.
type Trainer struct {
	config  Config
	model   *models.Model
	loader  data.Loader
	plan    *nn.Training
	ranks   *ranks
	status  Status
	skipped int // in this epoch, on all ranks
}

// Run trains a model to the end.
func Run(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c Config) (Status, error) {
	t, err := New(ctx, m, d, c)
	if err != nil {
		return Status{}, err
	}
	defer t.Close()
	for !t.Done() {
		if _, err := t.Epoch(ctx); err != nil {
			return t.status, err
		}
	}
	return t.status, nil
}

// New prepares to train a model, and gives every rank the weights of rank 0. Close it to end its threads.
func New(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c Config) (*Trainer, error) {
	if c.Epochs < 0 || c.MaxSteps < 0 || c.BatchSize < 0 {
		return nil, fmt.Errorf("epochs, steps and batch size must not be negative, found %d, %d and %d", c.Epochs, c.MaxSteps, c.BatchSize)
	}
	if d.Len() == 0 {
		return nil, errors.New("there are no samples to train on")
	}
	if c.Optimizer == nil {
		c.Optimizer = optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 5e-4}
	}
	if _, err := c.Optimizer.Rule(0); err != nil {
		return nil, err
	}
	t := &Trainer{config: c, model: m, ranks: &ranks{ctx, c.Group}}
	t.loader = t.ranks.loader(m, d, cmp.Or(c.BatchSize, 32))
	t.loader.Seed, t.loader.NoShuffle = c.Seed, c.NoShuffle
	t.loader.Lanes, t.loader.Augment, t.loader.MaxSkips, t.loader.Workers = c.Lanes, c.Augment, c.MaxSkips, c.Workers
	perEpoch := (d.Len()-1)/t.loader.BatchSize + 1
	t.status.TotalSteps = min(min(cmp.Or(c.Epochs, 3), math.MaxInt/perEpoch)*perEpoch, cmp.Or(c.MaxSteps, math.MaxInt))

	err := t.ranks.broadcast(m.Net)
	if err == nil {
		t.plan, err = m.Net.Training(nn.TrainingConfig{PlanConfig: planFor(&t.loader, c.Threads), Ranks: t.ranks})
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// planFor makes room for the largest share of a batch.
func planFor(l *data.Loader, threads int) nn.PlanConfig {
	return nn.PlanConfig{MaxBatch: (l.BatchSize + l.Ranks - 1) / l.Ranks, Threads: threads}
}

// Done reports whether the last step has been taken.
func (t *Trainer) Done() bool { return t.status.Steps >= t.status.TotalSteps }

// Epoch makes one pass over the data, or the part of one that MaxSteps leaves. After an error, only Close is of use.
func (t *Trainer) Epoch(ctx context.Context) (Status, error) {
	s := &t.status
	if t.Done() {
		return *s, nil
	}
	t.ranks.ctx = ctx
	s.Epoch++
	var sums tally
	t.skipped = 0
	for batch, err := range t.loader.Epoch(ctx, s.Epoch-1) {
		if err == nil {
			err = t.step(batch, &sums)
		}
		if err != nil {
			return *s, err
		}
		s.Steps, s.Samples, s.Train = s.Steps+1, s.Samples+batch.Total, sums.score()
		if t.config.Progress != nil {
			t.config.Progress(*s)
		}
		if t.Done() {
			break
		}
	}
	return *s, t.checkWeights()
}

func (t *Trainer) step(batch *data.Batch, sums *tally) error {
	if err := checkLabels(batch, t.model); err != nil {
		return err
	}
	total, err := t.rowsOf(batch)
	if err != nil || total == 0 {
		return err
	}
	score, err := t.plan.Backward(nn.Batch{Input: batch.Input, Labels: batch.Labels, Total: total})
	if err != nil {
		return err
	}
	if !(Score{Loss: score.Loss}).Finite() {
		return fmt.Errorf("%w: the loss is %v at step %d; try a lower learning rate", ErrDiverged, score.Loss, t.status.Steps+1)
	}
	sums.add(total, score.Loss*float64(total), score.Correct)
	return t.plan.Update(t.config.Optimizer)
}

// rowsOf returns the rows of a batch on all ranks, less those that were skipped.
func (t *Trainer) rowsOf(batch *data.Batch) (int, error) {
	if t.config.MaxSkips == 0 {
		return batch.Total, nil
	}
	for _, why := range batch.Skipped {
		if t.config.Skipped != nil {
			t.config.Skipped(why)
		}
	}
	skipped := []float64{float64(len(batch.Skipped))}
	if err := t.ranks.Sum(skipped); err != nil {
		return 0, err
	}
	if t.skipped += int(skipped[0]); t.skipped > t.config.MaxSkips {
		return 0, fmt.Errorf("%d samples of epoch %d are damaged, and at most %d may be skipped", t.skipped, t.status.Epoch, t.config.MaxSkips)
	}
	return batch.Total - int(skipped[0]), nil
}

// checkWeights catches what an epoch's last update did, which no loss has shown yet.
func (t *Trainer) checkWeights() error {
	_, err := eachWeight(t.model.Net, func(name string, values []float32) error {
		if !scores.Finite(values) {
			return fmt.Errorf("%w: %s is not finite after step %d; try a lower learning rate", ErrDiverged, name, t.status.Steps)
		}
		return nil
	})
	return err
}

// Close ends the Trainer's threads.
func (t *Trainer) Close() { t.plan.Close() }
