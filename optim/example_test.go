package optim_test

import (
	"fmt"

	"github.com/gaggle-ml/gaggle/optim"
)

// Give the optimizer to train.Config, or to a plan's Update.
func Example() {
	o := optim.SGD{LR: 0.1, Momentum: 0.9, Schedule: optim.Step{Every: 100, Gamma: 0.5}}
	for _, step := range []int{0, 100, 200} {
		fmt.Println(step, o.LR*o.Schedule.Factor(step))
	}
	// Output:
	// 0 0.1
	// 100 0.05
	// 200 0.025
}

// To fine-tune, let the new last layer learn faster than the rest.
func ExampleGroups() {
	_ = optim.AdamW{
		LR:          3e-5,
		WeightDecay: 0.05,
		Groups:      &optim.Groups{LR: map[string]float64{"head": 1e-3}, DecayMatricesOnly: true},
	}
}
