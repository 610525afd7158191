package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// canonical adds a settled node, in the one form that later passes expect:
//
//   - A node that changes nothing is its operand, and a Concat has no empty one.
//   - Only a Reshape changes a shape alone. It lists every size, and does not read another Reshape.
//   - The axes in an Attr, and those of a reduction, count from the start. The second are in order.
//   - A Window has Before and After, and not Same.
func canonical(b *graph.Builder, n graph.Node) *graph.Node {
	x := n.In[0]
	switch n.Op {
	case graph.Concat:
		n.In = slices.DeleteFunc(n.In, func(in *graph.Node) bool { return in.Shape[n.Attr.(int)] == 0 })
		switch len(n.In) {
		case 0:
			return x
		case 1:
			return n.In[0]
		}
	case graph.ReduceSum, graph.ReduceMean, graph.ReduceProd, graph.ReduceMin, graph.ReduceMax:
		axes, _ := n.In[1].Ints()
		n.In[1] = b.Ints(slices.Sorted(slices.Values(fromStart(axes, x)))...)
	}
	if !keepsElements(&n) {
		return b.Append(n)
	}
	if x.Op == graph.Reshape {
		x = x.In[0]
	}
	if slices.Equal(x.Shape, n.Shape) {
		return x
	}
	if slices.Equal(n.In[0].Shape, n.Shape) {
		return n.In[0]
	}
	return b.Add(graph.Reshape, true, x, b.Ints(n.Shape...))
}

// keepsElements reports whether n's elements are those of its first operand, in the same order.
func keepsElements(n *graph.Node) bool {
	x := n.In[0]
	switch n.Op {
	case graph.Reshape, graph.Squeeze, graph.Unsqueeze:
		return true
	case graph.Expand, graph.Tile:
		return graph.Size(n.Shape) == graph.Size(x.Shape)
	case graph.Cast:
		return n.DType == x.DType
	case graph.Transpose:
		return slices.IsSorted(n.Attr.([]int))
	case graph.Slice:
		whole := func(s graph.Span, size int) bool { return s.Count == size && s.Step == 1 }
		return slices.EqualFunc(n.Spans(), x.Shape, whole)
	case graph.Pad:
		before, after := n.Pads()
		return !slices.ContainsFunc(slices.Concat(before, after), func(pad int) bool { return pad != 0 })
	}
	return false
}

// plainAttr returns n's Attr with its axes counted from the start, and its padding spelled out.
func plainAttr(n *graph.Node) any {
	x := n.In[0]
	switch attr := n.Attr.(type) {
	case int:
		return axisOf(attr, x)
	case []int:
		if n.Op == graph.Transpose {
			return fromStart(attr, x)
		}
	case graph.Scatter:
		attr.Axis = axisOf(attr.Axis, x)
		return attr
	case graph.Arg:
		attr.Axis = axisOf(attr.Axis, x)
		return attr
	case graph.Top:
		attr.Axis = axisOf(attr.Axis, x)
		return attr
	case graph.Norm:
		attr.Axis = axisOf(attr.Axis, x)
		return attr
	case graph.Sampling:
		attr.Axes = fromStart(attr.Axes, x)
		return attr
	case graph.Window:
		return attr.Resolve(n.Op, x.Shape[2:])
	}
	return n.Attr
}

// axisOf returns an axis of x as counted from the start.
func axisOf(axis int, x *graph.Node) int {
	if axis < 0 {
		return axis + len(x.Shape)
	}
	return axis
}

func fromStart(axes []int, x *graph.Node) []int {
	axes = slices.Clone(axes)
	for i, axis := range axes {
		axes[i] = axisOf(axis, x)
	}
	return axes
}
