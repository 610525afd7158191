package retrain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/internal/recipe"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// space draws a recipe. Weights that are trained already want a gentler rate, and so does AdamW.
func (p *Plan) space(d *tune.Draw) recipe.Recipe {
	r := p.Recipe
	whole := func(name string, setting *int, choices ...int) {
		if p.Fixed[name] {
			choices = []int{*setting}
		}
		*setting = tune.Choice(d, name, choices...)
	}
	number := func(name string, setting *float64, draw func(string, float64, float64) float64, low, high float64) {
		if p.Fixed[name] {
			tune.Choice(d, name, *setting)
		} else {
			*setting = draw(name, low, high)
		}
	}
	rates, momenta := [2]float64{1e-4, 1e-1}, [2]float64{0.1, 0.9}
	if r.Architecture.Name == "convnet" {
		whole("batch_size", &r.BatchSize, 16, 32, 64)
		if p.first == nil {
			whole("layer_size", &r.Architecture.LayerSize, 32, 64, 128, 192)
		} else {
			whole("layer_size", &r.Architecture.LayerSize, p.first.Architecture.LayerSize)
		}
		if !p.Fixed["weight_decay"] {
			r.WeightDecay = 0
		}
	} else {
		whole("batch_size", &r.BatchSize, 16, 32)
		decays := [2]float64{1e-5, 1e-3}
		if r.AdamW { // whose decay is scaled by its small rate, and by nothing else
			decays = [2]float64{1e-3, 1e-1}
		}
		number("weight_decay", &r.WeightDecay, d.LogUniform, decays[0], decays[1])
		if rates, momenta = [2]float64{1e-3, 1e-1}, [2]float64{0.8, 0.95}; p.first != nil {
			rates = [2]float64{3e-4, 1e-2}
		}
	}
	if r.AdamW {
		number("lr", &r.LR, d.LogUniform, rates[0]/10, rates[1]/10)
		return r
	}
	number("lr", &r.LR, d.LogUniform, rates[0], rates[1])
	number("momentum", &r.Momentum, d.Uniform, momenta[0], momenta[1])
	return r
}

// cores shares them out. Each of ConvNet's trials takes one, and a ResNet's take turns, since each needs much memory.
func (p *Plan) cores() (parallel, threads int) {
	all := runtime.GOMAXPROCS(0)
	if p.Architecture.Name == "convnet" {
		return p.Parallel, cmp.Or(p.Threads, 1)
	}
	parallel = max(p.Parallel, 1)
	return parallel, cmp.Or(p.Threads, max(all/parallel, 1))
}

func (p *Plan) search(ctx context.Context) (tune.Result[recipe.Recipe], error) {
	key, err := p.key(ctx)
	if err != nil {
		return tune.Result[recipe.Recipe]{}, err
	}
	// Once its winner is live, the same command is a new search.
	id := sha256.Sum256(fmt.Append(nil, key, p.Live, p.Epochs, p.Trials))
	seed := p.Seed
	if p.Start != nil { // or each night would try the same few settings
		seed = mix.Key(seed, uint64(p.Exposed))
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	parallel, _ := p.cores()
	return tune.Study[recipe.Recipe]{
		Space: p.space, Scheduler: tune.ASHA{Grace: 1, Max: p.Epochs, Factor: 2},
		Trials: p.Trials, Parallel: parallel, Seed: seed, Keep: 3, Observe: p.Observe, Key: key,
		Dir: cmp.Or(p.Out, filepath.Join(p.Registry.Dir, ".searches", fmt.Sprintf("%s-%x", p.Name, id[:6]))),
	}.Run(ctx, func(ctx context.Context, t *tune.Trial[recipe.Recipe]) error {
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
	if p.first != nil {
		weights, err := p.first.Net.Weights()
		h := sha256.New()
		if err = cmp.Or(err, safetensors.Write(h, weights)); err != nil {
			return "", err
		}
		start = fmt.Sprintf("weights %x", h.Sum(nil)[:8])
	}
	return fmt.Sprintf("%s on %d rows (%s) with %d replayed, from %s with seed %d and settings %s",
		p.Architecture.Name, p.Exposed, digest, p.Replayed, start, p.Seed, p.Recipe.Digest(p.Fixed)), nil
}

// trial returns the model of its best epoch. A warm start takes the weights, and nothing of the old optimizer.
func (p *Plan) trial(ctx context.Context, t *tune.Trial[recipe.Recipe]) (m *models.Model, err error) {
	r := t.Params
	r.Seed = t.Seed
	if _, r.Threads = p.cores(); p.first != nil {
		m, err = p.first.Clone()
	} else {
		m, _, err = r.Model(ctx, p.Data, nil)
	}
	if err != nil {
		return nil, err
	}
	c := r.Config(m, len(p.Train), min(r.Threads-1, p.Data.Workers()))
	c.Validation, c.Notice = data.Subset(p.examples, p.Validation), p.Notice
	trainer, err := train.New(ctx, m, data.Subset(p.examples, p.Train), c)
	if err != nil {
		return nil, err
	}
	defer trainer.Close()

	var best *models.Model
	for epoch := range t.Steps() {
		status, err := trainer.Epoch(ctx)
		score := status.Validation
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

func (p *Plan) save(ctx context.Context, t *tune.Trial[recipe.Recipe], m *models.Model) error {
	if m.Config, m.Day = maps.Clone(t.Config()), p.Day; p.AdamW {
		m.Config["optimizer"] = "adamw"
	}
	if err := p.Data.Record(ctx, &m.Info, p.Exposed, 0); err != nil {
		return err
	}
	return m.Save(t.Dir)
}
