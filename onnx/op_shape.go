package onnx

import (
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	register(map[string]operator{
		"Constant":        constant,
		"ConstantOfShape": constantOfShape,
		"Range": func(c *call) *graph.Node {
			return c.apply(graph.Range, c.scalar(c.in(0)), c.scalar(c.in(1)), c.scalar(c.in(2)))
		},

		"Shape": shape,
		"Size":  func(c *call) *graph.Node { return c.scalar(c.count(c.in(0), 0, len(c.in(0).Shape))) },

		"Reshape": func(c *call) *graph.Node {
			return c.op(graph.Reshape, c.bool("allowzero", false), c.in(0), c.in(1))
		},
		"Flatten":   flatten,
		"Squeeze":   squeeze,
		"Unsqueeze": func(c *call) *graph.Node { return c.apply(graph.Unsqueeze, c.in(0), c.list("axes", 1)) },
		"Transpose": transpose,
		"Concat":    func(c *call) *graph.Node { return c.op(graph.Concat, c.required("axis"), c.all()...) },
		"Split":     split,
		"Slice":     slice,
		"Expand":    binary(graph.Expand),
		"Tile":      binary(graph.Tile),
		"Pad":       pad,

		"DepthToSpace": depthToSpace,
		"SpaceToDepth": spaceToDepth,
	})
}

func constant(c *call) *graph.Node {
	switch {
	case c.has("value_float"):
		return c.checked(c.b.Const(tensor.Scalar(float32(c.float("value_float", 0)))))
	case c.has("value_floats"):
		return c.floats("value_floats")
	case c.has("value_int"):
		return c.scalar(c.vector(c.required("value_int")))
	case c.has("value_ints"):
		return c.vector(c.ints("value_ints", nil)...)
	case len(c.attributes) > 0 && !c.has("value"):
		return nil // text or a sparse tensor, which is refused as an attribute
	}
	return c.tensor("value")
}

// tensor returns a constant of an attribute that must be there.
func (c *call) tensor(name string) *graph.Node {
	t := c.attribute(name, proto.TensorKind).Tensor
	if t == nil {
		c.fail("the attribute %s is empty", name)
	}
	return c.constant(t)
}

func constantOfShape(c *call) *graph.Node {
	value := c.checked(c.b.Const(tensor.Scalar(float32(0))))
	if c.has("value") {
		value = c.scalar(c.tensor("value"))
	}
	return c.apply(graph.Expand, value, c.in(0))
}

func shape(c *call) *graph.Node {
	rank := len(c.in(0).Shape)
	clamp := func(axis int) int {
		if axis < 0 {
			axis += rank
		}
		return min(max(axis, 0), rank)
	}
	start, end := clamp(c.int("start", 0)), clamp(c.int("end", rank))
	return c.sizes(c.in(0), min(start, end), end)
}

func flatten(c *call) *graph.Node {
	x := c.in(0)
	rank, axis := len(x.Shape), c.int("axis", 1)
	if axis < -rank || axis > rank {
		c.fail("there is no axis %d among %d", axis, rank)
	}
	if axis < 0 {
		axis += rank
	}
	switch rest := x.Shape[axis:]; {
	case graph.Known(rest) && graph.Size(rest) > 0:
		return c.reshape(x, c.vector(-1, graph.Size(rest)))
	case axis == 1:
		return c.op(graph.Reshape, false, x, c.vector(0, -1))
	}
	return c.reshape(x, c.count(x, 0, axis), c.count(x, axis, rank))
}

func squeeze(c *call) *graph.Node {
	x := c.in(0)
	if axes := c.list("axes", 1); axes != nil && graph.Size(axes.Shape) != 0 {
		return c.apply(graph.Squeeze, x, axes)
	}
	if !graph.Known(x.Shape) {
		c.fail("without axes, the rank of the result would depend on the inputs")
	}
	ones := slices.DeleteFunc(span(0, len(x.Shape)), func(axis int) bool { return x.Shape[axis] != 1 })
	return c.apply(graph.Squeeze, x, c.vector(ones...))
}

func transpose(c *call) *graph.Node {
	reversed := span(0, len(c.in(0).Shape))
	slices.Reverse(reversed)
	return c.transpose(c.in(0), c.ints("perm", reversed)...)
}

// split cuts x into parts of the given sizes, or else equal ones, of which the last may be smaller.
func split(c *call) *graph.Node {
	x, parts := c.in(0), len(c.node.Outputs)
	axis, sizes := c.axis(0, len(x.Shape)), c.list("split", 1)
	if parts == 0 || c.int("num_outputs", parts) != parts || sizes != nil && !slices.Equal(sizes.Shape, []int{parts}) {
		c.fail("expected as many parts as its %d outputs", parts)
	}
	if sizes == nil {
		sizes = c.scalar(c.with(graph.Div, c.with(graph.Add, c.size(x, axis), float64(parts-1)), float64(parts)))
	}
	c.results = maps.Collect(slices.All(c.cut(x, axis, sizes, parts)))
	return c.results[0]
}

// cut returns so many parts of x. The sizes are a list, or a scalar for all.
func (im *importer) cut(x *graph.Node, axis int, sizes *graph.Node, count int) []*graph.Node {
	var parts []*graph.Node
	listed := len(sizes.Shape) > 0
	start := im.vector(0)
	for i := range count {
		size := sizes
		if listed {
			size = im.slice(sizes, 0, im.vector(i), im.vector(i+1))
		}
		end := im.add(start, size)
		parts = append(parts, im.slice(x, axis, start, end))
		start = end
	}
	total, known := im.number(start)
	if listed && known && x.Shape[axis] != graph.Unknown && int(total) != x.Shape[axis] {
		im.fail("its parts add up to %v: expected %d", total, x.Shape[axis])
	}
	return parts
}

func slice(c *call) *graph.Node {
	starts, ends, axes, steps := c.list("starts", 1), c.list("ends", 2), c.list("axes", 3), c.list("steps", 4)
	if starts == nil {
		c.fail("the starts are missing")
	}
	if axes == nil {
		axes = c.vector(span(0, c.length(starts))...)
	}
	if steps == nil {
		steps = c.vector(slices.Repeat([]int{1}, c.length(axes))...)
	}
	return c.apply(graph.Slice, c.in(0), starts, ends, axes, steps)
}

func pad(c *call) *graph.Node {
	x, value, axes := c.in(0), c.optional(2), c.list("axes", 3)
	if value == nil || graph.Size(value.Shape) == 0 {
		value = c.like(x, c.float("value", 0))
	}
	if axes == nil {
		axes = c.vector(span(0, len(x.Shape))...)
	}
	mode := c.choice("mode", "constant", "reflect", "edge", "wrap")
	return c.op(graph.Pad, mode, x, c.list("pads", 1), c.scalar(value), axes)
}

// blocks returns the image and the block size of a DepthToSpace or a SpaceToDepth.
func blocks(c *call) (x, block *graph.Node) {
	x, size := c.in(0), c.required("blocksize")
	if len(x.Shape) != 4 || size < 1 || size > graph.MaxElements {
		c.fail("expected four axes and a positive block size, found %v and %d", x.Shape, size)
	}
	return x, c.vector(size)
}

func depthToSpace(c *call) *graph.Node {
	x, block := blocks(c)
	rows, space := c.size(x, 0), c.sizes(x, 2, 4)
	channels := c.div(c.size(x, 1), c.mul(block, block))
	if c.choice("mode", "DCR", "CRD") == "DCR" {
		x = c.transpose(c.reshape(x, rows, block, block, channels, space), 0, 3, 4, 1, 5, 2)
	} else {
		x = c.transpose(c.reshape(x, rows, channels, block, block, space), 0, 1, 4, 2, 5, 3)
	}
	return c.reshape(x, rows, channels, c.mul(space, block))
}

func spaceToDepth(c *call) *graph.Node {
	x, block := blocks(c)
	height, width := c.div(c.size(x, 2), block), c.div(c.size(x, 3), block)
	cut := c.reshape(x, c.sizes(x, 0, 2), height, block, width, block)
	channels := c.mul(c.size(x, 1), c.mul(block, block))
	return c.reshape(c.transpose(cut, 0, 3, 5, 1, 2, 4), c.size(x, 0), channels, height, width)
}
