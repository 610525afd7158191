package optim

import (
	"cmp"
	"math"
)

// A Schedule scales the learning rate. Nil leaves it constant.
type Schedule interface {
	// Factor returns the scale for a step, counted from 0. It must depend on nothing else.
	Factor(step int) float64
}

// Step multiplies the learning rate by Gamma after each Every steps, as PyTorch's StepLR.
type Step struct {
	Every  int     // 0 means never
	Gamma  float64 // 0 means 0.1
	WarmUp int     // the first steps, over which the rate rises evenly to its full value
}

// Factor implements [Schedule].
func (s Step) Factor(step int) float64 {
	factor := warmUp(step, s.WarmUp)
	if s.Every > 0 {
		factor *= math.Pow(cmp.Or(s.Gamma, 0.1), float64(step/s.Every))
	}
	return factor
}

// Cosine lowers the learning rate along half a cosine, as PyTorch's CosineAnnealingLR, and then keeps it low.
type Cosine struct {
	Steps  int     // in all, with the warm-up; in package train, 0 means the whole run
	Floor  float64 // the last factor
	WarmUp int     // the first steps, over which the rate rises evenly to its full value
}

// Factor implements [Schedule].
func (s Cosine) Factor(step int) float64 {
	if step < s.WarmUp {
		return warmUp(step, s.WarmUp)
	}
	progress := min(1, float64(step-s.WarmUp)/float64(max(s.Steps-s.WarmUp, 1)))
	return s.Floor + (1-s.Floor)*(1+math.Cos(math.Pi*progress))/2
}

// warmUp returns a factor that rises evenly to 1 over the first steps.
func warmUp(step, steps int) float64 { return min(1, float64(step+1)/float64(max(steps, 1))) }
