package onnx

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

func init() {
	register(map[string]operator{
		"Relu":        relu,
		"Gelu":        gelu,
		"HardSigmoid": hardSigmoid,
		"Swish":       swish,
		"Shrink":      shrink,
		"LeakyRelu":   func(c *call) *graph.Node { return belowZero(c, c.times(c.in(0), c.float("alpha", 0.01))) },
		"PRelu":       func(c *call) *graph.Node { return belowZero(c, c.mul(c.in(0), c.in(1))) },
		"Elu":         func(c *call) *graph.Node { return elu(c, c.float("alpha", 1), 1) },
		"Celu": func(c *call) *graph.Node {
			alpha := c.float("alpha", 1)
			return elu(c, alpha, 1/alpha)
		},
		"Selu": func(c *call) *graph.Node {
			return c.times(elu(c, c.float("alpha", 1.6732631921768188), 1), c.float("gamma", 1.0507010221481323))
		},
		"ThresholdedRelu": func(c *call) *graph.Node {
			x := c.in(0)
			return c.where(c.above(x, c.float("alpha", 1)), x, c.like(x, 0))
		},
		"Softsign": func(c *call) *graph.Node {
			return c.div(c.in(0), c.with(graph.Add, c.apply(graph.Abs, c.in(0)), 1))
		},
		"Mish": func(c *call) *graph.Node {
			return c.mul(c.in(0), c.apply(graph.Tanh, c.apply(graph.Softplus, c.in(0))))
		},

		"Softmax":    softmax(graph.Softmax),
		"LogSoftmax": softmax(graph.LogSoftmax),
		"Hardmax":    alongAxis(hardmax),
	})
}

// above returns where x exceeds a number.
func (im *importer) above(x *graph.Node, v float64) *graph.Node {
	return im.apply(graph.Less, im.like(x, v), x)
}

// belowZero returns the first input, with its negative elements replaced by those of y.
func belowZero(c *call, y *graph.Node) *graph.Node {
	return c.where(c.with(graph.Less, c.in(0), 0), y, c.in(0))
}

// elu is alpha × (exp(rate × x) − 1) below zero.
func elu(c *call, alpha, rate float64) *graph.Node {
	exp := c.apply(graph.Exp, c.times(c.in(0), rate))
	return belowZero(c, c.times(c.with(graph.Sub, exp, 1), alpha))
}

func relu(c *call) *graph.Node {
	if !isFloat(c.in(0)) {
		return c.with(graph.Max, c.in(0), 0)
	}
	return c.apply(graph.ReLU, c.in(0))
}

func gelu(c *call) *graph.Node {
	if c.choice("approximate", "none", "tanh") == "tanh" {
		return c.apply(graph.GELUTanh, c.in(0))
	}
	return c.apply(graph.GELU, c.in(0))
}

func hardSigmoid(c *call) *graph.Node {
	alpha, beta := c.float("alpha", 0.2), c.float("beta", 0.5)
	if math.Abs(alpha-1.0/6) < 1e-7 && beta == 0.5 {
		return c.apply(graph.HardSigmoid, c.in(0))
	}
	return c.op(graph.Clip, graph.Bounds{Min: 0, Max: 1}, c.with(graph.Add, c.times(c.in(0), alpha), beta))
}

func swish(c *call) *graph.Node {
	x, alpha := c.in(0), c.float("alpha", 1)
	if alpha == 1 {
		return c.apply(graph.SiLU, x)
	}
	return c.mul(x, c.apply(graph.Sigmoid, c.times(x, alpha)))
}

func shrink(c *call) *graph.Node {
	x, bias, limit := c.in(0), c.float("bias", 0), c.float("lambd", 0.5)
	if !isFloat(x) {
		c.fail("expected floats, found %v", x.DType)
	}
	upper := c.where(c.above(x, limit), c.with(graph.Sub, x, bias), c.like(x, 0))
	return c.where(c.with(graph.Less, x, -limit), c.with(graph.Add, x, bias), upper)
}

// alongAxis returns an operator that works along one axis. Before opset 13, the axes that follow are joined to it.
func alongAxis(f func(c *call, x *graph.Node, axis int) *graph.Node) operator {
	return func(c *call) *graph.Node {
		x := c.in(0)
		rank := len(x.Shape)
		if c.scope.opset >= 13 {
			return f(c, x, c.axis(-1, rank))
		}
		axis := c.axis(1, rank)
		if axis == rank-1 {
			return f(c, x, axis)
		}
		joined := c.reshape(x, c.sizes(x, 0, axis), c.count(x, axis, rank))
		return c.reshape(f(c, joined, axis), c.shape(x))
	}
}

func softmax(op graph.Op) operator {
	return alongAxis(func(c *call, x *graph.Node, axis int) *graph.Node { return c.op(op, axis, x) })
}

func hardmax(c *call, x *graph.Node, axis int) *graph.Node {
	best := c.op(graph.ArgMax, graph.Arg{Axis: axis, Keep: true}, x)
	return c.cast(c.marks(best, axis, c.size(x, axis)), x.DType)
}

// marks widens an axis of size 1 to n bools, of which the one at each index is true.
func (im *importer) marks(indices *graph.Node, axis int, n *graph.Node) *graph.Node {
	places := im.unsqueeze(im.iota(n), span(1, len(indices.Shape)-axis)...)
	return im.apply(graph.Equal, indices, places)
}
