package retrain

import (
	"context"
	"errors"
	"iter"
	"maps"

	"github.com/gaggle-ml/gaggle/internal/night"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// A trial is one try of some settings.
type trial struct {
	drawn  settings       // for the recipe
	names  map[string]any // the same, as they are stored with a model
	seed   uint64
	epochs iter.Seq[int]
}

// firstEpochs counts from 1 to n.
func firstEpochs(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for epoch := 1; epoch <= n; epoch++ {
			if !yield(epoch) {
				return
			}
		}
	}
}

// A reportFunc is given a trial's model after each epoch, with the score that it competes by.
type reportFunc func(m *models.Model, merit float64) error

// localTrial runs a trial in this process, and saves its best epoch.
//
// Only divergence is the fault of a trial's settings. Any other error, such as bad data or a full disk, aborts the
// search, so that the trial runs again when that is resumed.
func (p *plan) localTrial(ctx context.Context, t *tune.Trial[settings], abort func(error)) error {
	own := trial{drawn: t.Params, names: t.Config(), seed: t.Seed, epochs: t.Steps()}
	best, err := p.bestEpoch(ctx, own, t.Report)
	if err != nil && !errors.Is(err, train.ErrDiverged) && ctx.Err() == nil {
		abort(err)
		return err
	}
	if best != nil {
		if err := p.save(context.WithoutCancel(ctx), best, t.Dir); err != nil {
			abort(err)
			return err
		}
	}
	return err
}

// bestEpoch runs a trial, and returns a copy of its model at its best epoch, or nil; even with an error.
// report is given each epoch's merit, and says whether that is the best so far.
func (p *plan) bestEpoch(ctx context.Context, t trial, report func(merit float64) bool) (*models.Model, error) {
	var best *models.Model
	var bestMerit float64
	err := p.runTrial(ctx, t, func(m *models.Model, merit float64) error {
		isBest := report(merit)
		tied := best != nil && merit == bestMerit
		if !isBest && (!tied || !p.winsTie(m, best)) {
			return nil
		}
		clone, err := m.Clone()
		if err != nil {
			return err
		}
		clone.Config, clone.Metrics, clone.Answers = m.Config, m.Metrics, m.Answers
		best, bestMerit = clone, merit
		return nil
	})
	return best, err
}

// winsTie reports whether an epoch's head replaces a best one of the same accuracy, by its lower loss. Good features
// often get a small validation set right after a few steps, when the head is still unsure of every image.
// If the validation set has little of a rare class, then learning that only raises the loss, so the later epoch wins.
func (p *plan) winsTie(m, best *models.Model) bool {
	return p.HeadOnly && (m.Metrics["loss"] < best.Metrics["loss"] || p.rare != nil)
}

// runTrial trains a model with some settings, and reports it after each epoch.
func (p *plan) runTrial(ctx context.Context, t trial, report reportFunc) error {
	c, err := p.trialConfig(t)
	if err != nil {
		return err
	}
	m, err := p.trialModel(ctx, t)
	if err != nil {
		return err
	}
	m.Config = maps.Clone(t.names)
	if _, ok := c.Optimizer.(optim.AdamW); ok {
		m.Config["optimizer"] = "adamw"
	}
	p.noteBalance(m)
	if !p.HeadOnly { // a head is quicker on the CPU
		if err := m.Net.MoveTo(p.Device); err != nil {
			return err
		}
	}
	trainer, err := train.New(ctx, m, p.training, c)
	if err != nil {
		return err
	}
	defer trainer.Close()

	for epoch := range t.epochs {
		status, err := trainer.Epoch(ctx)
		if errors.Is(err, train.ErrDiverged) && epoch > 1 { // its earlier epochs still compete
			break
		}
		if err != nil {
			return err
		}
		score := status.Validation
		m.Metrics = map[string]float64{"accuracy": score.Accuracy, "loss": score.Loss, "epochs": float64(epoch)}
		if c.Balance {
			m.Metrics["balanced_accuracy"] = score.Balanced
		}
		merit, err := p.merit(ctx, m, score, c)
		if err != nil {
			return err
		}
		if err := report(m, merit); err != nil {
			return err
		}
	}
	return nil
}

// trialConfig returns the recipe's settings for a trial, with those that are the night's.
func (p *plan) trialConfig(t trial) (train.Config, error) {
	c, err := p.recipe.Config(t.drawn, len(p.Train))
	c.Epochs, c.Seed = p.Epochs, t.seed
	c.HeadOnly, c.Balance, c.MaxSkips = p.HeadOnly, p.balanced(), p.MaxSkips
	c.Validation, c.Notice = p.validation, p.Notice
	_, c.Threads = p.cores()
	c.Workers = p.workersOr(min(c.Threads-1, p.Data.Workers()))
	return c, err
}

// trialModel returns the model that a trial begins with. A warm start takes only weights, and no optimizer's state.
func (p *plan) trialModel(ctx context.Context, t trial) (*models.Model, error) {
	switch {
	case p.first == nil:
		return p.recipe.New(ctx, t.drawn, t.seed)
	case p.HeadOnly:
		return p.heads.first.Clone()
	}
	return p.first.Clone()
}

// save writes a trial's model, or its head.
func (p *plan) save(ctx context.Context, m *models.Model, dir string) error {
	if p.HeadOnly {
		m.Config[night.HeadOnlyKey] = true
	} else if err := p.record(ctx, m); err != nil {
		return err
	}
	return m.Save(dir)
}

// record notes in a whole model the day, and the rows that it has seen.
func (p *plan) record(ctx context.Context, m *models.Model) error {
	m.Day = p.command.Day
	return p.recordRows(ctx, &m.Info)
}
