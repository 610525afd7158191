package gpu

import (
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
)

// The step has two parts, of which the second leaves a row of the plan empty.
func TestWeightedRowsMatchTheCPU(t *testing.T) {
	run := func(d nn.Device) (tensors, nn.Score) {
		net := moved(convNet().Net, d)
		plan := training(t, net, nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 3}, LabelSmoothing: 0.1})
		first, second := noise(net, 1, 3), noise(net, 2, 2)
		first.Weights, first.Total, first.More = []float32{0.25, 3, 0}, 5, true
		second.Weights, second.Total = []float32{1.5, 0.25}, 5
		Must(plan.Backward(first))
		score := Must(plan.Backward(second))
		return Must(plan.Gradients()), score
	}
	g := newGauge(t)
	got, gotScore := run(device())
	want, wantScore := run(nil)
	g.tensors("gradients", "weighted rows", got, want)
	g.score("weighted rows", gotScore, wantScore)
}
