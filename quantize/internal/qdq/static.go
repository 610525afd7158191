package qdq

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// statics finds the values that weights and constants alone decide, such as a transposed matrix.
type statics struct {
	weights map[string]tensor.Tensor
	known   map[*graph.Node]bool
}

func newStatics(weights map[string]tensor.Tensor) statics {
	return statics{weights, map[*graph.Node]bool{}}
}

// is reports whether n has a known shape, and depends on no input.
func (s statics) is(n *graph.Node) bool {
	static, ok := s.known[n]
	if !ok {
		varies := func(in *graph.Node) bool { return !s.is(in) }
		static = n.Op != graph.Input && graph.Known(n.Shape) && !slices.ContainsFunc(n.In, varies)
		s.known[n] = static
	}
	return static
}

// floats returns a copy of the elements of a static value of float32s. For any other it returns nil.
func (s statics) floats(n *graph.Node) []float32 {
	if !s.is(n) {
		return nil
	}
	return slices.Clone(floats(s.eval(n, map[*graph.Node]tensor.Tensor{})))
}

// eval returns the zero Tensor if it fails, as the network then will when it runs.
func (s statics) eval(n *graph.Node, done map[*graph.Node]tensor.Tensor) tensor.Tensor {
	if t, ok := done[n]; ok {
		return t
	}
	if t, ok := n.Const(); ok {
		return t
	}
	if p := n.Param(); p != nil {
		return s.weights[p.Name]
	}
	in := make([]tensor.Tensor, len(n.In))
	for i, operand := range n.In {
		in[i] = s.eval(operand, done)
		if in[i].DType() == 0 {
			return in[i]
		}
	}
	t, err := n.Eval(in)
	if err != nil {
		return tensor.Tensor{}
	}
	done[n] = t
	return t
}
