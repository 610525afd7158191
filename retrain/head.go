package retrain

import (
	"context"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// A head-only search runs the backbone before its trials. They train and save only the last layer, which is called
// the head, and only the winner's is joined to the backbone.

// heads holds what the trials of such a search share.
type heads struct {
	first      *models.Model   // the head that each begins with
	validation *train.Features // with the data's own class numbers, so that they serve any model
}

// extract finds the features of the plan's rows, and puts them in the place of its images.
func (p *plan) extract(ctx context.Context) error {
	if err := p.first.Net.MoveTo(p.Device); err != nil {
		return err
	}
	rows := slices.Concat(p.Train, p.Validation)
	slices.Sort(rows) // so that each shard is read once
	features, err := train.Extract(ctx, p.first, data.Subset(p.Data, rows), train.ExtractConfig{
		Threads:  p.command.Threads,
		Workers:  p.workersOr(p.Data.Workers()),
		MaxSkips: p.MaxSkips,
		Progress: p.command.Extracting,
		Notice:   p.Notice,
	})
	if err != nil {
		return err
	}
	if p.command.Extracted != nil {
		p.command.Extracted(features.Computed(), len(rows))
	}

	p.heads = &heads{validation: features.Subset(positions(p.Validation, rows))}
	p.heads.first, err = features.Head()
	if err != nil {
		return err
	}
	p.training, err = train.MatchClasses(&p.first.Info, features.Subset(positions(p.Train, rows)), nil)
	if err != nil {
		return err
	}
	if p.rare != nil {
		p.ranking, err = train.MatchClasses(&p.first.Info, features.Subset(positions(p.rankingRows, rows)), nil)
		if err != nil {
			return err
		}
	}
	p.validation, err = train.MatchClasses(&p.first.Info, p.heads.validation, nil)
	return err
}

// positions returns where each of some rows is among all, which ascend.
func positions(some, all []int) []int {
	found := make([]int, len(some))
	for i, row := range some {
		found[i], _ = slices.BinarySearch(all, row)
	}
	return found
}

// join gives the plan's first model a trial's head, and returns it. No trial may start after that.
func (p *plan) join(ctx context.Context, head *models.Model) (*models.Model, error) {
	m := p.first
	if err := link.CopyWeights(m.Net, head.Net); err != nil {
		return nil, err
	}
	m.Config, m.Metrics, m.Answers = head.Config, head.Metrics, head.Answers
	return m, p.record(ctx, m)
}
