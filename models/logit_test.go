package models_test

import (
	"math"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

// logitFile writes an ONNX file whose one output is linear in the means of an image's channels.
func logitFile(t *testing.T, bias float32, sigmoid bool) string {
	var b graph.Builder
	x := b.Add(graph.ReduceMean, false, b.Input("pixels", tensor.F32, []int{free, 3, 8, 8}, nil), b.Ints(2, 3))
	x = b.Add(graph.MatMul, nil, x, b.Param(&graph.Param{Name: "w", Shape: []int{3, 1}}))
	x = b.Add(graph.Add, nil, x, b.Param(&graph.Param{Name: "fc.bias", Shape: []int{1}}))
	if sigmoid {
		x = b.Add(graph.Sigmoid, nil, x)
	}
	b.Output("y", x, nil)
	weight := tensor.Of([]float32{.1, -.2, .3}, 3, 1)
	return writeGraph(t, &b, stateDict{"w": weight, "fc.bias": tensor.Of([]float32{bias}, 1)})
}

func TestOneLogitIsTwoClasses(t *testing.T) {
	var e data.Example
	OK(Stripes(1).Read(t.Context(), 0, &e))
	for class, bias := range []float32{-2, 2} {
		open := func(sigmoid bool) *models.Model {
			return Must(models.Open(t.Context(), logitFile(t, bias, sigmoid), models.OpenConfig{Labels: []string{"ill"}}))
		}
		logit := float64(Must(open(false).Predict(&e.Image))[0].Scores[0])
		want := 1 / (1 + math.Exp(-math.Abs(logit)))
		labelled := data.Map(Stripes(1), func(src, dst *data.Example) error {
			*dst = data.Example{Image: src.Image, Label: class}
			return nil
		})

		for _, one := range []*models.Model{open(false), open(true)} {
			dir := t.TempDir()
			OK(one.Save(dir))
			for _, m := range []*models.Model{Must(models.Load(dir)), Must(one.WithClasses(2, 2, 0))} {
				p := Must(m.Predict(&e.Image))[0]
				if p.Class != class || p.Label != []string{"not ill", "ill"}[class] || math.Abs(p.Probability-want) > 1e-5 {
					t.Errorf("a logit of %v gave %+v", logit, p)
				}
				score := Must(train.Evaluate(t.Context(), m, labelled, train.EvalConfig{}))
				if score.Accuracy != 1 || math.Abs(score.Loss+math.Log(want)) > 1e-5 {
					t.Errorf("a logit of %v scored %+v", logit, score)
				}
			}
		}
	}
}
