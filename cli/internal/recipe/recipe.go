// Package recipe turns what the flags of train and tune say into a model, and the settings to train it with.
package recipe

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// A Recipe says what to train, and how.
type Recipe struct {
	Architecture models.Architecture // what it leaves out comes from the first weights, or from the data
	Weights
	Images
	Optimizing
	Augmenting
	Loading

	Epochs, BatchSize, Accumulate, Lanes, Threads int
	LabelSmoothing                                float64
	Freeze                                        []string
	Seed                                          uint64
	NoShuffle                                     bool

	headless bool // LoadInit found no last layer
}

// Default returns the recipe of a command with no flags.
func Default(epochs int) Recipe {
	return Recipe{
		Epochs: epochs, BatchSize: 32, Accumulate: 1, Lanes: 16,
		Optimizing: Optimizing{LR: 0.01, Momentum: 0.9, WeightDecay: 5e-4, Betas: [2]float64{0.9, 0.999}, Eps: 1e-8, Schedule: "constant", StepEvery: 30, Gamma: 0.1},
	}
}

// Optimizing is the optimizer and its schedule.
type Optimizing struct {
	AdamW, Nesterov                      bool
	LR, Momentum, WeightDecay, Eps, Clip float64
	Betas                                [2]float64

	Schedule          string // one of Schedules
	WarmUp, StepEvery int    // in steps, and in epochs
	Gamma, Floor      float64
}

// Schedules names the schedules.
var Schedules = []string{"constant", "step", "cosine"}

func (o Optimizing) optimizer(stepsPerEpoch int) optim.Optimizer {
	var schedule optim.Schedule
	switch {
	case o.Schedule == "cosine":
		schedule = optim.Cosine{Floor: o.Floor, WarmUp: o.WarmUp}
	case o.Schedule == "step":
		schedule = optim.Step{Every: o.StepEvery * stepsPerEpoch, Gamma: notDefault(o.Gamma), WarmUp: o.WarmUp}
	case o.WarmUp > 0:
		schedule = optim.Step{WarmUp: o.WarmUp}
	}
	if o.AdamW {
		return optim.AdamW{
			LR: notDefault(o.LR), Beta1: notDefault(o.Betas[0]), Beta2: notDefault(o.Betas[1]), Eps: o.Eps, WeightDecay: o.WeightDecay, Clip: o.Clip, Schedule: schedule,
		}
	}
	return optim.SGD{LR: notDefault(o.LR), Momentum: o.Momentum, WeightDecay: o.WeightDecay, Nesterov: o.Nesterov, Clip: o.Clip, Schedule: schedule}
}

// notDefault makes a flag's 0 mean zero, where a field's would mean its default.
func notDefault(x float64) float64 { return max(x, math.SmallestNonzeroFloat64) }

// Augmenting is whether and how to crop and flip at random.
type Augmenting struct {
	vision.Augmentation
	Augment, NoAugment bool
}

// Chosen returns the augmentation, or nil for none.
func (a Augmenting) Chosen(byDefault bool) *vision.Augmentation {
	if a.NoAugment || !a.Augment && !byDefault && a.Augmentation == (vision.Augmentation{}) {
		return nil
	}
	return &a.Augmentation
}

// Loading is how samples are read.
type Loading struct {
	Workers  *int // nil means what suits the data
	MaxSkips int
}

// WorkersOr returns the workers that were asked for, or else a default.
func (l Loading) WorkersOr(byDefault int) int { return *cmp.Or(l.Workers, &byDefault) }

// Config returns the settings for training a model on so many samples.
// ConvNet's images are small and centred, so by default they are not augmented.
func (r *Recipe) Config(m *models.Model, samples, workers int) train.Config {
	return train.Config{
		Epochs: r.Epochs, BatchSize: r.BatchSize, Accumulate: r.Accumulate, Optimizer: r.optimizer((samples-1)/r.BatchSize + 1),
		LabelSmoothing: r.LabelSmoothing, Freeze: r.Freeze, Augment: r.Chosen(m.Architecture.Name != "convnet"),
		Seed: r.Seed, NoShuffle: r.NoShuffle, Lanes: r.Lanes, MaxSkips: r.MaxSkips, Workers: r.WorkersOr(workers), Threads: r.Threads,
	}
}

// Settings returns the main ones, to be stored with a model.
func (r *Recipe) Settings() map[string]any {
	s := map[string]any{"epochs": r.Epochs, "batch_size": r.BatchSize, "seed": r.Seed, "lr": r.LR, "weight_decay": r.WeightDecay}
	if r.AdamW {
		s["optimizer"] = "adamw"
	} else {
		s["momentum"] = r.Momentum
	}
	if r.Schedule != Schedules[0] {
		s["schedule"] = r.Schedule
	}
	return s
}

// Digest returns a checksum of something more, and of all in the recipe that shapes weights, beside the first ones.
func (r *Recipe) Digest(more any) string {
	sum := sha256.Sum256(fmt.Append(nil, r.Architecture, r.Images, r.Optimizing, r.Augmenting, r.BatchSize, r.Accumulate, r.Lanes, r.LabelSmoothing, r.Freeze, r.NoShuffle, more))
	return fmt.Sprintf("%x", sum[:6])
}
