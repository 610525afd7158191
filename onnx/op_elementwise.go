package onnx

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	for _, op := range []graph.Op{
		graph.Neg, graph.Abs, graph.Sign, graph.Floor, graph.Ceil, graph.Round, graph.Sqrt, graph.Exp, graph.Log,
		graph.Erf, graph.Sin, graph.Cos, graph.Tan, graph.Asin, graph.Acos, graph.Atan, graph.Sinh, graph.Cosh,
		graph.Tanh, graph.Asinh, graph.Acosh, graph.Atanh, graph.Softplus, graph.Not, graph.Sigmoid, graph.HardSwish,
	} {
		operators[string(op)] = unary(op)
	}
	for _, op := range []graph.Op{
		graph.Add, graph.Sub, graph.Mul, graph.Div, graph.And, graph.Or, graph.Xor, graph.Equal, graph.Less,
	} {
		operators[string(op)] = binary(op)
	}
	register(map[string]operator{
		"Reciprocal": func(c *call) *graph.Node { return c.div(c.like(c.in(0), 1), c.in(0)) },
		"IsNaN":      func(c *call) *graph.Node { return c.isNaN(c.in(0)) },
		"IsInf":      isInf,
		"Cast":       func(c *call) *graph.Node { return convert(c, c.dtype("to")) },
		"CastLike":   func(c *call) *graph.Node { return convert(c, c.in(1).DType) },
		"Clip":       clip,
		"Dropout":    dropout,

		"LessOrEqual":    binary(graph.LessEqual),
		"Greater":        func(c *call) *graph.Node { return c.apply(graph.Less, c.in(1), c.in(0)) },
		"GreaterOrEqual": func(c *call) *graph.Node { return c.apply(graph.LessEqual, c.in(1), c.in(0)) },
		"Where":          func(c *call) *graph.Node { return c.where(c.in(0), c.in(1), c.in(2)) },
		"Pow":            pow,
		"Mod":            mod,

		"BitwiseNot": unary(graph.Not),
		"BitwiseAnd": binary(graph.And),
		"BitwiseOr":  binary(graph.Or),
		"BitwiseXor": binary(graph.Xor),
		"BitShift":   bitShift,

		"Min": variadic(graph.Min),
		"Max": variadic(graph.Max),
		"Sum": variadic(graph.Add),
		"Mean": func(c *call) *graph.Node {
			return c.with(graph.Div, variadic(graph.Add)(c), float64(len(c.node.Inputs)))
		},
	})
}

func unary(op graph.Op) operator { return func(c *call) *graph.Node { return c.apply(op, c.in(0)) } }

func binary(op graph.Op) operator {
	return func(c *call) *graph.Node { return c.apply(op, c.in(0), c.in(1)) }
}

func variadic(op graph.Op) operator {
	return func(c *call) *graph.Node {
		result := c.in(0)
		for _, x := range c.all()[1:] {
			result = c.apply(op, result, x)
		}
		return result
	}
}

func (im *importer) isNaN(x *graph.Node) *graph.Node {
	return im.apply(graph.Not, im.apply(graph.Equal, x, x))
}

func isInf(c *call) *graph.Node {
	x := c.in(0)
	equals := func(attribute string, sign int) *graph.Node {
		if !c.bool(attribute, true) {
			return c.with(graph.Equal, x, math.NaN()) // which nothing does
		}
		return c.with(graph.Equal, x, math.Inf(sign))
	}
	return c.apply(graph.Or, equals("detect_negative", -1), equals("detect_positive", 1))
}

// convert casts the first input. A half float is rounded as one, and then widened again.
func convert(c *call, to tensor.DType) *graph.Node {
	c.ignore("saturate", "round_mode") // of 8-bit floats
	return c.cast(c.cast(c.in(0), to), widened(to))
}

func clip(c *call) *graph.Node {
	x := c.in(0)
	if c.scope.opset < 11 {
		bounds := graph.Bounds{Min: c.float("min", -math.MaxFloat32), Max: c.float("max", math.MaxFloat32)}
		return c.op(graph.Clip, bounds, x)
	}
	bound := func(i, sign int) (float64, bool) {
		if c.optional(i) == nil {
			return math.Inf(sign), true
		}
		return c.number(c.in(i))
	}
	low, lowKnown := bound(1, -1)
	high, highKnown := bound(2, 1)
	if isFloat(x) && lowKnown && highKnown && low <= high {
		return c.op(graph.Clip, graph.Bounds{Min: low, Max: high}, x)
	}
	for i, op := range []graph.Op{graph.Max, graph.Min} {
		if limit := c.optional(1 + i); limit != nil {
			x = c.apply(op, x, c.scalar(limit))
		}
	}
	return x
}

// dropout spells a Dropout that is switched off, as it is in a model that was exported for inference.
func dropout(c *call) *graph.Node {
	x := c.in(0)
	c.ignore("ratio", "seed")
	c.optional(1) // the ratio
	if mode := c.optional(2); mode != nil && c.known(mode, "a training mode") != 0 {
		c.fail("the training mode is not supported")
	}
	if c.wants(1) && c.scope.opset >= 10 {
		c.results[1] = c.apply(graph.Expand, c.checked(c.b.Const(tensor.Scalar(true))), c.shape(x))
	}
	return x
}

// pow raises x to a power, which may be of another type.
func pow(c *call) *graph.Node {
	x, y := c.in(0), c.in(1)
	common := x.DType
	if !isFloat(x) && isFloat(y) {
		common = tensor.F64
	}
	return c.cast(c.apply(graph.Pow, c.cast(x, common), c.cast(y, common)), x.DType)
}

func mod(c *call) *graph.Node {
	if c.bool("fmod", false) {
		return binary(graph.FMod)(c)
	}
	return binary(graph.Mod)(c)
}

func bitShift(c *call) *graph.Node {
	if !c.has("direction") {
		c.fail("the attribute direction is missing")
	}
	if c.choice("direction", "LEFT", "RIGHT") == "LEFT" {
		return binary(graph.ShiftLeft)(c)
	}
	return binary(graph.ShiftRight)(c)
}
