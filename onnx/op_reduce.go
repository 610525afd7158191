package onnx

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

func init() {
	for _, op := range []graph.Op{
		graph.ReduceSum, graph.ReduceMean, graph.ReduceProd, graph.ReduceMin, graph.ReduceMax,
	} {
		operators[string(op)] = func(c *call) *graph.Node { return reduce(c, op, c.in(0)) }
	}
	sum := func(c *call, x *graph.Node) *graph.Node { return reduce(c, graph.ReduceSum, x) }
	register(map[string]operator{
		"ReduceL1":        func(c *call) *graph.Node { return sum(c, c.apply(graph.Abs, c.in(0))) },
		"ReduceL2":        func(c *call) *graph.Node { return c.apply(graph.Sqrt, sum(c, c.mul(c.in(0), c.in(0)))) },
		"ReduceSumSquare": func(c *call) *graph.Node { return sum(c, c.mul(c.in(0), c.in(0))) },
		"ReduceLogSum":    func(c *call) *graph.Node { return c.apply(graph.Log, sum(c, c.in(0))) },
		"ReduceLogSumExp": logSumExp,

		"ArgMin": arg(graph.ArgMin),
		"ArgMax": arg(graph.ArgMax),
		"TopK":   topK,
		"CumSum": func(c *call) *graph.Node {
			scan := graph.Scan{Exclusive: c.bool("exclusive", false), Reverse: c.bool("reverse", false)}
			return c.op(graph.CumSum, scan, c.in(0), c.index(1))
		},

		"NegativeLogLikelihoodLoss": func(c *call) *graph.Node { return loss(c, c.in(0)) },
		"SoftmaxCrossEntropyLoss": func(c *call) *graph.Node {
			c.results[1] = c.op(graph.LogSoftmax, 1, c.in(0))
			return loss(c, c.results[1])
		},
	})
}

// reduction returns the axes of a reduction, and whether they are kept. Naming none means all, unless it says not.
func reduction(c *call) (axes *graph.Node, keep bool) {
	axes = c.list("axes", 1)
	none := c.bool("noop_with_empty_axes", false)
	switch {
	case axes != nil && (len(axes.Shape) == 0 || c.length(axes) > 0):
	case none:
		axes = c.vector()
	default:
		axes = c.vector(span(0, len(c.in(0).Shape))...)
	}
	return axes, c.bool("keepdims", true)
}

func reduce(c *call, op graph.Op, x *graph.Node) *graph.Node {
	axes, keep := reduction(c)
	return c.op(op, keep, x, axes)
}

// logSumExp takes the largest element out of the sum, unless it is infinite, so that exp cannot overflow.
func logSumExp(c *call) *graph.Node {
	x := c.in(0)
	axes, keep := reduction(c)
	top := c.op(graph.ReduceMax, true, x, axes)
	top = c.where(c.with(graph.Less, c.apply(graph.Abs, top), math.Inf(1)), top, c.like(x, 0))
	sum := c.op(graph.ReduceSum, true, c.apply(graph.Exp, c.sub(x, top)), axes)
	result := c.add(c.apply(graph.Log, sum), top)
	if keep {
		return result
	}
	return c.apply(graph.Squeeze, result, axes)
}

func arg(op graph.Op) operator {
	return func(c *call) *graph.Node {
		a := graph.Arg{Axis: c.int("axis", 0), Keep: c.bool("keepdims", true), Last: c.bool("select_last_index", false)}
		return c.op(op, a, c.in(0))
	}
}

func topK(c *call) *graph.Node {
	c.ignore("sorted") // they always are
	top := graph.Top{Axis: c.int("axis", -1), Smallest: !c.bool("largest", true)}
	c.results[1] = c.op(graph.TopK, top, c.in(0), c.index(1))
	return c.op(graph.GatherElements, top.Axis, c.in(0), c.results[1])
}

// loss returns the negative log likelihood of the targets, given log probabilities whose second axis is the class.
func loss(c *call, scores *graph.Node) *graph.Node {
	targets := c.index(1)
	counts := c.apply(graph.Equal, targets, targets) // everywhere
	if c.has("ignore_index") {
		counts = c.apply(graph.Not, c.apply(graph.Equal, targets, c.scalar(c.vector(c.required("ignore_index")))))
		targets = c.where(counts, targets, c.like(targets, 0))
	}
	weights := c.cast(counts, scores.DType)
	if byClass := c.optional(2); byClass != nil {
		weights = c.mul(weights, c.op(graph.Gather, 0, byClass, targets))
	}
	picked := c.op(graph.GatherElements, 1, scores, c.unsqueeze(targets, 1))
	losses := c.mul(c.apply(graph.Neg, c.apply(graph.Squeeze, picked, c.vector(1))), weights)
	losses = c.where(counts, losses, c.like(losses, 0))

	total := func(x *graph.Node) *graph.Node {
		return c.op(graph.ReduceSum, false, x, c.vector(span(0, len(x.Shape))...))
	}
	switch c.choice("reduction", "mean", "sum", "none") {
	case "mean":
		return c.div(total(losses), total(weights))
	case "sum":
		return total(losses)
	}
	return losses
}
