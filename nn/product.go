package nn

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Scale multiplies each element by a number.
func (x Value) Scale(factor float64) Value {
	if x.node == nil {
		return x
	}
	return x.add(graph.Mul, nil, x.trace.builder.Const(tensor.Scalar(float32(factor))))
}

// MatMul multiplies the matrices in the last two axes of x and y, as torch.matmul. Any other axes broadcast.
func (x Value) MatMul(y Value) Value {
	a, b := x.Shape(), y.Shape()
	if y.trace != x.trace || min(len(a), len(b)) < 2 || a[len(a)-1] != b[len(b)-2] {
		return x.failOp("MatMul", "expected matrices that can be multiplied, found shapes %v and %v", a, b)
	}
	return x.withRank(len(b)).add(graph.MatMul, nil, y.withRank(len(a)).node)
}

// withRank puts axes of size 1 before a row's own, until it has at least rank of them.
func (x Value) withRank(rank int) Value {
	shape := x.Shape()
	if x.node == nil || len(shape) >= rank {
		return x
	}
	return x.reshape(append(slices.Repeat([]int{1}, rank-len(shape)), shape...)...)
}

// Attention takes x for queries, as torch.nn.functional.scaled_dot_product_attention does with no mask.
// The last two axes of each value are its tokens and their features. Any before those, such as heads, must agree.
func (x Value) Attention(keys, values Value) Value {
	shape := x.Shape()
	nodes, ok := sameBatch(x, keys, values)
	if !ok || min(len(shape), len(keys.Shape()), len(values.Shape())) < 2 {
		return x.failOp("Attention",
			"expected queries, keys and values of at least two axes, found shapes %v, %v and %v",
			shape, keys.Shape(), values.Shape())
	}
	x.node = nodes[0]
	return x.add(graph.Attention, 1/math.Sqrt(float64(shape[len(shape)-1])), nodes[1:]...)
}
