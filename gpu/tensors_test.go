package gpu

import (
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

// The model has an input of integers beside one of floats, and the last batch leaves rows of the plan empty.
func TestBCEOnTwoInputsMatchesTheCPU(t *testing.T) {
	const rows = 11
	counts, targets := make([]int64, 3*rows), make([]float32, 2*rows)
	for i := range counts {
		counts[i] = int64(i % 5)
	}
	for i := range targets {
		targets[i] = float32(i%3) / 2
	}
	samples := Must(data.FromTensors(tensors{
		"counts": tensor.Of(counts, rows, 3), "x": normals("x", rows, 3), "target": tensor.Of(targets, rows, 2),
	}))
	run := func(d nn.Device) (tensors, train.Score) {
		s := &sketch{weights: tensors{}}
		shape, symbols := []int{graph.Unknown, 3}, []string{"batch", ""}
		counts := s.Add(graph.Cast, tensor.F32, s.Input("counts", tensor.I64, shape, symbols))
		x := s.op(graph.Mul, counts, s.Input("x", tensor.F32, shape, symbols))
		s.Output("logits", s.op(graph.Linear, x, s.weight(2, 3)), nil)
		OK(s.Err)
		m := &models.Model{Net: moved(Must(link.NewNet(&s.Graph, s.weights)).(*nn.Net), d)}
		m.Kind = models.TensorModel
		c := train.Config{BatchSize: 4, Optimizer: sgd}
		status := Must(train.RunTensors(t.Context(), m, train.Tensors{Loss: nn.BCE, Data: samples}, c))
		return Must(m.Net.Weights()), status.Train
	}
	g := newGauge(t)
	got, gotScore := run(device())
	want, wantScore := run(nil)
	g.tensors("weights", "BCE", got, want)
	g.score("BCE", nn.Score{Loss: gotScore.Loss}, nn.Score{Loss: wantScore.Loss})
	if gotScore.Accuracy != wantScore.Accuracy || wantScore.Accuracy == 0 {
		t.Errorf("the accuracy is %v, want %v", gotScore.Accuracy, wantScore.Accuracy)
	}
}
