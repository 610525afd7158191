package recipe

import (
	"fmt"
	"strings"
)

// Describe says in a sentence how the recipe trains on so many samples.
func (r *Recipe) Describe(samples int) string {
	parts := []string{fmt.Sprintf("rate %g", r.LR)}
	if r.HeadLR != 0 {
		parts[0] += fmt.Sprintf(" (%g for the last layer)", r.HeadLR)
	}
	if !r.AdamW {
		parts = append(parts, fmt.Sprintf("momentum %g", r.Momentum))
	}
	decay := fmt.Sprintf("weight decay %g", r.WeightDecay)
	if r.DecayMatricesOnly && r.WeightDecay > 0 {
		decay += " on matrices"
	}
	parts = append(parts, decay)

	warmUp := ""
	if steps := r.warmUp(r.stepsPerEpoch(samples)); steps > 1 {
		warmUp = fmt.Sprintf("%d steps", steps)
	}
	parts = append(parts, r.undrawn(warmUp)...)
	return fmt.Sprintf("Training with %s: %s.", r.optimizerName(), strings.Join(parts, ", "))
}

// DescribeSearch is Describe for the settings that a search does not draw.
func (r *Recipe) DescribeSearch() string {
	warmUp := ""
	switch {
	case r.mostWarmUp > 0:
		warmUp = fmt.Sprintf("up to %d steps", r.mostWarmUp)
	case r.WarmUp > 1:
		warmUp = fmt.Sprintf("%d steps", r.WarmUp)
	}
	parts := r.undrawn(warmUp)
	if r.DecayMatricesOnly {
		parts = append(parts, "weight decay on matrices")
	}
	return fmt.Sprintf("Trials train with %s: %s.", r.optimizerName(), strings.Join(parts, ", "))
}

func (r *Recipe) optimizerName() string {
	if r.AdamW {
		return "AdamW"
	}
	return "SGD"
}

// undrawn describes the schedule, with any warm-up, the clipping and the crops.
func (r *Recipe) undrawn(warmUp string) []string {
	parts := []string{r.Schedule + " schedule"}
	if warmUp != "" {
		parts = append(parts, "warm-up of "+warmUp)
	}
	if r.Clip > 0 {
		parts = append(parts, fmt.Sprintf("clipping at %g", r.Clip))
	}
	if r.Balance {
		parts = append(parts, "balanced classes")
	}
	if scale := r.Augmentation.Crop.Scale; scale != [2]float64{} {
		parts = append(parts, fmt.Sprintf("crop scale %g to %g", scale[0], scale[1]))
	}
	return parts
}
