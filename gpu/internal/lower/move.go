package lower

// This file has the operations that move elements, and the reductions.

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

func (l *lowering) transpose(n *graph.Node) *value {
	return l.valueOf(n.In[0]).transpose(slices.Insert(afterRows(n.Attr.([]int)...), 0, 0)...)
}

func (l *lowering) concat(n *graph.Node) *value {
	var parts []*value
	for _, in := range n.In {
		parts = append(parts, l.onRows(in, n))
	}
	return l.join(1+n.Attr.(int), parts)
}

func (l *lowering) slice(n *graph.Node) *value {
	starts, limits, steps := []int{0}, []int{l.rowsOf(n)}, []int{1}
	for _, s := range n.Spans() {
		starts = append(starts, s.Start)
		limits = append(limits, s.Start+extent(s.Count, s.Step))
		steps = append(steps, s.Step)
	}
	return l.value(l.current().Slice(l.valueOf(n.In[0]).operand(), starts, limits, steps))
}

func (l *lowering) pad(n *graph.Node) *value {
	before, after := n.Pads()
	pads := []compute.PadAxis{{}}
	for axis := range before {
		pads = append(pads, compute.PadAxis{Start: before[axis], End: after[axis]})
	}
	return l.value(l.current().Pad(l.valueOf(n.In[0]).operand(), l.valueOf(n.In[2]).reshape().operand(), pads...))
}

// gather picks slices. One of its operands is Shared, so the rows of the other are those of the result.
func (l *lowering) gather(n *graph.Node) *value {
	source, axis := n.In[0], n.Attr.(int)
	outer, size, inner := graph.Size(source.Shape[:axis]), source.Shape[axis], graph.Size(source.Shape[axis+1:])
	x := l.valueOf(source).reshape(l.rowsOf(source)*outer, size, inner)
	indices := l.checkedIndices(n.In[1], size)

	y := l.value(l.current().Gather(x.operand(), indices.matrix(1).operand(), 1,
		[]int{0, 2}, []int{1}, []int{1}, []int{x.dim(0), 1, inner}, false))
	// Its axes are x's outer ones, the rows of indices, and the rest. The rows must come first.
	return y.reshape(x.dim(0), indices.dim(0), indices.dim(1)*inner).transpose(1, 0, 2)
}

// checkedIndices returns a matrix of each row's indices along an axis of some size, counted from its start.
// The backend would clamp one that is out of range, so it notes the rows that have any.
func (l *lowering) checkedIndices(n *graph.Node, size int) *value {
	indices := l.valueOf(n).matrix(graph.Size(n.Shape)).convert(dtypes.Int64)
	isBelow := func(bound int) *value { return indices.binary(compute.Function.LessThan, l.scalarInt64(bound)) }
	indices = isBelow(0).where(indices.add(l.scalarInt64(size)), indices)

	outside := isBelow(0).binary(compute.Function.LogicalOr, isBelow(size).unary(compute.Function.LogicalNot))
	bad := outside.convert(dtypes.Float32).sum(1).stretch([]int{l.maxRows})
	if l.badIndex != nil {
		bad = bad.add(l.badIndex)
	}
	l.badIndex = bad
	return indices
}

// reduction returns the rule for a method of compute.Function, such as ReduceSum.
func reduction(op func(compute.Function, compute.Value, ...int) (compute.Value, error)) rule {
	return func(l *lowering, n *graph.Node) *value {
		x := l.valueOf(n.In[0])
		axes, _ := n.In[1].Ints()
		if len(axes) == 0 { // to the backend, that would mean all
			return x
		}
		return l.value(op(l.current().Function, x.operand(), afterRows(axes...)...))
	}
}

func (l *lowering) reduceMean(n *graph.Node) *value {
	share := float64(graph.Size(n.Shape)) / float64(graph.Size(n.In[0].Shape))
	return reduction(compute.Function.ReduceSum)(l, n).times(share)
}
