package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// mergeViews shortens chains of Transposes and Reshapes.
func mergeViews(r *rewriter, n *graph.Node) *graph.Node {
	switch n.Op {
	case graph.Transpose:
		return r.transpose(n.In[0], n.Attr.([]int))
	case graph.Reshape:
		if x, order := disguisedTranspose(n); x != nil {
			return r.transpose(x, order)
		}
		return r.reshape(n.In[0], n.Shape...)
	}
	return nil
}

// transpose returns x with its axes in another order, by at most one Transpose in a row.
func (r *rewriter) transpose(x *graph.Node, order []int) *graph.Node {
	if x.Op == graph.Transpose {
		x, order = x.In[0], permuted(x.Attr.([]int), order)
	}
	if slices.IsSorted(order) {
		return x
	}
	return r.Add(graph.Transpose, order, x)
}

// reshape returns x in another shape, by at most one Reshape in a row.
func (r *rewriter) reshape(x *graph.Node, shape ...int) *graph.Node {
	n := graph.Node{Op: graph.Reshape, Attr: true, Name: r.Name, DType: x.DType, Shape: shape}
	n.In = []*graph.Node{x, r.Ints(shape...)}
	return canonical(r.Builder, n)
}

// permuted returns the elements of a list in an order.
func permuted(list, order []int) []int {
	result := make([]int, len(order))
	for i, from := range order {
		result[i] = list[from]
	}
	return result
}

// movedLast returns the order that puts some of a rank's axes after the others.
func movedLast(rank int, axes ...int) []int {
	var order []int
	for axis := range rank {
		if !slices.Contains(axes, axis) {
			order = append(order, axis)
		}
	}
	return append(order, axes...)
}

// disguisedTranspose returns x and an order of its axes, if the Reshape n splits again the axes of x that were joined
// for a Transpose. Otherwise x is nil.
func disguisedTranspose(n *graph.Node) (x *graph.Node, order []int) {
	middle := n.In[0]
	if middle.Op != graph.Transpose || middle.In[0].Op != graph.Reshape {
		return nil, nil
	}
	joined := middle.In[0]
	x = joined.In[0]
	if len(x.Shape) != len(n.Shape) || graph.Size(x.Shape) == 0 {
		return nil, nil
	}
	var long, units []int // an axis of size 1 can go anywhere
	for axis, size := range x.Shape {
		if size == 1 {
			units = append(units, axis)
		} else {
			long = append(long, axis)
		}
	}
	parts := make([][]int, len(joined.Shape))
	for i, size := range joined.Shape {
		for size > 1 && size%x.Shape[long[0]] == 0 {
			size /= x.Shape[long[0]]
			parts[i], long = append(parts[i], long[0]), long[1:]
		}
		if size > 1 {
			return nil, nil
		}
	}
	for _, i := range middle.Attr.([]int) {
		order = append(order, parts[i]...)
	}
	for i, size := range n.Shape {
		if size == 1 && len(units) > 0 && i <= len(order) {
			order, units = slices.Insert(order, i, units[0]), units[1:]
		}
	}
	if !slices.Equal(permuted(x.Shape, order), n.Shape) {
		return nil, nil
	}
	return x, order
}

// gatherAsSlice turns a Gather of one constant index, such as that of a class token, or of a run of them, into a Slice.
func gatherAsSlice(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Gather {
		return nil
	}
	x, axis := n.In[0], n.Attr.(int)
	size := x.Shape[axis]
	indices, _ := n.In[1].Ints()
	if len(indices) == 0 || indices[0] < -size || indices[0] >= size {
		return nil
	}
	start := (indices[0] + size) % size
	for i, index := range indices {
		if index != indices[0]+i || start+i >= size {
			return nil
		}
	}
	if len(indices) < size {
		x = r.Add(graph.Slice, nil, x, r.Ints(start), r.Ints(start+len(indices)), r.Ints(axis), r.Ints(1))
	}
	return r.reshape(x, n.Shape...)
}
