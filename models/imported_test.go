package models_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

func (s *sketch) tokens() *graph.Node {
	return s.Add(graph.Transpose, []int{0, 2, 1}, s.reshape(s.pixels(), 6, 4))
}

func TestABackboneGainsALastLayer(t *testing.T) {
	for name, c := range map[string]struct {
		outputs  func(s *sketch) *graph.Node
		features int
	}{
		"pooled":     {func(s *sketch) *graph.Node { return s.reshape(s.pool(s.pixels()), 6) }, 6},
		"one pixel":  {func(s *sketch) *graph.Node { return s.pool(s.pixels()) }, 6},
		"and tokens": {func(s *sketch) *graph.Node { s.Output("tokens", s.input, nil); return s.vectors() }, 24},
		"tokens":     {func(s *sketch) *graph.Node { s.Output("last_hidden_state", s.tokens(), nil); return s.input }, 6},
		"two vectors": {func(s *sketch) *graph.Node {
			s.Output("pooler_output", s.vectors(), nil)
			return s.reshape(s.input, 64)
		}, 24},
	} {
		s := newSketch(free)
		m := Must(s.open(t, c.outputs(s)).WithClasses(10, 0, 1))
		if shape := Must(m.Net.Weights())["classifier.weight"].Shape(); !slices.Equal(shape, []int{10, c.features}) {
			t.Errorf("%s: the new weight has shape %v", name, shape)
		}
		checkSplit(t, m)
		if changed := checkTrains(t, m); len(changed) != 3 {
			t.Errorf("%s: only %v were trained", name, changed)
		}
	}

	s := newSketch(free)
	WantError(t, Err(s.open(t, s.tokens()).WithClasses(10, 0, 1)), "y[1 4 6]")
}

func TestConstantsAreNotTrained(t *testing.T) {
	s := newSketch(free)
	s.input = s.Add(graph.Add, nil, s.Add(graph.Mul, nil, s.input, s.weight("a", 8, 8)), s.weight("c", 8))
	ones := func(name string) *graph.Node { return s.holding(name, []float32{1, 1, 1, 1, 1, 1}, 6) }
	x := s.Add(graph.BatchNorm, graph.Norm{Eps: 1e-5, Momentum: 0.1}, s.pixels(),
		ones("bn.weight"), s.weight("bn.bias", 6), s.weight("bn.running_mean", 6), ones("bn.running_var"))
	x = s.Add(graph.Mul, nil, x, s.holding("d", []float32{0, 1, 1, 0}, 2, 2))
	x = s.Add(graph.Softmax, 3, s.Add(graph.Add, nil, x, s.holding("e", []float32{0, 0, -1e4, 0}, 2, 2)))
	x = s.Add(graph.Sqrt, nil, s.Add(graph.Add, nil, x, s.holding("f", []float32{1e-3, 1e-3}, 2)))
	x = s.Add(graph.Div, nil, x, s.holding("g", []float32{2, 3}, 2))
	x = s.Add(graph.Mul, nil, x, s.Add(graph.Unsqueeze, nil, s.weight("scale", 6), s.Ints(1, 2)))
	x = s.Add(graph.Add, nil, x, s.weight("attention.mask", 2))
	m := s.open(t, s.Add(graph.Linear, nil, s.reshape(x, 24), s.weight("w", 10, 24)))

	want := "bn.bias bn.num_batches_tracked bn.running_mean bn.running_var bn.weight scale stem w"
	for _, m := range []*models.Model{Must(m.WithClasses(11, 10, 1)), m} {
		if changed := strings.Join(checkTrains(t, m), " "); changed != want {
			t.Errorf("training changed %s: expected %s", changed, want)
		}
	}
}

func TestAFixedBatchIsFreed(t *testing.T) {
	// It has a class token, and joins the batch with heads, and then with tokens, as PyTorch's attention does.
	build := func(batch int, token []float32) *models.Model {
		s := newSketch(batch)
		x := s.Add(graph.Concat, 1, s.holding("token", token, batch, 1, 6), s.tokens())
		x = s.Add(graph.Reshape, false, s.Add(graph.Transpose, []int{1, 0, 2}, x), s.Ints(5*batch, 6))
		x = s.Add(graph.Reshape, false, s.Add(graph.MatMul, nil, x, s.weight("q", 6, 6)), s.Ints(5, batch*2, 3))
		x = s.Add(graph.Transpose, []int{1, 0, 2}, x)
		x = s.Add(graph.MatMul, nil, x, s.Add(graph.Transpose, []int{0, 2, 1}, x))
		return s.open(t, s.Add(graph.MatMul, nil, s.reshape(x, 50), s.weight("w", 50, 10)))
	}
	token := noise("token", 6)
	want := outputsOf(build(1, token).Net, nil)
	for _, batch := range []int{2, 5, 6} {
		m := build(batch, slices.Repeat(token, batch))
		if !m.Net.Signature().Batched || !slices.Equal(outputsOf(m.Net, nil), want) {
			t.Fatalf("with a batch of %d, it is a %v with %+v", batch, m.Kind, m.Net.Signature())
		}
		checkTrains(t, m)
	}

	s := newSketch(2)
	for _, m := range []*models.Model{build(2, noise("token", 12)), s.open(t, s.Add(graph.Softmax, 0, s.linear()))} {
		if m.Kind != models.TensorModel || m.Net.Signature().Inputs[0].Shape[0] != 2 {
			t.Errorf("rows that differ, or meet, were freed: %+v", m.Net.Signature())
		}
	}
}
