package onnx

import (
	"math"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// This file has the phrases in which quantized operators are spelled.

// as spells another operator, of other inputs, with the call's attributes.
func (c *call) as(name string, inputs ...*graph.Node) *graph.Node {
	s, n := c.nested(), &proto.Node{Op: name}
	for i, x := range inputs {
		n.Inputs = append(n.Inputs, strconv.Itoa(i))
		c.define(s, n.Inputs[i], value{node: x})
	}
	inner := newCall(c.importer, s, n)
	inner.attributes = c.attributes
	return operators[name](inner)
}

// dequantized returns what input i stands for. Its scale and any zero point are the next two.
func (c *call) dequantized(i, axis int) *graph.Node {
	return c.dequantize(c.in(i), c.fix(c.in(i+1)), c.optional(i+2), axis)
}

// centred returns an input less the zero point in another, as floats.
func (c *call) centred(i, zero, axis int) *graph.Node {
	return c.dequantize(c.in(i), nil, c.optional(zero), axis)
}

// requantized quantizes y by the scale in input i, and the zero point in the next, or else one of the usual type.
func (c *call) requantized(y *graph.Node, i int, usual tensor.DType) *graph.Node {
	scale, zero := c.fix(c.in(i)), c.optional(i+1)
	if zero == nil {
		zero = c.zero(usual)
	}
	return c.scaled(graph.Quantize, y, c.scalar(scale), c.scalar(zero), 0)
}

// dequantize adds a Dequantize. A nil scale is 1, and a nil zero point is 0.
func (im *importer) dequantize(x, scale, zero *graph.Node, axis int) *graph.Node {
	if scale == nil {
		scale = im.checked(im.b.Const(tensor.Scalar[float32](1)))
	}
	if zero == nil {
		zero = im.zero(x.DType)
	}
	return im.scaled(graph.Dequantize, x, scale, zero, axis)
}

// scaled adds a Quantize or a Dequantize. The scale and the zero point each have one element, or lie along an axis.
func (im *importer) scaled(op graph.Op, x, scale, zero *graph.Node, axis int) *graph.Node {
	for _, v := range []*graph.Node{scale, zero} {
		if !graph.Known(v.Shape) || len(v.Shape) > 1 && graph.Size(v.Shape) != 1 {
			im.fail("expected a scalar or a vector of fixed size as a scale or zero point, found the shape %v", v.Shape)
		}
	}
	size, rank := max(graph.Size(scale.Shape), graph.Size(zero.Shape)), len(x.Shape)
	if size == 1 {
		return im.apply(op, x, im.scalar(scale), im.scalar(zero))
	}
	if axis < -rank || axis >= rank {
		im.fail("there is no axis %d among %d", axis, rank)
	}
	shape := slices.Repeat([]int{1}, rank-(axis+rank)%rank)
	shape[0] = size
	return im.apply(op, x, im.spread(scale, shape), im.spread(zero, shape))
}

// spread gives v a shape that has as many elements, or else repeats its one. A Constant stays one.
func (im *importer) spread(v *graph.Node, shape []int) *graph.Node {
	if graph.Size(v.Shape) != 1 {
		return im.reshape(v, im.vector(shape...))
	}
	t, ok := v.Const()
	if !ok {
		return im.apply(graph.Expand, im.scalar(v), im.vector(shape...))
	}
	im.spend(graph.Size(shape) * v.DType.Size())
	t, err := tensor.FromBytes(v.DType, shape, slices.Repeat(t.Bytes(), graph.Size(shape)))
	im.check(err)
	return im.checked(im.b.Const(t))
}

// zero returns a scalar of a type.
func (im *importer) zero(dtype tensor.DType) *graph.Node {
	return im.cast(im.scalar(im.vector(0)), dtype)
}

// folded returns n as a Constant if its operands are, whatever their size.
func (im *importer) folded(n *graph.Node) *graph.Node {
	if len(n.In) == 0 {
		return n
	}
	value, err := n.Fold(new(math.MaxInt / 2))
	im.check(err)
	if value.DType() == 0 {
		return n
	}
	return im.checked(im.b.Const(value))
}
