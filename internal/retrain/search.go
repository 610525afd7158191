package retrain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/data"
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
	id := sha256.Sum256(fmt.Append(nil, key, p.Live, p.Seed, p.Epochs, p.Trials))
	return tune.Study[settings]{
		Space: p.space, Scheduler: tune.ASHA{Grace: 1, Max: p.Epochs, Factor: 2},
		Trials: p.Trials, Parallel: p.Parallel, Seed: p.Seed, Keep: 3, Observe: p.Observe, Key: key,
		Dir: cmp.Or(p.Out, filepath.Join(p.Registry.Dir, ".searches", fmt.Sprintf("%s-%x", p.Name, id[:6]))),
	}.Run(ctx, p.trial)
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
	return fmt.Sprintf("%s on %d rows (%s) from %s", p.Model, p.Exposed, digest, start), nil
}

// newModel returns a trial's own model. A warm start takes the weights, and nothing of the old optimizer.
func (p *Plan) newModel(t *tune.Trial[settings]) (*models.Model, error) {
	if p.Start == nil {
		return p.Data.NewModel(models.Architecture{Name: p.Model, LayerSize: t.Params.layerSize}, t.Seed)
	}
	return p.Start.Clone()
}

// trial leaves the model of its best epoch in its folder.
func (p *Plan) trial(ctx context.Context, t *tune.Trial[settings]) error {
	m, err := p.newModel(t)
	if err != nil {
		return err
	}
	s, validation := t.Params, data.Subset(p.Data.Dataset, p.Validation)
	trainer, err := train.New(ctx, m, data.Subset(p.Data.Dataset, p.Train), train.Config{
		Epochs: p.Epochs, BatchSize: s.batchSize, Optimizer: optim.SGD{LR: s.lr, Momentum: s.momentum}, Seed: t.Seed, Threads: 1,
	})
	if err != nil {
		return err
	}
	defer trainer.Close()

	var best *models.Model
	for epoch := range t.Steps() {
		_, err := trainer.Epoch(ctx)
		var score train.Score
		if err == nil {
			score, err = train.Evaluate(ctx, m, validation, train.EvalConfig{Threads: 1})
		}
		if err == nil && (math.IsNaN(score.Loss) || math.IsInf(score.Loss, 0)) {
			err = fmt.Errorf("%w: the validation loss is %v", train.ErrDiverged, score.Loss)
		}
		if errors.Is(err, train.ErrDiverged) && best != nil { // its earlier epochs still compete
			break
		} else if err != nil {
			return err
		}
		if t.Report(score.Accuracy) {
			if best, err = m.Clone(); err != nil {
				return err
			}
			best.Metrics = map[string]float64{"accuracy": score.Accuracy, "loss": score.Loss, "epochs": float64(epoch)}
		}
	}
	if ctx.Err() != nil || best == nil {
		return ctx.Err()
	}
	best.Config, best.Day = t.Config(), p.Day
	p.Data.NameClasses(best)
	if err := p.Data.Record(ctx, best, p.Exposed, 0); err != nil {
		return err
	}
	return best.Save(t.Dir)
}
