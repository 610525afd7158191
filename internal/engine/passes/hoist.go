package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A cut is the places along one axis of a value that are read. The zero cut is the whole value.
type cut struct{ axis, start, count int }

// hoistSlices moves a Slice that drops most of a value ahead of the work that makes it. So where a classifier reads one
// token, the last block of its transformer computes only that token's query, and all that follows from it.
func hoistSlices(g *graph.Graph) (*graph.Graph, error) {
	cuts := cutsOf(g)
	return g.Rewrite(func(b *graph.Builder, n, original *graph.Node) *graph.Node {
		if n.Op == graph.Slice && cuts[original.In[0]] != (cut{}) {
			return n.In[0]
		}
		c := cuts[original]
		if c == (cut{}) {
			return nil
		}
		for i, part := range operandCuts(original, c) {
			if part != (cut{}) && cuts[original.In[i]] == (cut{}) {
				start, end := b.Ints(part.start), b.Ints(part.start+part.count)
				n.In[i] = b.Add(graph.Slice, nil, n.In[i], start, end, b.Ints(part.axis), b.Ints(1))
			}
		}
		n.Shape = slices.Clone(n.Shape)
		n.Shape[c.axis] = c.count
		if n.Op == graph.Reshape {
			n.In[1] = b.Ints(n.Shape...)
		}
		return b.Append(*n)
	})
}

// cutsOf finds the nodes of which all readers take the same cut, and that can compute it alone.
func cutsOf(g *graph.Graph) map[*graph.Node]cut {
	cuts := map[*graph.Node]cut{}
	for _, p := range g.Outputs {
		cuts[p.Node] = cut{}
	}
	for _, n := range slices.Backward(g.Nodes) {
		parts := operandCuts(n, cuts[n])
		if parts == nil {
			cuts[n], parts = cut{}, make([]cut, len(n.In))
		}
		if n.Op == graph.Slice {
			parts[0] = cutOf(n)
		}
		for i, in := range n.In {
			earlier, read := cuts[in]
			cuts[in] = parts[i]
			if read && earlier != parts[i] {
				cuts[in] = cut{}
			}
		}
	}
	return cuts
}

// cutOf returns what a Slice takes, if that is one run along one axis, and at most half of it.
func cutOf(n *graph.Node) (c cut) {
	for axis, span := range n.Spans() {
		size := n.In[0].Shape[axis]
		if span.Count == size && span.Step == 1 {
			continue
		}
		if c != (cut{}) || span.Step != 1 || span.Count == 0 || 2*span.Count > size {
			return cut{}
		}
		c = cut{axis, span.Start, span.Count}
	}
	return c
}

// operandCuts returns what n needs of each operand to compute a cut of its value, or nil if it cannot do just that.
func operandCuts(n *graph.Node, c cut) []cut {
	if c == (cut{}) || len(n.In) == 0 {
		return nil
	}
	parts, last := make([]cut, len(n.In)), len(n.Shape)-1
	along := func(operand, axis int) { parts[operand] = cut{axis, c.start, c.count} }
	broadcast := func(operands ...int) {
		for _, i := range operands {
			if in := n.Operand(i); in != nil {
				axis := c.axis + len(in.Shape) - len(n.Shape)
				if axis >= 0 && in.Shape[axis] > 1 {
					along(i, axis)
				}
			}
		}
	}

	switch {
	case n.Op == graph.Dropout: // an element's fate depends on its place
		return nil
	case n.Op.Def().Elementwise:
		for i := range n.In {
			broadcast(i)
		}
	case n.Op == graph.Linear && c.axis < last:
		along(0, c.axis)
	case n.Op == graph.LayerNorm && c.axis < n.Attr.(graph.Norm).Axis:
		broadcast(0, 1, 2)
	case n.Op == graph.Attention && c.axis == last-1:
		broadcast(0, 3)
	case n.Op == graph.Transpose:
		along(0, n.Attr.([]int)[c.axis])
	case n.Op == graph.Reshape && axisBefore(n, c.axis) >= 0:
		along(0, axisBefore(n, c.axis))
	default:
		return nil
	}
	return parts
}

// axisBefore returns the axis of a Reshape's operand that becomes an axis of its value unchanged, or else -1.
func axisBefore(n *graph.Node, axis int) int {
	from := n.In[0].Shape
	for i, size := range from {
		if size == n.Shape[axis] && graph.Size(from[:i]) == graph.Size(n.Shape[:axis]) {
			return i
		}
	}
	return -1
}
