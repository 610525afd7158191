package onnx

import (
	"errors"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// This file has the phrases in which operators are spelled. A size is a node too, since it may depend on the inputs.
// The Builder folds the arithmetic on those that do not.

// checked returns the node that the Builder just made, unless that failed.
func (im *importer) checked(n *graph.Node) *graph.Node {
	err := im.b.Err
	if cause := errors.Unwrap(err); cause != nil && im.current != nil {
		err = cause // the file's node is named, and not one that it is spelled in
	}
	im.check(err)
	im.spend(nodeBytes)
	return n
}

// op adds an operation. Operands that are nil at the end are left out.
func (im *importer) op(op graph.Op, attr any, in ...*graph.Node) *graph.Node {
	for len(in) > 0 && in[len(in)-1] == nil {
		in = in[:len(in)-1]
	}
	if slices.Contains(in, nil) {
		im.fail("an input is missing")
	}
	n := im.checked(im.b.Add(op, attr, in...))
	if folded, ok := n.Const(); ok {
		im.spend(len(folded.Bytes()))
	}
	return n
}

// apply adds an operation that has no settings.
func (im *importer) apply(op graph.Op, in ...*graph.Node) *graph.Node { return im.op(op, nil, in...) }

func (im *importer) add(x, y *graph.Node) *graph.Node { return im.apply(graph.Add, x, y) }
func (im *importer) sub(x, y *graph.Node) *graph.Node { return im.apply(graph.Sub, x, y) }
func (im *importer) mul(x, y *graph.Node) *graph.Node { return im.apply(graph.Mul, x, y) }
func (im *importer) div(x, y *graph.Node) *graph.Node { return im.apply(graph.Div, x, y) }

func (im *importer) where(condition, x, y *graph.Node) *graph.Node {
	return im.apply(graph.Where, condition, x, y)
}

func (im *importer) cast(x *graph.Node, to tensor.DType) *graph.Node {
	if x.DType == to {
		return x
	}
	return im.op(graph.Cast, to, x)
}

// like returns a scalar of x's type.
func (im *importer) like(x *graph.Node, v float64) *graph.Node {
	if x.DType == tensor.F32 {
		return im.checked(im.b.Const(tensor.Scalar(float32(v))))
	}
	return im.cast(im.checked(im.b.Const(tensor.Scalar(v))), x.DType)
}

// with applies an operation to x and a number.
func (im *importer) with(op graph.Op, x *graph.Node, v float64) *graph.Node {
	return im.apply(op, x, im.like(x, v))
}

// times returns x × factor.
func (im *importer) times(x *graph.Node, factor float64) *graph.Node {
	if factor == 1 {
		return x
	}
	if !isFloat(x) && factor != math.Trunc(factor) {
		im.fail("expected floats to multiply by %v, found %v", factor, x.DType)
	}
	return im.with(graph.Mul, x, factor)
}

func isFloat(x *graph.Node) bool { return x.DType == tensor.F32 || x.DType == tensor.F64 }

// number returns the value of n, if it is a Constant of one element.
func (im *importer) number(n *graph.Node) (float64, bool) {
	if n.Op != graph.Constant || graph.Size(n.Shape) != 1 {
		return 0, false
	}
	t, _ := im.cast(n, tensor.F64).Const()
	values, err := tensor.Values[float64](t)
	if err != nil {
		return 0, false
	}
	return values[0], true
}

// known returns a number that must not depend on the inputs.
func (im *importer) known(n *graph.Node, what string) float64 {
	v, ok := im.number(n)
	if !ok {
		im.fail("%s that depends on the inputs is not supported", what)
	}
	return v
}

// rank returns the number of x's axes, which must be at least some.
func (im *importer) rank(x *graph.Node, least int) int {
	if len(x.Shape) < least {
		im.fail("expected at least %d axes, found the shape %v", least, x.Shape)
	}
	return len(x.Shape)
}

// length returns the length of a list that has an element or two for each axis.
func (im *importer) length(list *graph.Node) int {
	if len(list.Shape) != 1 || list.Shape[0] == graph.Unknown || list.Shape[0] > 2*graph.MaxRank {
		im.fail("expected a short list of fixed length, found the shape %v", list.Shape)
	}
	return list.Shape[0]
}

// span returns the numbers from first up to, but not including, end.
func span(first, end int) []int {
	var numbers []int
	for i := first; i < end; i++ {
		numbers = append(numbers, i)
	}
	return numbers
}

// vector returns a constant list of int64s.
func (im *importer) vector(values ...int) *graph.Node { return im.checked(im.b.Ints(values...)) }

// sizes returns the list of x's sizes on the axes from first up to end.
func (im *importer) sizes(x *graph.Node, first, end int) *graph.Node {
	if graph.Known(x.Shape[first:end]) {
		return im.vector(x.Shape[first:end]...)
	}
	shape := im.apply(graph.Shape, x)
	if end-first == len(x.Shape) {
		return shape
	}
	return im.slice(shape, 0, im.vector(first), im.vector(end))
}

// size returns x's size on an axis, as a list of one.
func (im *importer) size(x *graph.Node, axis int) *graph.Node { return im.sizes(x, axis, axis+1) }

func (im *importer) shape(x *graph.Node) *graph.Node { return im.sizes(x, 0, len(x.Shape)) }

// count returns the product of x's sizes on the axes from first up to end, as a list of one.
func (im *importer) count(x *graph.Node, first, end int) *graph.Node {
	if first == end {
		return im.vector(1)
	}
	product := im.size(x, first)
	for axis := first + 1; axis < end; axis++ {
		product = im.mul(product, im.size(x, axis))
	}
	return product
}

// reshape gives x the sizes in some lists.
func (im *importer) reshape(x *graph.Node, sizes ...*graph.Node) *graph.Node {
	if len(sizes) == 1 {
		return im.op(graph.Reshape, true, x, sizes[0])
	}
	return im.op(graph.Reshape, true, x, im.op(graph.Concat, 0, sizes...))
}

// scalar returns the one element of x, with no axes.
func (im *importer) scalar(x *graph.Node) *graph.Node {
	if len(x.Shape) == 0 {
		return x
	}
	return im.reshape(x, im.vector())
}

func (im *importer) unsqueeze(x *graph.Node, axes ...int) *graph.Node {
	if len(axes) == 0 {
		return x
	}
	return im.apply(graph.Unsqueeze, x, im.vector(axes...))
}

func (im *importer) transpose(x *graph.Node, order ...int) *graph.Node {
	if slices.Equal(order, span(0, len(x.Shape))) {
		return x
	}
	return im.op(graph.Transpose, order, x)
}

// slice returns a part of x along one axis. Its bounds are lists of one.
func (im *importer) slice(x *graph.Node, axis int, start, end *graph.Node) *graph.Node {
	return im.apply(graph.Slice, x, start, end, im.vector(axis), im.vector(1))
}

// iota returns the int64s from 0 up to n.
func (im *importer) iota(n *graph.Node) *graph.Node {
	return im.apply(graph.Range, im.like(n, 0), im.scalar(n), im.like(n, 1))
}

// reduce applies a reduction, and keeps its axes with size 1.
func (im *importer) reduce(op graph.Op, x *graph.Node, axes ...int) *graph.Node {
	return im.op(op, true, x, im.vector(axes...))
}
