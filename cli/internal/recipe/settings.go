package recipe

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// tunable returns the settings that a search may draw, under their flags' names with underscores.
func (r *Recipe) tunable() map[string]any {
	return map[string]any{
		"lr":              &r.LR,
		"head_lr":         &r.HeadLR,
		"momentum":        &r.Momentum,
		"weight_decay":    &r.WeightDecay,
		"clip":            &r.Clip,
		"label_smoothing": &r.LabelSmoothing,
		"gamma":           &r.Gamma,
		"lr_floor":        &r.Floor,
		"eps":             &r.Eps,
		"batch_size":      &r.BatchSize,
		"layer_size":      &r.Architecture.LayerSize,
		"step_every":      &r.StepEvery,
		"warmup_steps":    &r.WarmUp,
	}
}

// With returns the recipe with a trial's settings.
func (r Recipe) With(config map[string]any) (Recipe, error) {
	for name := range config {
		if err := r.yieldTo(strings.ReplaceAll(name, "-", "_")); err != nil {
			return r, err
		}
	}
	fields := r.tunable()
	for _, name := range slices.Sorted(maps.Keys(config)) {
		x, err := strconv.ParseFloat(fmt.Sprint(config[name]), 64)
		valid := err == nil && x >= 0 && x <= math.MaxInt32
		switch field := fields[strings.ReplaceAll(name, "-", "_")].(type) {
		case *float64:
			*field = x
		case *int:
			*field = int(x)
			valid = valid && x == math.Trunc(x) && (x >= 1 || field == &r.WarmUp)
		default:
			known := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
			return r, fmt.Errorf("setting %q: a built-in model has only %s", name, known)
		}
		if !valid {
			return r, fmt.Errorf("setting %q cannot be %v", name, config[name])
		}
	}
	return r, nil
}

// yieldTo drops what Suit chose, where a trial's setting overrules it as its flag would.
func (r *Recipe) yieldTo(setting string) error {
	switch {
	case setting == "lr" && !r.Asked["head_lr"]:
		r.HeadLR = 0
	case setting == "warmup_steps":
		r.mostWarmUp = 0
	case setting == "momentum" && r.AdamW && !r.Asked["optimizer"]:
		return errors.New(`setting "momentum" needs --optimizer sgd, since this model is trained with AdamW by default`)
	}
	return nil
}
