package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// placeCarried takes the operations that [carry] knows. The operands that have the batch must agree on where it goes,
// and the others must be broadcast along it.
func placeCarried(n *graph.Node, in []flow) (flow, bool) {
	first := slices.IndexFunc(in, func(f flow) bool { return f.axis != none })
	if first == none {
		return flow{axis: none}, true
	}
	f := flow{axis: carry(n, first, in[first].axis), inner: in[first].inner}
	if f.axis == none {
		return f, false
	}
	for i, operand := range n.In {
		for axis, size := range operand.Shape {
			var ok bool
			if meets := carry(n, i, axis) == f.axis; axis == in[i].axis {
				ok = meets && size == n.Shape[f.axis] && in[i].inner == f.inner
			} else {
				ok = !meets || size == 1 && broadcasts(n, i)
			}
			if !ok {
				return f, false
			}
		}
	}
	return f, true
}

func broadcasts(n *graph.Node, operand int) bool {
	return n.Op.Def().Elementwise || n.Op == graph.MatMul ||
		n.Op == graph.LayerNorm && operand > 0 || n.Op == graph.Attention && operand == 3
}

// carry returns the axis of n's result, each of whose places depends only on the same place of an axis of operand i,
// and in the same way. It returns none if there is no such axis, or for an operation that it does not know.
func carry(n *graph.Node, i, axis int) int {
	rank := len(n.In[i].Shape)
	aligned := axis + len(n.Shape) - rank // where broadcasting puts it
	if n.Op.Def().Elementwise {
		return aligned
	}
	if slices.Contains(n.Op.Def().Static, i) {
		return none
	}
	switch n.Op {
	case graph.Transpose:
		return slices.Index(n.Attr.([]int), axis)
	case graph.Squeeze, graph.ReduceSum, graph.ReduceMean, graph.ReduceProd, graph.ReduceMin, graph.ReduceMax:
		axes, _ := n.In[1].Ints()
		return survivor(n, axis, fromStart(axes, n.In[0])...)
	case graph.ArgMin, graph.ArgMax:
		return survivor(n, axis, n.Attr.(graph.Arg).Axis)
	case graph.TopK:
		return survivor(n, axis, n.Attr.(graph.Top).Axis)
	case graph.CumSum:
		axes, _ := n.In[1].Ints()
		return survivor(n, axis, axisOf(axes[0], n))
	case graph.Unsqueeze:
		axes, _ := n.In[1].Ints()
		for _, added := range slices.Sorted(slices.Values(fromStart(axes, n))) {
			if added <= axis {
				axis++
			}
		}
		return axis
	case graph.Concat, graph.Softmax, graph.LogSoftmax, graph.GatherElements:
		return only(axis, axis != n.Attr.(int) || n.Op == graph.GatherElements && i == 1)
	case graph.ScatterElements:
		return only(axis, axis != n.Attr.(graph.Scatter).Axis)
	case graph.Pad:
		before, after := n.Pads()
		return only(axis, i == 0 && before[axis] == 0 && after[axis] == 0)
	case graph.Gather, graph.GatherND, graph.ScatterND:
		return carryIndexed(n, i, axis)
	case graph.MatMul:
		return carryMatMul(n, i, axis)
	case graph.Linear:
		return only(axis, i == 0 && axis < rank-1)
	case graph.Conv, graph.ConvTranspose, graph.MaxPool, graph.AvgPool, graph.AdaptiveAvgPool, graph.BatchNorm:
		return only(axis, i == 0 && axis == 0)
	case graph.LayerNorm:
		return only(aligned, aligned < n.Attr.(graph.Norm).Axis)
	case graph.Attention:
		return only(aligned, axis < rank-2 || axis == rank-2 && (i == 0 || i == 3))
	}
	return none
}

// only returns the axis if the condition holds.
func only(axis int, holds bool) int {
	if !holds {
		return none
	}
	return axis
}

// survivor is carry for an operation that works along some axes, and either keeps or drops them all.
func survivor(n *graph.Node, axis int, along ...int) int {
	to := axis
	for _, a := range along {
		if a < axis && len(n.Shape) < len(n.In[0].Shape) {
			to--
		}
	}
	return only(to, !slices.Contains(along, axis))
}

func carryIndexed(n *graph.Node, i, axis int) int {
	indices := n.In[1].Shape
	last := len(indices) - 1
	aligned := axis + len(n.Shape) - len(n.In[i].Shape)
	switch {
	case n.Op == graph.ScatterND:
		return only(aligned, i == 0 && axis >= indices[last] || i == 2 && axis >= last)
	case n.Op == graph.Gather && i == 1:
		return n.Attr.(int) + axis
	case i == 1:
		return only(axis, axis < last)
	case axis < n.Attr.(int):
		return axis
	case n.Op == graph.Gather:
		return only(aligned, axis > n.Attr.(int))
	}
	return only(aligned, axis >= n.Attr.(int)+indices[last])
}

func carryMatMul(n *graph.Node, i, axis int) int {
	rank, other := len(n.In[i].Shape), len(n.In[1-i].Shape)
	if rank == 1 || axis == rank-1-i {
		return none // it is summed over
	}
	to := axis + max(rank, other) - rank
	if other == 1 && axis == rank-1 {
		to-- // a vector on the left gives the result no rows
	}
	return to
}
