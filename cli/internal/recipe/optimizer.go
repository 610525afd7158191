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

	DecayMatricesOnly bool

	Momentum float64 // of SGD
	Nesterov bool

	Betas [2]float64 // of AdamW
	Eps   float64

	Schedule  string  // one of Schedules
	WarmUp    int     // in steps
	StepEvery int     // epochs between the falls of the step schedule
	Gamma     float64 // what each fall multiplies the rate by
	Floor     float64 // the share of the rate at which the cosine schedule ends

	// Suit sets these.
	head       []string // the last layer's parameters
	mostWarmUp int      // if above 0, the warm-up lasts half an epoch, or so many steps if that is fewer
}

// Schedules names the schedules.
var Schedules = []string{"constant", "step", "cosine"}

func (r *Recipe) optimizer(stepsPerEpoch int) optim.Optimizer {
	if r.AdamW {
		return optim.AdamW{
			LR:          notDefault(r.LR),
			Beta1:       notDefault(r.Betas[0]),
			Beta2:       notDefault(r.Betas[1]),
			Eps:         r.Eps,
			WeightDecay: r.WeightDecay,
			Clip:        r.Clip,
			Schedule:    r.schedule(stepsPerEpoch),
			Groups:      r.groups(),
		}
	}
	return optim.SGD{
		LR:          notDefault(r.LR),
		Momentum:    r.Momentum,
		WeightDecay: r.WeightDecay,
		Nesterov:    r.Nesterov,
		Clip:        r.Clip,
		Schedule:    r.schedule(stepsPerEpoch),
		Groups:      r.groups(),
	}
}

func (o Optimizing) groups() *optim.Groups {
	g := &optim.Groups{LR: map[string]float64{}, DecayMatricesOnly: o.DecayMatricesOnly}
	if o.HeadLR != 0 {
		for _, name := range o.head {
			g.LR[name] = o.HeadLR
		}
	}
	return g
}

// schedule returns nil for a constant rate.
func (r *Recipe) schedule(stepsPerEpoch int) optim.Schedule {
	warmUp := r.warmUp(stepsPerEpoch)
	switch {
	case r.Schedule == "cosine" && !r.Asked["schedule"]: // --max-steps only pauses a run that did not ask for it
		return optim.Cosine{Steps: r.Epochs * stepsPerEpoch, Floor: r.Floor, WarmUp: warmUp}
	case r.Schedule == "cosine":
		return optim.Cosine{Floor: r.Floor, WarmUp: warmUp}
	case r.Schedule == "step":
		return optim.Step{Every: r.StepEvery * stepsPerEpoch, Gamma: notDefault(r.Gamma), WarmUp: warmUp}
	case warmUp > 0:
		return optim.Step{WarmUp: warmUp} // which never falls
	}
	return nil
}

// warmUp does not depend on the number of epochs, which a resumed run may change.
func (o Optimizing) warmUp(stepsPerEpoch int) int {
	if o.mostWarmUp > 0 {
		return min(o.mostWarmUp, (stepsPerEpoch+1)/2)
	}
	return o.WarmUp
}

// notDefault makes a flag's 0 mean zero, where a field's would mean its default.
func notDefault(x float64) float64 { return max(x, math.SmallestNonzeroFloat64) }
