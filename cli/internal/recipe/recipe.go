// Package recipe turns what the flags of train and tune say into a model, and the settings to train it with.
package recipe

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// A Recipe says what to train, and how.
type Recipe struct {
	Architecture models.Architecture // what it leaves out comes from the first weights, or from the data
	Weights
	Images
	Optimizing
	Augmenting
	Loading

	Epochs         int
	BatchSize      int
	Accumulate     int
	Lanes          int
	Threads        int
	LabelSmoothing float64
	Balance        bool // weight each class alike
	Freeze         []string
	HeadOnly       bool // train only the last layer, on the features that the rest gives
	Seed           uint64
	NoShuffle      bool

	Asked   map[string]bool // the flags that were given, with underscores in their names
	Regimen traits.Regimen  // where Suit took the other settings from
}

// Default returns the recipe of a command with no flags, before Suit.
func Default(epochs int) Recipe {
	return Recipe{
		Epochs:     epochs,
		BatchSize:  32,
		Accumulate: 1,
		Lanes:      16,
		Optimizing: Optimizing{
			LR:          0.01,
			Momentum:    0.9,
			WeightDecay: 5e-4,
			Betas:       [2]float64{0.9, 0.999},
			Eps:         1e-8,
			Schedule:    "constant",
			StepEvery:   30,
			Gamma:       0.1,
		},
	}
}

// Loading is how samples are read.
type Loading struct {
	Workers  *int // nil means what suits the data
	MaxSkips int
}

// WorkersOr returns the workers that were asked for, or else a default.
func (l Loading) WorkersOr(byDefault int) int {
	if l.Workers == nil {
		return byDefault
	}
	return *l.Workers
}

// Config returns the settings for training a model on so many samples, by default with so many loader workers.
func (r *Recipe) Config(m *models.Model, samples, workers int) train.Config {
	return train.Config{
		Epochs:         r.Epochs,
		BatchSize:      r.BatchSize,
		Accumulate:     r.Accumulate,
		Optimizer:      r.optimizer(r.stepsPerEpoch(samples)),
		LabelSmoothing: r.LabelSmoothing,
		Balance:        r.Balance,
		Freeze:         r.Freeze,
		Augment:        r.Chosen(traits.Of(m.Architecture).Augment && !r.HeadOnly),
		HeadOnly:       r.HeadOnly,
		Seed:           r.Seed,
		NoShuffle:      r.NoShuffle,
		Lanes:          r.Lanes,
		MaxSkips:       r.MaxSkips,
		Workers:        r.WorkersOr(workers),
		Threads:        r.Threads,
	}
}

func (r *Recipe) stepsPerEpoch(samples int) int { return (samples-1)/r.BatchSize + 1 }

// Settings returns the main ones, to be stored with a model.
func (r *Recipe) Settings() map[string]any {
	s := map[string]any{
		"epochs":       r.Epochs,
		"batch_size":   r.BatchSize,
		"seed":         r.Seed,
		"lr":           r.LR,
		"weight_decay": r.WeightDecay,
	}
	if r.AdamW {
		s["optimizer"] = "adamw"
	} else {
		s["momentum"] = r.Momentum
	}
	if r.Schedule != "constant" {
		s["schedule"] = r.Schedule
	}
	if r.HeadLR != 0 {
		s["head_lr"] = r.HeadLR
	}
	if r.HeadOnly {
		s["head_only"] = true
	}
	if r.Balance {
		s["balance"] = true
	}
	return s
}

// Digest returns a checksum of all in the recipe that shapes weights, beside the first ones, and of some more values.
//
// Stored searches are found by it, so the text that it hashes is spelled out, and does not follow any struct.
// A new setting must leave that text alone while it has its default.
func (r *Recipe) Digest(more ...any) string {
	a := r.Architecture
	text := words(
		braces(a.Name, a.Classes, a.LayerSize),
		braces(r.Resize, r.Crop, r.Mean, r.Std),
		braces(r.AdamW, r.Nesterov, r.LR, r.Momentum, r.WeightDecay, r.Eps, r.Clip, r.Betas,
			r.Schedule, r.WarmUp, r.StepEvery, r.Gamma, r.Floor),
		braces(braces(braces(r.Augmentation.Crop.Scale, r.Augmentation.Crop.Ratio), r.NoFlip), r.Augment, r.NoAugment),
		r.BatchSize, r.Accumulate, r.Lanes, r.LabelSmoothing, r.Freeze, r.NoShuffle,
		more,
	)
	if asked := r.Asked["head_lr"]; asked || r.HeadLR != 0 {
		text = words(text, "head-lr", r.HeadLR, asked)
	}
	if r.HeadOnly {
		text = words(text, "head-only")
	}
	if r.Balance {
		text = words(text, "balance")
	}
	if r.DecayMatricesOnly {
		text = words(text, "decay matrices")
	}
	if r.mostWarmUp > 0 {
		text = words(text, "warm-up of at most", r.mostWarmUp)
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// words prints values with spaces between them.
func words(values ...any) string { return strings.TrimSuffix(fmt.Sprintln(values...), "\n") }

func braces(values ...any) string { return "{" + words(values...) + "}" }
