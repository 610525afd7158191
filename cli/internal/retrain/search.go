package retrain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"runtime"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// cores shares them out. Each of ConvNet's trials takes one, and a ResNet's take turns, since each needs much memory.
func (p *Plan) cores() (parallel, threads int) {
	all := runtime.GOMAXPROCS(0)
	if p.Architecture.Name == "convnet" {
		return p.Study.Parallel, cmp.Or(p.Threads, 1)
	}
	parallel = max(p.Study.Parallel, 1)
	return parallel, cmp.Or(p.Threads, max(all/parallel, 1))
}

// search returns the best trial, whose Dir is its model's folder.
func (p *Plan) search(ctx context.Context) (best tune.Result[settings], err error) {
	s := p.Study
	if s.Key, err = p.key(ctx); err != nil {
		return best, err
	}
	if s.Space == nil {
		s.Space = p.space
	}
	var first settings
	if _, err := (tune.Study[settings]{Space: func(d *tune.Draw) settings { first = s.Space(d); return first }}).Cells(); err != nil {
		return best, err
	} else if _, err := p.With(first); err != nil {
		return best, err
	}
	// Once its winner is live, the same command is a new search.
	id := sha256.Sum256(fmt.Append(nil, s.Key, p.Live, p.Epochs, s.Trials, s.Scheduler, s.Searcher, s.Repeatable))
	s.Dir = cmp.Or(s.Dir, filepath.Join(p.Registry.Dir, ".searches", fmt.Sprintf("%s-%x", p.Name, id[:6])))
	if s.Metric, s.Steps, s.Seed = "accuracy", p.Epochs, p.Seed; p.Start != nil { // or each night would try the same few settings
		s.Seed = mix.Key(s.Seed, uint64(p.Exposed))
	}
	if p.Remote != nil {
		return p.searchRemotely(ctx, s)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s.Parallel, _ = p.cores()
	s.Retries = 0 // a trial would only diverge again
	return s.Run(ctx, func(ctx context.Context, t *tune.Trial[settings]) error {
		var best *models.Model
		err := p.trial(ctx, t.Params, t.Seed, t.Steps(), func(m *models.Model, score train.Score) (err error) {
			if t.Report(score.Accuracy) {
				best, err = m.Clone()
				if err == nil {
					best.Metrics = m.Metrics
				}
			}
			return err
		})
		if err != nil && !errors.Is(err, train.ErrDiverged) && ctx.Err() == nil {
			abort(err) // the data is at fault and not the settings, so the trial should run again
		} else if best != nil {
			if err := p.save(context.WithoutCancel(ctx), t.Params, best, t.Dir); err != nil {
				abort(err) // nor is a full disk the trial's failure
				return err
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
		p.Architecture.Name, p.Exposed, digest, p.Replayed, start, p.Seed, p.Digest([]any{p.Fixed, p.SpaceID})), nil
}

// trial trains a model, and reports it after each epoch. A warm start takes the weights, and nothing of the old optimizer.
func (p *Plan) trial(ctx context.Context, config settings, seed uint64, epochs iter.Seq[int], report func(*models.Model, train.Score) error) error {
	r := p.Recipe
	if r.Architecture.Name == "convnet" && !p.Fixed["weight_decay"] {
		r.WeightDecay = 0
	}
	r, err := r.With(config)
	if err != nil {
		return err
	}
	r.Seed = seed
	_, r.Threads = p.cores()
	var m *models.Model
	if p.first == nil {
		m, _, err = r.Model(ctx, p.Data, nil)
	} else if size := p.first.Architecture.LayerSize; r.Architecture.LayerSize != size {
		err = fmt.Errorf("the first weights have a layer size of %d, and the space gives %d", size, r.Architecture.LayerSize)
	} else {
		m, err = p.first.Clone()
	}
	if err == nil {
		err = m.Net.MoveTo(p.Device)
	}
	if err != nil {
		return err
	}
	c := r.Config(m, len(p.Train), min(r.Threads-1, p.Data.Workers()))
	c.Validation, c.Notice = data.Subset(p.examples, p.Validation), p.Notice
	trainer, err := train.New(ctx, m, data.Subset(p.examples, p.Train), c)
	if err != nil {
		return err
	}
	defer trainer.Close()
	for epoch := range epochs {
		status, err := trainer.Epoch(ctx)
		if errors.Is(err, train.ErrDiverged) && epoch > 1 { // its earlier epochs still compete
			break
		} else if err != nil {
			return err
		}
		m.Metrics = map[string]float64{"accuracy": status.Validation.Accuracy, "loss": status.Validation.Loss, "epochs": float64(epoch)}
		if err := report(m, status.Validation); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) save(ctx context.Context, config settings, m *models.Model, dir string) error {
	if m.Config, m.Day = maps.Clone(config), p.Day; p.AdamW {
		m.Config["optimizer"] = "adamw"
	}
	if err := p.Data.Record(ctx, &m.Info, p.Exposed, 0); err != nil {
		return err
	}
	return m.Save(dir)
}
