package retrain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

type settings struct {
	batchSize, layerSize int
	lr, momentum         float64
}

func (p *Plan) space(d *tune.Draw) settings {
	layerSizes := []int{32, 64, 128, 192}
	if p.Start != nil {
		layerSizes = []int{p.Start.Architecture.LayerSize}
	}
	return settings{
		batchSize: tune.Choice(d, "batch_size", 16, 32, 64),
		layerSize: tune.Choice(d, "layer_size", layerSizes...),
		lr:        d.LogUniform("lr", 1e-4, 1e-1),
		momentum:  d.Uniform("momentum", 0.1, 0.9),
	}
}

func (p *Plan) search(ctx context.Context) (tune.Result[settings], error) {
	key, err := p.key(ctx)
	if err != nil {
		return tune.Result[settings]{}, err
	}
	// Once its winner is live, the same command is a new search.
	id := sha256.Sum256(fmt.Append(nil, key, p.Live, p.Epochs, p.Trials))
	seed := p.Seed
	if p.Start != nil { // or each night would try the same few settings
		seed = mix.Key(seed, uint64(p.Exposed))
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	return tune.Study[settings]{
		Space: p.space, Scheduler: tune.ASHA{Grace: 1, Max: p.Epochs, Factor: 2},
		Trials: p.Trials, Parallel: p.Parallel, Seed: seed, Keep: 3, Observe: p.Observe, Key: key,
		Dir: cmp.Or(p.Out, filepath.Join(p.Registry.Dir, ".searches", fmt.Sprintf("%s-%x", p.Name, id[:6]))),
	}.Run(ctx, func(ctx context.Context, t *tune.Trial[settings]) error {
		best, err := p.trial(ctx, t)
		if err != nil && !errors.Is(err, train.ErrDiverged) {
			abort(err) // the data is at fault and not the settings, so the trial should run again
		} else if best != nil {
			if err = p.save(ctx, t, best); err != nil {
				abort(err) // a full disk is not the trial's failure, and the trial should run again
			}
		}
		return err
	})
}

// key describes all that a trial's score depends on, beside its own settings.
func (p *Plan) key(ctx context.Context) (string, error) {
	digest, err := p.Data.Digest(ctx, p.Exposed)
	if err != nil {
		return "", err
	}
	start := "scratch"
	if p.Start != nil {
		weights, err := p.Start.Net.Weights()
		h := sha256.New()
		if err = cmp.Or(err, safetensors.Write(h, weights)); err != nil {
			return "", err
		}
		start = fmt.Sprintf("version %d (%x)", p.Live, h.Sum(nil)[:8])
	}
	return fmt.Sprintf("%s on %d rows (%s) from %s with seed %d, %d replayed, %d classes, %d lanes and augmentation %v",
		p.Model, p.Exposed, digest, start, p.Seed, p.Replayed, p.Classes, p.Loading.Lanes, p.Loading.Augment), nil
}

// newModel returns a trial's own model. A warm start takes the weights, and nothing of the old optimizer.
func (p *Plan) newModel(ctx context.Context, t *tune.Trial[settings]) (*models.Model, error) {
	if p.Start == nil {
		return p.Data.NewModel(ctx, models.Architecture{Name: p.Model, Classes: p.Classes, LayerSize: t.Params.layerSize}, t.Seed)
	}
	return p.first.Clone()
}

// trial returns the model of its best epoch.
func (p *Plan) trial(ctx context.Context, t *tune.Trial[settings]) (*models.Model, error) {
	m, err := p.newModel(ctx, t)
	if err != nil {
		return nil, err
	}
	s, c, validation := t.Params, p.Loading, data.Subset(p.examples, p.Validation)
	c.Epochs, c.BatchSize, c.Optimizer, c.Seed, c.Threads = p.Epochs, s.batchSize, optim.SGD{LR: s.lr, Momentum: s.momentum}, t.Seed, 1
	trainer, err := train.New(ctx, m, data.Subset(p.examples, p.Train), c)
	if err != nil {
		return nil, err
	}
	defer trainer.Close()

	var best *models.Model
	for epoch := range t.Steps() {
		_, err := trainer.Epoch(ctx)
		var score train.Score
		if err == nil {
			score, err = train.Evaluate(ctx, m, validation, train.EvalConfig{Threads: 1, Workers: c.Workers, MaxSkips: c.MaxSkips})
		}
		if err == nil && !score.Finite() {
			err = fmt.Errorf("%w: the validation loss is %v", train.ErrDiverged, score.Loss)
		}
		if errors.Is(err, train.ErrDiverged) && best != nil { // its earlier epochs still compete
			break
		} else if err != nil {
			return nil, err
		}
		if t.Report(score.Accuracy) {
			if best, err = m.Clone(); err != nil {
				return nil, err
			}
			best.Metrics = map[string]float64{"accuracy": score.Accuracy, "loss": score.Loss, "epochs": float64(epoch)}
		}
	}
	return best, nil
}

func (p *Plan) save(ctx context.Context, t *tune.Trial[settings], m *models.Model) error {
	m.Config, m.Day = t.Config(), p.Day
	if err := p.Data.Record(ctx, m, p.Exposed, 0); err != nil {
		return err
	}
	return m.Save(t.Dir)
}
