// Package optim describes how training changes weights. The descriptions hold no state:
// a plan from package nn applies them, and keeps what they need between steps.
package optim

import (
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/internal/update"
)

// An Optimizer is one of this package's descriptions of an update.
type Optimizer = update.Optimizer

// SGD is stochastic gradient descent, with the arithmetic of torch.optim.SGD:
//
//	velocity = Momentum × velocity + gradient + WeightDecay × weight
//	weight -= LR × velocity
type SGD struct {
	LR          float64 // the learning rate; 0 means 0.01
	Momentum    float64
	WeightDecay float64
}

// Rule implements [Optimizer].
func (o SGD) Rule(int) (update.Rule, error) {
	for _, s := range [...]struct {
		name  string
		value float64
	}{{"learning rate", o.LR}, {"momentum", o.Momentum}, {"weight decay", o.WeightDecay}} {
		if !(s.value >= 0 && s.value <= math.MaxFloat32) {
			return update.Rule{}, fmt.Errorf("the %s must be finite and not negative, found %v", s.name, s.value)
		}
	}
	if o.LR == 0 {
		o.LR = 0.01
	}
	return update.Rule{LR: float32(o.LR), Momentum: float32(o.Momentum), WeightDecay: float32(o.WeightDecay)}, nil
}
