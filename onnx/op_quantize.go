package onnx

// Every quantized operator is spelled as its float one between Dequantize and Quantize. The passes find the integer
// layers in that one form.

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	register(map[string]operator{
		"QuantizeLinear":        quantizeLinear,
		"DequantizeLinear":      dequantizeLinear,
		"DynamicQuantizeLinear": dynamicQuantizeLinear,
		"QLinearConv":           qLinearConv,
		"QLinearMatMul": func(c *call) *graph.Node {
			return c.requantized(c.apply(graph.MatMul, c.dequantized(0, -2), c.dequantized(3, -1)), 6, tensor.U8)
		},
		"MatMulInteger": func(c *call) *graph.Node {
			x, y := c.centred(0, 2, -2), c.centred(1, 3, -1)
			return c.apply(graph.MatMul, c.cast(x, tensor.I32), c.cast(y, tensor.I32))
		},
		"ConvInteger": func(c *call) *graph.Node {
			return c.cast(c.as("Conv", c.centred(0, 2, 1), c.centred(1, 3, 0)), tensor.I32)
		},

		"com.microsoft.QuantizeLinear":           quantizeLinear,
		"com.microsoft.DequantizeLinear":         dequantizeLinear,
		"com.microsoft.QGemm":                    qGemm,
		"com.microsoft.QLinearAdd":               qLinear("Add", 2),
		"com.microsoft.QLinearMul":               qLinear("Mul", 2),
		"com.microsoft.QLinearSigmoid":           qLinear("Sigmoid", 1),
		"com.microsoft.QLinearLeakyRelu":         qLinear("LeakyRelu", 1),
		"com.microsoft.QLinearAveragePool":       qLinear("AveragePool", 1),
		"com.microsoft.QLinearGlobalAveragePool": qLinear("GlobalAveragePool", 1),
		"com.microsoft.QLinearSoftmax": func(c *call) *graph.Node {
			axis := c.axis(-1, c.rank(c.in(0), 1))
			if c.required("opset") < 13 && axis != len(c.in(0).Shape)-1 {
				c.fail("before opset 13, it is supported only along the last axis")
			}
			return c.requantized(c.op(graph.Softmax, axis, c.dequantized(0, 1)), 3, c.in(0).DType)
		},
		"com.microsoft.QLinearConcat": func(c *call) *graph.Node {
			var parts []*graph.Node
			for i := 2; i < len(c.node.Inputs); i += 3 {
				parts = append(parts, c.dequantized(i, 1))
			}
			return c.requantized(c.as("Concat", parts...), 0, c.in(2).DType)
		},
	})
}

func quantizeLinear(c *call) *graph.Node {
	c.ignore("saturate") // of 8-bit floats
	if precision := c.int("precision", 0); precision != 0 && precision != int(proto.DataTypeOf(tensor.F32)) {
		c.fail("precision is %d: expected that of float32", precision)
	}
	dtype := c.outputType(tensor.U8)
	isWeight := c.in(0).Param() != nil
	x, scale, zero := c.cast(c.fix(c.in(0)), tensor.F32), c.fix(c.in(1)), c.optional(2)
	if zero == nil {
		zero = c.zero(dtype)
	}
	axis, block := c.int("axis", 1), c.int("block_size", 0)
	if block != 0 {
		steps := c.apply(graph.Round, c.div(x, c.blocks(scale, x, axis, block)))
		x = c.add(steps, c.cast(c.blocks(zero, x, axis, block), tensor.F32))
		scale, zero = c.like(x, 1), c.like(zero, 0)
	}
	q := c.scaled(graph.Quantize, x, scale, zero, axis)
	if isWeight { // the file holds it in float, but it is kept only in 8 bits
		return c.folded(q)
	}
	return q
}

func dequantizeLinear(c *call) *graph.Node {
	if dtype := c.outputType(tensor.F32); widened(dtype) != tensor.F32 {
		c.fail("output_dtype is %v: expected floats", dtype)
	}
	axis, block := c.int("axis", 1), c.int("block_size", 0)
	if block == 0 {
		return c.dequantized(0, axis)
	}
	x := c.dequantize(c.in(0), nil, nil, axis)
	if zero := c.optional(2); zero != nil {
		x = c.sub(x, c.cast(c.blocks(zero, x, axis, block), tensor.F32))
	}
	return c.mul(x, c.blocks(c.fix(c.in(1)), x, axis, block))
}

// outputType reads the attribute output_dtype, for which 0 stands for the usual type.
func (c *call) outputType(usual tensor.DType) tensor.DType {
	code := c.int("output_dtype", 0)
	if code == 0 {
		return usual
	}
	dtype, err := proto.DataType(code).DType()
	c.check(err)
	return dtype
}

// blocks repeats each scale or zero point for a block of x's places along an axis.
func (c *call) blocks(v, x *graph.Node, axis, size int) *graph.Node {
	rank := len(x.Shape)
	if size < 0 || axis < -rank || axis >= rank {
		c.fail("there are no blocks of %d along axis %d of %d", size, axis, rank)
	}
	if graph.Known(v.Shape) && graph.Size(v.Shape) == 1 {
		return c.scalar(v)
	}
	places := c.iota(c.size(x, (axis+rank)%rank))
	return c.op(graph.Gather, axis, v, c.div(places, c.vector(size)))
}

// dynamicQuantizeLinear spreads the range of all of x, with 0 in it, over uint8.
func dynamicQuantizeLinear(c *call) *graph.Node {
	x := c.in(0)
	axes := c.vector(span(0, len(x.Shape))...)
	least := c.with(graph.Min, c.op(graph.ReduceMin, false, x, axes), 0)
	width := c.sub(c.with(graph.Max, c.op(graph.ReduceMax, false, x, axes), 0), least)
	scale := c.where(c.with(graph.Equal, width, 0), c.like(x, 1), c.with(graph.Div, width, math.MaxUint8))
	zero := c.apply(graph.Quantize, c.apply(graph.Neg, least), scale, c.zero(tensor.U8))
	c.results[1], c.results[2] = scale, zero
	return c.apply(graph.Quantize, x, scale, zero)
}

func qLinearConv(c *call) *graph.Node {
	inputs := []*graph.Node{c.dequantized(0, 1), c.dequantized(3, 0)}
	if c.optional(8) != nil {
		inputs = append(inputs, c.integerBias(8))
	}
	return c.requantized(c.as("Conv", inputs...), 6, tensor.U8)
}

// qGemm gives floats, unless it has a scale for its result.
func qGemm(c *call) *graph.Node {
	columns := 1
	if a := c.attributes["transB"]; a != nil && valueOf(a.Int) != 0 {
		columns = 0
	}
	alpha := c.float("alpha", 1)
	inputs := []*graph.Node{c.dequantized(0, 0), c.dequantized(3, columns)}
	if c.optional(6) != nil {
		inputs = append(inputs, c.integerBias(6))
	}
	y := c.times(c.as("Gemm", inputs...), alpha)
	if c.optional(7) == nil {
		return y
	}
	return c.requantized(y, 7, c.in(0).DType)
}

// integerBias dequantizes an input whose scale is that of the sums of a product, as inputs 1 and 4 give it.
func (c *call) integerBias(i int) *graph.Node {
	scale := c.folded(c.mul(c.scalar(c.in(1)), c.in(4)))
	c.spend(scale.DType.Size() * max(graph.Size(scale.Shape), 0))
	return c.dequantize(c.in(i), scale, nil, -1)
}

// qLinear returns the quantized form of an operator of so many inputs. Each has a scale and a zero point after it, and
// the result's come last.
func qLinear(name string, count int) operator {
	return func(c *call) *graph.Node {
		if c.bool("channels_last", false) {
			c.fail("channels_last is not supported")
		}
		inputs := make([]*graph.Node, count)
		for i := range inputs {
			inputs[i] = c.dequantized(3*i, 1)
		}
		return c.requantized(c.as(name, inputs...), 3*count, c.in(0).DType)
	}
}
