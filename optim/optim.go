// Package optim describes how training changes weights. The descriptions hold no state:
// a plan from package nn applies them, and keeps what they need between steps.
package optim

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/engine/update"
)

// An Optimizer is an [SGD] or an [AdamW], or a pointer to one.
type Optimizer = update.Optimizer

// SGD is stochastic gradient descent, with the arithmetic of torch.optim.SGD:
//
//	velocity = Momentum × velocity + gradient + WeightDecay × weight
//	weight -= LR × velocity
type SGD struct {
	LR          float64 // the learning rate; 0 means 0.01
	Momentum    float64
	WeightDecay float64
	Nesterov    bool
	Clip        float64 // scale the gradients down to this norm, as clip_grad_norm_ does; 0 means never
	Schedule    Schedule
	Groups      *Groups // nil treats all parameters alike
}

// Rule implements [Optimizer].
func (o SGD) Rule(step int) (update.Rule, error) {
	if o.Nesterov && o.Momentum == 0 {
		return update.Rule{}, errors.New("the Nesterov update needs a momentum above 0")
	}
	rule := update.Rule{
		LR:          cmp.Or(o.LR, 0.01),
		Momentum:    o.Momentum,
		WeightDecay: o.WeightDecay,
		Nesterov:    o.Nesterov,
		Clip:        o.Clip,
		Step:        step,
	}
	return completed(rule, o.Schedule, o.Groups)
}

// AdamW has the arithmetic of torch.optim.AdamW. Unlike there, the weight decay is 0 unless it is given.
type AdamW struct {
	LR           float64 // 0 means 0.001
	Beta1, Beta2 float64 // 0 means 0.9 for the first, and 0.999 for the second
	Eps          float64 // 0 means 1e-8
	WeightDecay  float64
	Clip         float64 // as for SGD
	Schedule     Schedule
	Groups       *Groups
}

// Rule implements [Optimizer].
func (o AdamW) Rule(step int) (update.Rule, error) {
	if o.Beta1 >= 1 || o.Beta2 >= 1 {
		return update.Rule{}, fmt.Errorf("the betas must be below 1, found %v and %v", o.Beta1, o.Beta2)
	}
	rule := update.Rule{
		Adam:        true,
		LR:          cmp.Or(o.LR, 0.001),
		Momentum:    cmp.Or(o.Beta1, 0.9),
		Beta2:       cmp.Or(o.Beta2, 0.999),
		Eps:         cmp.Or(o.Eps, 1e-8),
		WeightDecay: o.WeightDecay,
		Clip:        o.Clip,
		Step:        step,
	}
	return completed(rule, o.Schedule, o.Groups)
}

// completed checks a rule's numbers, and gives it the groups and the schedule's factor for its step.
func completed(r update.Rule, s Schedule, g *Groups) (update.Rule, error) {
	factor := 1.0
	if s != nil {
		factor = s.Factor(r.Step)
	}

	settings := [...]struct {
		name  string
		value float64
	}{
		{"learning rate", r.LR},
		{"momentum", r.Momentum},
		{"weight decay", r.WeightDecay},
		{"norm to clip to", r.Clip},
		{"second beta", r.Beta2},
		{"epsilon", r.Eps},
		{"schedule's factor", factor},
	}
	for _, setting := range settings {
		if !isValid(setting.value) {
			return update.Rule{}, fmt.Errorf("the %s must be finite and not negative, found %v", setting.name, setting.value)
		}
	}
	if err := g.check(); err != nil {
		return update.Rule{}, err
	}

	r.LR *= factor
	r.Factor = factor
	r.Groups = (*update.Groups)(g)
	return r, nil
}
