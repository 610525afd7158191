package nn_test

import (
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
)

type perceptron struct {
	Hidden *nn.Linear `nn:"hidden"`
	Out    *nn.Linear `nn:"out"`
}

func (m *perceptron) Forward(x nn.Value) nn.Value { return m.Out.Forward(m.Hidden.Forward(x).ReLU()) }

// A network learns exclusive or.
func Example() {
	net, err := nn.New(&perceptron{&nn.Linear{In: 2, Out: 16}, &nn.Linear{In: 16, Out: 2}}, nn.Config{Input: []int{2}})
	if err != nil {
		log.Fatal(err)
	}
	plan, err := net.Training(nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 4}})
	if err != nil {
		log.Fatal(err)
	}
	defer plan.Close()

	batch := nn.Batch{Input: []float32{0, 0, 0, 1, 1, 0, 1, 1}, Labels: []int{0, 1, 1, 0}}
	var score nn.Score
	for range 200 {
		if score, err = plan.Backward(batch); err != nil {
			log.Fatal(err)
		}
		if err := plan.Update(optim.SGD{LR: 0.1, Momentum: 0.9}); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(score.Correct, "of 4 correct")
	// Output: 4 of 4 correct
}
