package nn

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// axes returns the graph's numbers for some axes of a row. It records an error, and reports false, unless they are
// distinct axes of x.
func (x Value) axes(op string, axes ...int) ([]int, bool) {
	rank := len(x.Shape())
	var found []int
	for _, axis := range axes {
		if axis < 0 {
			axis += rank
		}
		if axis < 0 || axis >= rank || slices.Contains(found, axis+1) {
			x.failOp(op, "expected distinct axes of the shape %v, found %v", x.Shape(), axes)
			return nil, false
		}
		found = append(found, axis+1)
	}
	return found, x.node != nil
}

// Permute returns x with its axes in another order. Here and in the other methods, axes are those of a row, so that 0
// is PyTorch's dim=1, and negative ones count from the end.
func (x Value) Permute(axes ...int) Value {
	order, ok := x.axes("Permute", axes...)
	if !ok || len(order) != len(x.Shape()) {
		return x.failOp("Permute", "expected each axis of the shape %v, found %v", x.Shape(), axes)
	}
	return x.add(graph.Transpose, append([]int{0}, order...))
}

// Transpose swaps two axes.
func (x Value) Transpose(a, b int) Value {
	pair, ok := x.axes("Transpose", a, b)
	if !ok {
		return Value{trace: x.trace}
	}
	order := make([]int, len(x.node.Shape))
	for i := range order {
		order[i] = i
	}
	order[pair[0]], order[pair[1]] = pair[1], pair[0]
	return x.add(graph.Transpose, order)
}

// Slice keeps the elements from start up to end along an axis.
func (x Value) Slice(axis, start, end int) Value {
	along, ok := x.axes("Slice", axis)
	if !ok || start < 0 || start >= end || end > x.node.Shape[along[0]] {
		return x.failOp("Slice", "axis %d of the shape %v has no elements from %d up to %d",
			axis, x.Shape(), start, end)
	}
	b := &x.trace.builder
	return x.add(graph.Slice, nil, b.Ints(start), b.Ints(end), b.Ints(along...), b.Ints(1))
}

// Select takes the elements at one index along an axis, and drops that axis. A vector keeps it, with size 1.
func (x Value) Select(axis, index int) Value {
	along, ok := x.axes("Select", axis)
	if !ok || index < 0 || index >= x.node.Shape[along[0]] {
		return x.failOp("Select", "axis %d of the shape %v has no index %d", axis, x.Shape(), index)
	}
	one := x.Slice(axis, index, index+1)
	if len(x.Shape()) == 1 {
		return one
	}
	return one.Reshape(slices.Delete(x.Shape(), along[0]-1, along[0])...)
}

// maxChunks bounds the parts of one value.
const maxChunks = 1 << 16

// Chunk cuts x into n equal parts along an axis. Even after an error it returns n values, if n is from 1 to 65,536.
func (x Value) Chunk(n, axis int) []Value {
	if n < 1 || n > maxChunks {
		return []Value{x.failOp("Chunk", "expected from 1 to %d parts, found %d", maxChunks, n)}
	}
	along, ok := x.axes("Chunk", axis)
	if !ok || x.node.Shape[along[0]]%n != 0 {
		failed := x.failOp("Chunk", "axis %d of the shape %v does not divide into %d equal parts", axis, x.Shape(), n)
		return slices.Repeat([]Value{failed}, n)
	}
	size := x.node.Shape[along[0]] / n
	parts := make([]Value, n)
	for i := range parts {
		parts[i] = x.Slice(axis, i*size, (i+1)*size)
	}
	return parts
}

// Mean averages along an axis, and drops it. A vector keeps it, with size 1.
func (x Value) Mean(axis int) Value {
	along, ok := x.axes("Mean", axis)
	if !ok {
		return Value{trace: x.trace}
	}
	keep := len(x.Shape()) == 1
	return x.add(graph.ReduceMean, keep, x.trace.builder.Ints(along...))
}

// interpolations holds PyTorch's modes.
var interpolations = map[string]graph.Sampling{
	"nearest":  {Mode: "nearest", Coordinates: "asymmetric", Rounding: "floor"},
	"bilinear": {Mode: "linear", Coordinates: "half_pixel"},
	"bicubic":  {Mode: "cubic", Coordinates: "half_pixel", CubicA: -0.75},
}

// Interpolate resizes images, as torch.nn.functional.interpolate does with its defaults.
// The mode is "nearest", "bilinear" or "bicubic".
func (x Value) Interpolate(height, width int, mode string) Value {
	sampling, known := interpolations[mode]
	switch {
	case !known:
		return x.failOp("Interpolate", "expected the mode nearest, bilinear or bicubic, found %q", mode)
	case len(x.Shape()) != 3 || checkShape("", []int{height, width}) != nil:
		return x.failOp("Interpolate", "images of shape %v cannot take the size %d×%d", x.Shape(), height, width)
	}
	sampling.Axes = []int{2, 3}
	return x.add(graph.Resize, sampling, x.trace.builder.Ints(height, width))
}
