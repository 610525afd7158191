package onnx

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	register(map[string]operator{
		"Gather":          gather(graph.Gather, "axis"),
		"GatherElements":  gather(graph.GatherElements, "axis"),
		"GatherND":        gather(graph.GatherND, "batch_dims"),
		"ScatterElements": func(c *call) *graph.Node { return scatter(c, graph.ScatterElements, c.int("axis", 0)) },
		"ScatterND":       func(c *call) *graph.Node { return scatter(c, graph.ScatterND, 0) },
		"OneHot":          oneHot,
		"Trilu":           trilu,
		"EyeLike":         eyeLike,
	})
}

func gather(op graph.Op, attribute string) operator {
	return func(c *call) *graph.Node { return c.op(op, c.int(attribute, 0), c.in(0), c.index(1)) }
}

func scatter(c *call, op graph.Op, axis int) *graph.Node {
	combine := map[string]graph.Op{"add": graph.Add, "mul": graph.Mul, "min": graph.Min, "max": graph.Max}
	reduction := c.choice("reduction", "none", "add", "mul", "min", "max")
	return c.op(op, graph.Scatter{Axis: axis, Combine: combine[reduction]}, c.in(0), c.index(1), c.in(2))
}

func oneHot(c *call) *graph.Node {
	indices, depth, values := c.cast(c.in(0), tensor.I64), c.scalar(c.cast(c.in(1), tensor.I64)), c.fix(c.in(2))
	if !slices.Equal(values.Shape, []int{2}) {
		c.fail("expected two values, found the shape %v", values.Shape)
	}
	axis := c.axis(-1, len(indices.Shape)+1)
	indices = c.where(c.with(graph.Less, indices, 0), c.add(indices, depth), indices)
	off, on := c.slice(values, 0, c.vector(0), c.vector(1)), c.slice(values, 0, c.vector(1), c.vector(2))
	return c.where(c.marks(c.unsqueeze(indices, axis), axis, depth), on, off)
}

// diagonals returns a matrix that has, in each place, its column less its row.
func (im *importer) diagonals(rows, columns *graph.Node) *graph.Node {
	return im.sub(im.iota(columns), im.unsqueeze(im.iota(rows), 1))
}

func trilu(c *call) *graph.Node {
	x := c.in(0)
	rank := c.rank(x, 2)
	diagonals := c.diagonals(c.size(x, rank-2), c.size(x, rank-1))
	k := c.like(diagonals, 0)
	if c.optional(1) != nil {
		k = c.scalar(c.index(1))
	}
	if c.bool("upper", true) {
		return c.where(c.apply(graph.LessEqual, k, diagonals), x, c.like(x, 0))
	}
	return c.where(c.apply(graph.LessEqual, diagonals, k), x, c.like(x, 0))
}

func eyeLike(c *call) *graph.Node {
	x := c.in(0)
	if len(x.Shape) != 2 {
		c.fail("expected a matrix, found the shape %v", x.Shape)
	}
	dtype := x.DType
	if c.has("dtype") {
		dtype = widened(c.dtype("dtype"))
	}
	return c.cast(c.apply(graph.Equal, c.diagonals(c.size(x, 0), c.size(x, 1)), c.vector(c.int("k", 0))), dtype)
}
