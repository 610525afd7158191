package lower

// This file has the operations that move elements, and the reductions.

import (
	"slices"

	"github.com/gomlx/compute"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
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
	x := l.valueOf(n.In[0])
	starts, limits, steps := []int{0}, []int{l.rowsOf(n)}, []int{1}
	for axis, s := range n.Spans() {
		if s.Step < 0 {
			x = l.value(l.current().Reverse(x.operand(), 1+axis))
			s.Start, s.Step = x.dim(1+axis)-1-s.Start, -s.Step
		}
		starts = append(starts, s.Start)
		limits = append(limits, s.Start+extent(s.Count, s.Step))
		steps = append(steps, s.Step)
	}
	return l.value(l.current().Slice(x.operand(), starts, limits, steps))
}

// tile gives each axis another in front of it, along which it repeats.
func (l *lowering) tile(n *graph.Node) *value {
	dims, axes := []int{l.rowsOf(n)}, []int{0}
	for axis, size := range n.In[0].Shape {
		dims = append(dims, n.Shape[axis]/size, size)
		axes = append(axes, len(dims)-1)
	}
	return l.valueOf(n.In[0]).broadcast(dims, axes...)
}

func (l *lowering) pad(n *graph.Node) *value {
	if n.Attr != "constant" {
		return l.padWithCopies(n)
	}
	before, after := n.Pads()
	pads := []compute.PadAxis{{}}
	for axis := range before {
		pads = append(pads, compute.PadAxis{Start: before[axis], End: after[axis]})
	}
	return l.value(l.current().Pad(l.valueOf(n.In[0]).operand(), l.valueOf(n.In[2]).reshape().operand(), pads...))
}

// padWithCopies gathers along each axis. The same padding of the numbers of its places says from where.
func (l *lowering) padWithCopies(n *graph.Node) *value {
	x := l.valueOf(n.In[0])
	before, after := n.Pads()
	for axis, size := range n.In[0].Shape {
		if before[axis] == 0 && after[axis] == 0 {
			continue
		}
		numbers, zero := make([]int64, size), tensor.Of([]int64{0}, 1)
		for i := range numbers {
			numbers[i] = int64(i)
		}
		pads := tensor.Of([]int64{int64(before[axis]), int64(after[axis])}, 2)
		places := evaluate(graph.Pad, n.Attr, tensor.Of(numbers, size), pads, zero, zero)
		x = x.take(1+axis, l.constant(places))
	}
	return x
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

// cumSum slides a window as long as the axis in from one end, since go-xla lacks CumSum.
func (l *lowering) cumSum(n *graph.Node) *value {
	given, _ := n.In[1].Ints()
	x, scan, rank := l.valueOf(n.In[0]), n.Attr.(graph.Scan), len(n.Shape)
	axis := 1 + (given[0]+rank)%rank

	ones := slices.Repeat([]int{1}, 1+rank)
	size, pads, starts := slices.Clone(ones), make([][2]int, 1+rank), make([]int, 1+rank)
	size[axis] = x.dim(axis)
	extra := 0 // an exclusive sum has one more window, which is empty, and drops the one that is full
	if scan.Exclusive {
		extra = 1
	}
	if scan.Reverse {
		pads[axis][1], starts[axis] = size[axis]-1+extra, extra
	} else {
		pads[axis][0] = size[axis] - 1 + extra
	}
	sums := l.value(l.current().ReduceWindow(x.operand(), compute.ReduceOpSum, size, ones, nil, ones, pads))
	return sums.slice(starts, x.dims())
}
