package retrain

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// A reportFunc is given a trial's model after each epoch, with its score on the validation rows.
type reportFunc func(*models.Model, train.Score) error

// localTrial runs a trial in this process, and saves its best epoch.
//
// Only divergence is the fault of a trial's settings. Any other error, such as bad data or a full disk, aborts the
// search, so that the trial runs again when that is resumed.
func (p *Plan) localTrial(ctx context.Context, t *tune.Trial[settings], abort func(error)) error {
	var best *models.Model
	err := p.trial(ctx, t.Params, t.Seed, t.Steps(), func(m *models.Model, score train.Score) error {
		isBest := t.Report(score.Accuracy)
		if !isBest && !p.winsTie(score, best) {
			return nil
		}
		clone, err := m.Clone()
		if err != nil {
			return err
		}
		clone.Metrics = m.Metrics
		best = clone
		return nil
	})
	if err != nil && !errors.Is(err, train.ErrDiverged) && ctx.Err() == nil {
		abort(err)
		return err
	}
	if best != nil {
		if err := p.save(context.WithoutCancel(ctx), t.Params, best, t.Dir); err != nil {
			abort(err)
			return err
		}
	}
	return err
}

// winsTie reports whether an epoch's head replaces a best one of the same accuracy, by its lower loss. Good features
// often get a small validation set right after a few steps, when the head is still unsure of every image.
func (p *Plan) winsTie(score train.Score, best *models.Model) bool {
	return p.HeadOnly && best != nil && score.Accuracy == best.Metrics["accuracy"] && score.Loss < best.Metrics["loss"]
}

// trial trains a model with some settings, and reports it after each epoch.
func (p *Plan) trial(ctx context.Context, config settings, seed uint64, epochs iter.Seq[int], report reportFunc) error {
	r, err := p.trialRecipe(config, seed)
	if err != nil {
		return err
	}
	m, err := p.trialModel(ctx, &r)
	if err != nil {
		return err
	}
	if !p.HeadOnly { // a head is quicker on the CPU
		if err := m.Net.MoveTo(p.Device); err != nil {
			return err
		}
	}
	c := r.Config(m, len(p.Train), min(r.Threads-1, p.Data.Workers()))
	c.Validation = p.validation
	c.Notice = p.Notice
	trainer, err := train.New(ctx, m, p.training, c)
	if err != nil {
		return err
	}
	defer trainer.Close()

	for epoch := range epochs {
		status, err := trainer.Epoch(ctx)
		if errors.Is(err, train.ErrDiverged) && epoch > 1 { // its earlier epochs still compete
			break
		}
		if err != nil {
			return err
		}
		score := status.Validation
		m.Metrics = map[string]float64{"accuracy": score.Accuracy, "loss": score.Loss, "epochs": float64(epoch)}
		if err := report(m, score); err != nil {
			return err
		}
	}
	return nil
}

// trialRecipe returns the job's recipe, with a trial's settings.
func (p *Plan) trialRecipe(config settings, seed uint64) (recipe.Recipe, error) {
	r := p.Recipe
	if !p.searchesDecay() && !p.Asked["weight_decay"] {
		r.WeightDecay = 0
	}
	r.Seed = seed
	_, r.Threads = p.cores()
	return r.With(config)
}

// trialModel returns the model that a trial begins with. A warm start takes only weights, and no optimizer's state.
func (p *Plan) trialModel(ctx context.Context, r *recipe.Recipe) (*models.Model, error) {
	if p.first == nil {
		m, _, err := r.Model(ctx, p.Data, nil)
		return m, err
	}
	if have, drawn := p.first.Architecture.LayerSize, r.Architecture.LayerSize; have != drawn {
		return nil, fmt.Errorf("the first weights have a layer size of %d, and the space gives %d", have, drawn)
	}
	if p.HeadOnly {
		return p.heads.first.Clone()
	}
	return p.first.Clone()
}

// save writes a trial's model, or its head, with its settings.
func (p *Plan) save(ctx context.Context, config settings, m *models.Model, dir string) error {
	m.Config = maps.Clone(config)
	if p.AdamW {
		m.Config["optimizer"] = "adamw"
	}
	if p.HeadOnly {
		m.Config[headOnlyKey] = true
	} else if err := p.record(ctx, m); err != nil {
		return err
	}
	return m.Save(dir)
}

// record notes in a whole model the day, and the rows that it has seen.
func (p *Plan) record(ctx context.Context, m *models.Model) error {
	m.Day = p.Day
	return recipe.Record(ctx, p.Data, &m.Info, p.Exposed, 0)
}
