package train

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// settings describe a run in text, so that a difference can be named. They are stored, so names and forms must stay.
type settings map[string]string

func (s settings) set(name string, value ...any) {
	s[name] = strings.TrimSuffix(fmt.Sprintln(value...), "\n")
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%x", sum[:6])
}

// differences says how s differs from those of another, or returns "".
func (s settings) differences(other settings, there, here string) string {
	var found []string
	all := settings{}
	maps.Copy(all, other)
	maps.Copy(all, s)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if s[name] != other[name] {
			found = append(found, fmt.Sprintf("%s is %s %s, and %s %s", name, cmp.Or(other[name], "not set"), there, cmp.Or(s[name], "not set"), here))
		}
	}
	return strings.Join(found, "; ")
}

// lasting returns the settings that a resumed run must keep.
func (t *Trainer) lasting(ctx context.Context, weights map[string]tensor.Tensor) (settings, error) {
	c, m, d, s := &t.config, t.model, t.loader.Dataset, settings{}
	id := c.DataID
	if id == "" {
		var e data.Example
		for i := range min(d.Len(), 8) {
			if err := d.Read(ctx, i, &e); err == nil {
				id = digest(id, e.Label, sha256.Sum256(e.Image.Pix))
			} else if !errors.Is(err, data.ErrDamaged) {
				return nil, err
			}
		}
	}
	var shapes []string
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		shapes = append(shapes, fmt.Sprint(name, weights[name].Shape()))
	}
	s.set("data", d.Len(), "samples", "("+digest(id, data.Edges(d))+")")
	s.set("model", m.Architecture.Name, "("+digest(shapes)+")")
	s.set("classes", m.Architecture.Classes, "("+digest(m.Labels)+")")
	s.set("image-size", m.Preprocess.Crop)
	s.set("resize", m.Preprocess.Resize)
	s.set("mean", m.Preprocess.Mean)
	s.set("std", m.Preprocess.Std)
	s.set("batch-size", c.BatchSize)
	s.set("seed", c.Seed)
	s.set("no-shuffle", c.NoShuffle)
	s.set("lanes", c.Lanes)
	s.set("order version", data.OrderVersion)
	s.set("label-smoothing", c.LabelSmoothing)
	s.set("freeze", slices.Sorted(slices.Values(c.Freeze)))
	s.set("sync-batch-norm", c.SyncBatchNorm)
	if s.set("augment", c.Augment != nil); c.Augment != nil && *c.Augment != (vision.Augmentation{}) {
		s.set("crop-scale", c.Augment.Crop.Scale)
		s.set("crop-ratio", c.Augment.Crop.Ratio)
		s.set("no-flip", c.Augment.NoFlip)
	}
	return s, s.setOptimizer(c.Optimizer)
}

func (s settings) setOptimizer(o optim.Optimizer) error {
	rule, err := rescheduled(o, func(schedule optim.Schedule) optim.Schedule {
		switch schedule := schedule.(type) {
		case nil:
		case optim.Step:
			s.set("schedule", "step every", schedule.Every, "by", cmp.Or(schedule.Gamma, 0.1))
			s.set("warmup-steps", schedule.WarmUp)
		case optim.Cosine: // its length may change
			s.set("schedule", "cosine down to", schedule.Floor)
			s.set("warmup-steps", schedule.WarmUp)
		default:
			s["schedule"] = scheduleType(schedule)
		}
		return nil
	}).Rule(0)
	s.set("lr", rule.LR)
	s.set("weight-decay", rule.WeightDecay)
	s.set("clip", rule.Clip)
	if s.set("optimizer", "sgd"); rule.Adam {
		s.set("optimizer", "adamw")
		s.set("betas", rule.Momentum, rule.Beta2)
		s.set("eps", rule.Eps)
	} else {
		s.set("momentum", rule.Momentum)
		s.set("nesterov", rule.Nesterov)
	}
	return err
}

// agree checks that every rank has the model, data and settings of rank 0, and returns those that last.
func (t *Trainer) agree(ctx context.Context) (settings, error) {
	c := &t.config
	if c.Dir == "" && t.ranks.size == 1 {
		return nil, nil
	}
	weights, err := t.model.Net.Weights()
	if err != nil {
		return nil, err
	}
	lasting, err := t.lasting(ctx, weights)
	if err != nil {
		return nil, err
	}
	own, leader := maps.Clone(lasting), settings{}
	own.set("epochs", c.Epochs)
	own.set("max-steps", c.MaxSteps)
	own.set("accumulate", c.Accumulate)
	own.set("max-skips", c.MaxSkips)
	own.set("saving", c.Dir != "")
	if own.set("device", "the CPU"); t.model.Net.Device() != nil { // each lays its gradients out in its own way
		own.set("device", "a GPU")
	}
	if own.set("checkpoint-every", c.CheckpointEvery); c.Validation != nil {
		own.set("validation", c.Validation.Len(), "samples")
	}
	text, err := json.Marshal(own)
	if err == nil {
		text, err = t.ranks.share(text, 0)
	}
	if err = cmp.Or(err, json.Unmarshal(text, &leader)); err != nil {
		return nil, err
	}
	if found := own.differences(leader, "on rank 0", fmt.Sprint("on rank ", t.ranks.rank)); found != "" {
		err = errors.New("the ranks disagree: " + found)
	}
	lasting["init"] = fmt.Sprintf("weights %x", checksum(weights)[:6])
	return lasting, t.ranks.firstError(err)
}
