package lower

// This file has the operations that read or write by indices.

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A selection names slices of a node's first operand. It takes each row of that as [outer][count][inner], and has a
// matrix with each row's places among the count. The matrix has a single row if the indices are Shared.
type selection struct {
	outer, count, inner int
	places              *value
}

// selectionOf returns what the indices of a gather or a scatter select.
func (l *lowering) selectionOf(n *graph.Node) selection {
	axis, _ := n.Attr.(int)
	if s, ok := n.Attr.(graph.Scatter); ok {
		axis = s.Axis
	}
	shape, indices := n.In[0].Shape, n.In[1]
	if axis < 0 {
		axis += len(shape)
	}
	switch n.Op {
	case graph.Gather:
		places := l.checkedIndices(l.valueOf(indices), shape[axis])
		return selection{graph.Size(shape[:axis]), shape[axis], graph.Size(shape[axis+1:]), places}
	case graph.GatherND, graph.ScatterND:
		return l.selectTuples(shape, indices)
	}
	return l.selectElements(shape, indices, axis)
}

// selectTuples turns each tuple of indices into one, along all the axes that the tuple spans.
func (l *lowering) selectTuples(shape []int, indices *graph.Node) selection {
	tuples, places := l.vectors(indices), l.scalarInt64(0)
	spanned := shape[:tuples.dim(1)]
	for axis, size := range spanned {
		column := tuples.slice([]int{0, axis}, []int{tuples.dim(0), 1}).matrix(tuples.dim(0) / l.rowsOf(indices))
		places = places.mul(l.scalarInt64(size)).add(l.checkedIndices(column, size))
	}
	return selection{1, graph.Size(spanned), graph.Size(shape[len(spanned):]), places}
}

// selectElements numbers the element that each index names: the one at its own place, but for one axis.
func (l *lowering) selectElements(shape []int, indices *graph.Node, indexed int) selection {
	dims, places := l.dimsOf(indices), l.scalarInt64(0)
	for axis, size := range shape {
		places = places.mul(l.scalarInt64(size))
		if axis == indexed {
			places = places.add(l.checkedIndices(l.valueOf(indices), size).reshape(dims...))
		} else {
			places = places.add(l.iota(dtypes.Int64, dims[1+axis]).broadcast(dims, 1+axis))
		}
	}
	return selection{1, graph.Size(shape), 1, places.matrix(graph.Size(indices.Shape))}
}

// checkedIndices returns a matrix of each row's indices along an axis of some size, counted from its start.
// It notes the rows that have any out of range, and clamps those, so that none reaches into another row.
func (l *lowering) checkedIndices(indices *value, size int) *value {
	indices = indices.matrix(indices.shape.Size() / indices.dim(0)).convert(dtypes.Int64)
	zero := l.scalarInt64(0)
	indices = indices.binary(compute.Function.LessThan, zero).where(indices.add(l.scalarInt64(size)), indices)
	clamped := indices.binary(compute.Function.Max, zero).binary(compute.Function.Min, l.scalarInt64(size-1))

	bad := clamped.binary(compute.Function.NotEqual, indices).convert(dtypes.Float32).sum(1).stretch([]int{l.maxRows})
	if l.badIndex != nil {
		bad = bad.add(l.badIndex)
	}
	l.badIndex = bad
	return clamped
}

// across returns the places of some rows, counted from the start of the first.
func (s selection) across(rows int) *value {
	b := s.places.b
	places := s.places.stretch([]int{rows, s.places.dim(1)})
	return places.add(b.iota(dtypes.Int64, rows).mul(b.scalarInt64(s.count)).broadcastLike(places, 0))
}

// take returns the slices of v at some places along an axis. They lie along that axis, in the order of the places.
func (v *value) take(axis int, places *value) *value {
	sizes := v.dims()
	sizes[axis] = 1
	return v.b.value(v.b.current().Gather(v.operand(), places.matrix(1).operand(), 1,
		v.otherAxes(axis), []int{axis}, []int{axis}, sizes, false))
}

func (l *lowering) gather(n *graph.Node) *value {
	s, rows := l.selectionOf(n), l.rowsOf(n.In[0])
	x := l.valueOf(n.In[0]).reshape(rows, s.outer, s.count, s.inner)
	if s.places.dim(0) == 1 {
		return x.take(2, s.places)
	}
	if rows > 1 { // each row picks from its own
		s.places = s.across(rows)
	}
	y := x.transpose(1, 0, 2, 3).reshape(s.outer, rows*s.count, s.inner).take(1, s.places)
	return y.reshape(s.outer, s.places.dim(0), s.places.dim(1)*s.inner).transpose(1, 0, 2)
}

// A scatterOp is a method of compute.Function, such as ScatterSum.
type scatterOp func(
	f compute.Function, x, indices, updates compute.Value, vectorAxis int, window, inserted, axes []int, _, _ bool,
) (compute.Value, error)

// scatters has the ways in which a scatter may combine its updates with what is there.
var scatters = map[graph.Op]scatterOp{
	graph.Add: compute.Function.ScatterSum,
	graph.Min: compute.Function.ScatterMin,
	graph.Max: compute.Function.ScatterMax,
}

// combine returns the matrix v, with each line of updates combined into the line that its place names.
func (v *value) combine(op graph.Op, places, updates *value) *value {
	return v.b.value(scatters[op](v.b.current().Function, v.operand(), places.matrix(1).operand(),
		updates.matrix(v.dim(1)).operand(), 1, []int{1}, []int{0}, []int{0}, false, false))
}

func (l *lowering) scatter(n *graph.Node) *value {
	s := l.selectionOf(n)
	x, updates := l.onRows(n.In[0], n).matrix(s.inner), l.onRows(n.In[2], n).matrix(s.inner)
	places := s.across(l.rowsOf(n))
	if op := n.Attr.(graph.Scatter).Combine; op != "" {
		return x.combine(op, places, updates)
	}

	// As on the CPU, the last update of a line stands. With the updates after x's own lines, that is the greatest.
	lines := x.dim(0)
	numbers := l.iota(dtypes.Int64, updates.dim(0)).add(l.scalarInt64(lines))
	latest := l.iota(dtypes.Int64, lines).matrix(1).combine(graph.Max, places, numbers)
	return l.join(0, []*value{x, updates}).take(0, latest)
}

// gatherGrad adds the gradient of each embedding to the line of the table that it came from.
func (l *lowering) gatherGrad(n *graph.Node) *value {
	table := l.scalar(0).broadcast([]int{n.Shape[0], graph.Size(n.Shape[1:])})
	places := l.checkedIndices(l.valueOf(n.In[1]), n.Shape[0])
	return table.combine(graph.Add, places, l.zeroPadding(l.valueOf(n.In[0])))
}
