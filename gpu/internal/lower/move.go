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

func (l *lowering) gather(n *graph.Node) *value {
	source, axis := n.In[0], n.Attr.(int)
	indices := l.checkedIndices(l.valueOf(n.In[1]), source.Shape[axis])
	return l.pick(source, axis, axis+1, indices)
}

// gatherND turns each tuple of indices into one, along all the axes that the tuple spans.
func (l *lowering) gatherND(n *graph.Node) *value {
	source, tuples := n.In[0], l.vectors(n.In[1])
	indices := l.scalarInt64(0)
	for axis, size := range source.Shape[:tuples.dim(1)] {
		column := tuples.slice([]int{0, axis}, []int{tuples.dim(0), 1}).matrix(tuples.dim(0) / l.rowsOf(n.In[1]))
		indices = indices.mul(l.scalarInt64(size)).add(l.checkedIndices(column, size))
	}
	return l.pick(source, 0, tuples.dim(1), indices)
}

// pick takes slices of a source by a matrix of indices, which count along its axes from first up to end.
// One of the two is Shared, so the rows of the other are those of the result.
func (l *lowering) pick(source *graph.Node, first, end int, indices *value) *value {
	outer, inner := l.rowsOf(source)*graph.Size(source.Shape[:first]), graph.Size(source.Shape[end:])
	x := l.valueOf(source).reshape(outer, graph.Size(source.Shape[first:end]), inner)
	y := l.value(l.current().Gather(x.operand(), indices.matrix(1).operand(), 1,
		[]int{0, 2}, []int{1}, []int{1}, []int{outer, 1, inner}, false))
	return y.reshape(outer, indices.dim(0), indices.dim(1)*inner).transpose(1, 0, 2)
}

// checkedIndices returns a matrix of each row's indices along an axis of some size, counted from its start.
// The backend would clamp one that is out of range, so it notes the rows that have any.
func (l *lowering) checkedIndices(indices *value, size int) *value {
	indices = indices.matrix(indices.shape.Size() / indices.dim(0)).convert(dtypes.Int64)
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

func (l *lowering) cumSum(n *graph.Node) *value {
	axis, _ := n.In[1].Ints()
	scan, rank := n.Attr.(graph.Scan), len(n.Shape)
	options := compute.CumSumOptions{Exclusive: scan.Exclusive, Reverse: scan.Reverse}
	return l.value(l.current().CumSum(l.valueOf(n.In[0]).operand(), 1+(axis[0]+rank)%rank, options))
}
