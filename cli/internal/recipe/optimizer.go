package recipe

import (
	"math"

	"github.com/gaggle-ml/gaggle/optim"
)

// Optimizing is the optimizer and its schedule.
type Optimizing struct {
	AdamW       bool // or else SGD
	LR          float64
	HeadLR      float64 // of the last layer; 0 means LR
	WeightDecay float64
	Clip        float64

	Momentum float64 // of SGD
	Nesterov bool

	Betas [2]float64 // of AdamW
	Eps   float64

	Schedule  string  // one of Schedules
	WarmUp    int     // in steps
	StepEvery int     // epochs between the falls of the step schedule
	Gamma     float64 // what each fall multiplies the rate by
	Floor     float64 // the share of the rate at which the cosine schedule ends
}

// Schedules names the schedules.
var Schedules = []string{"constant", "step", "cosine"}

func (o Optimizing) optimizer(stepsPerEpoch int) optim.Optimizer {
	if o.AdamW {
		return optim.AdamW{
			LR:          notDefault(o.LR),
			Beta1:       notDefault(o.Betas[0]),
			Beta2:       notDefault(o.Betas[1]),
			Eps:         o.Eps,
			WeightDecay: o.WeightDecay,
			Clip:        o.Clip,
			Schedule:    o.schedule(stepsPerEpoch),
		}
	}
	return optim.SGD{
		LR:          notDefault(o.LR),
		Momentum:    o.Momentum,
		WeightDecay: o.WeightDecay,
		Nesterov:    o.Nesterov,
		Clip:        o.Clip,
		Schedule:    o.schedule(stepsPerEpoch),
	}
}

// schedule returns nil for a constant rate.
func (o Optimizing) schedule(stepsPerEpoch int) optim.Schedule {
	switch {
	case o.Schedule == "cosine":
		return optim.Cosine{Floor: o.Floor, WarmUp: o.WarmUp}
	case o.Schedule == "step":
		return optim.Step{Every: o.StepEvery * stepsPerEpoch, Gamma: notDefault(o.Gamma), WarmUp: o.WarmUp}
	case o.WarmUp > 0:
		return optim.Step{WarmUp: o.WarmUp} // which never falls
	}
	return nil
}

// notDefault makes a flag's 0 mean zero, where a field's would mean its default.
func notDefault(x float64) float64 { return max(x, math.SmallestNonzeroFloat64) }
