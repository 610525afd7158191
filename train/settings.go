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
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// settings describe a run in text, so that a difference can be named. They are stored, so names and forms must stay.
type settings map[string]string

// set stores some values, with spaces between them.
func (s settings) set(name string, value ...any) {
	s[name] = strings.TrimSuffix(fmt.Sprintln(value...), "\n")
}

// digest returns a short checksum of some values, as they are printed.
func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%x", sum[:6])
}

// differences says how s differs from other, or returns "". The words there and here say where each of them holds.
func (s settings) differences(other settings, there, here string) string {
	var found []string
	all := settings{}
	maps.Copy(all, other)
	maps.Copy(all, s)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if s[name] != other[name] {
			theirs := cmp.Or(other[name], "not set")
			ours := cmp.Or(s[name], "not set")
			found = append(found, fmt.Sprintf("%s is %s %s, and %s %s", name, theirs, there, ours, here))
		}
	}
	return strings.Join(found, "; ")
}

// fixedSettings returns the settings that a resumed run must keep.
func (t *Trainer) fixedSettings(ctx context.Context, weights map[string]tensor.Tensor) (settings, error) {
	c, m := &t.config, t.model
	var shapes []string
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		shapes = append(shapes, fmt.Sprint(name, weights[name].Shape()))
	}

	s := settings{}
	if err := t.samples.describe(ctx, s, c.DataID); err != nil {
		return nil, err
	}
	s.set("model", m.Architecture.Name, "("+digest(shapes)+")")
	s["classes"] = classesSetting(m.Architecture.Classes, m.Labels)
	s.set("batch-size", c.BatchSize)
	s.set("seed", c.Seed)
	s.set("no-shuffle", c.NoShuffle)
	s.set("lanes", c.Lanes)
	s.set("order version", data.OrderVersion)
	s.set("label-smoothing", c.LabelSmoothing)
	if c.Balance { // and else not set, as in checkpoints from before there was a choice
		s.set("balance", true)
	}
	s.set("freeze", slices.Sorted(slices.Values(c.Freeze)))
	s.set("sync-batch-norm", c.SyncBatchNorm)
	s.set("augment", c.Augment != nil)
	if c.Augment != nil && *c.Augment != (vision.Augmentation{}) {
		s.set("crop-scale", c.Augment.Crop.Scale)
		s.set("crop-ratio", c.Augment.Crop.Ratio)
		s.set("no-flip", c.Augment.NoFlip)
	}
	return s, s.setOptimizer(c.Optimizer)
}

// classesSetting describes a model's classes. It covers the bytes that their names had as folders.
func classesSetting(count int, labels []string) string {
	names := make([]string, len(labels))
	for class, label := range labels {
		names[class] = classes.Bytes(label)
	}
	return fmt.Sprintf("%d (%s)", count, digest(names))
}

// withNamedClasses returns a checkpoint's settings with the current names of classes, if its own were their numbers.
// Earlier versions gave a model the names of numbered folders, where it now keeps its own.
func withNamedClasses(stored, current settings) settings {
	const maxDigits = 9
	var count int
	if _, err := fmt.Sscan(current["classes"], &count); err != nil {
		return stored
	}
	numerals := make([]string, count)
	for digits := range maxDigits {
		for class := range numerals {
			numerals[class] = fmt.Sprintf("%0*d", digits+1, class)
		}
		if stored["classes"] == classesSetting(count, numerals) {
			stored = maps.Clone(stored)
			stored["classes"] = current["classes"]
			break
		}
	}
	return stored
}

// setOptimizer stores an optimizer's schedule, and the rule that it has without that schedule.
func (s settings) setOptimizer(o optim.Optimizer) error {
	unscheduled := rescheduled(o, func(schedule optim.Schedule) optim.Schedule {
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
	})
	rule, err := unscheduled.Rule(0)
	if err != nil {
		return err
	}
	s.set("lr", rule.LR)
	s.set("weight-decay", rule.WeightDecay)
	s.set("clip", rule.Clip)
	if rule.Adam {
		s.set("optimizer", "adamw")
		s.set("betas", rule.Momentum, rule.Beta2)
		s.set("eps", rule.Eps)
	} else {
		s.set("optimizer", "sgd")
		s.set("momentum", rule.Momentum)
		s.set("nesterov", rule.Nesterov)
	}
	s.setGroups((*optim.Groups)(rule.Groups))
	return nil
}

// setGroups stores an optimizer's groups. Empty ones store nothing, as in checkpoints from before there were any.
func (s settings) setGroups(g *optim.Groups) {
	if g == nil {
		return
	}
	for name, rate := range g.LR {
		s.set("lr of "+name, rate)
	}
	if len(g.NoDecay) > 0 {
		s.set("no decay", slices.Sorted(slices.Values(g.NoDecay)))
	}
	if g.DecayMatricesOnly {
		s.set("decay of matrices only", true)
	}
}

// setShared stores the settings that a resumed run may change, but that all ranks must share.
func (s settings) setShared(c *Config, t *task) {
	s.set("epochs", c.Epochs)
	s.set("max-steps", c.MaxSteps)
	s.set("accumulate", c.Accumulate)
	s.set("max-skips", c.MaxSkips)
	s.set("saving", c.Dir != "")
	s.set("checkpoint-every", c.CheckpointEvery)
	if t.net.Device() == nil { // each kind of device lays its gradients out in its own way
		s.set("device", "the CPU")
	} else {
		s.set("device", "a GPU")
	}
	if t.validation != nil {
		s.set("validation", t.validation.Len(), "samples")
	}
}

// agree checks that every rank has the model, data and settings of rank 0. It returns those that checkpoints store.
func (t *Trainer) agree(ctx context.Context) (settings, error) {
	if t.config.Dir == "" && t.ranks.size == 1 {
		return nil, nil // there is nothing to compare them with
	}
	weights, err := t.net.Weights()
	if err != nil {
		return nil, err
	}
	fixed, err := t.fixedSettings(ctx, weights)
	if err != nil {
		return nil, err
	}
	own := maps.Clone(fixed)
	own.setShared(&t.config, &t.task)
	disagreement := t.ranks.compare(own)

	// Ranks may start with other weights, since all get those of rank 0.
	fixed["init"] = fmt.Sprintf("weights %x", checksum(weights)[:6])
	return fixed, t.ranks.firstError(disagreement)
}

// compare returns an error if this rank's settings differ from those of rank 0.
func (r *ranks) compare(own settings) error {
	text, err := json.Marshal(own)
	if err != nil {
		return err
	}
	text, err = r.broadcast(text, 0)
	if err != nil {
		return err
	}
	var leaders settings
	if err := json.Unmarshal(text, &leaders); err != nil {
		return err
	}
	if found := own.differences(leaders, "on rank 0", fmt.Sprint("on rank ", r.rank)); found != "" {
		return errors.New("the ranks disagree: " + found)
	}
	return nil
}
