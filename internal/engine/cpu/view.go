package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A view says where each element of a node's result lies within a row of a stored value, as NumPy's arrays do.
//
// A Transpose, a Slice, an Expand and most Reshapes only make a new view, and take no step. A kernel asks for its
// operand in the layout that it needs, and that is copied only if the view is not in that layout already.
// So a transformer's tokens and an image's pixels, which lie alike, turn into each other for nothing.
//
// A result that is not of float32s or uint8s is always dense, and only its bytes count.
type view struct {
	of             *value
	shape, strides []int
	offset         int
}

// view returns the view of a value whose channels are the given axis of a shape.
func (v *value) view(shape []int, axis int) *view {
	strides, step := make([]int, len(shape)), v.pitch
	for i := len(shape) - 1; i >= 0; i-- {
		if i == axis {
			strides[i] = 1
		} else {
			strides[i] = step
			step *= shape[i]
		}
	}
	return &view{of: v, shape: shape, strides: strides}
}

// denseView returns the view of a value that holds each row in PyTorch's order, with no padding.
func (v *value) denseView(shape []int) *view {
	return (&view{of: v, shape: []int{graph.Size(shape)}, strides: []int{1}}).reshaped(shape)
}

// row returns the memory from the first element of a row on.
func (x *view) row(i int) []float32 { return x.of.from(i*x.of.rowStep() + x.offset) }

// byteRow is row for a view of bytes.
func (x *view) byteRow(i int) []byte { return x.of.bytesFrom(i*x.of.rowStep() + x.offset) }

// at returns the offset of an index into the view's first few axes, which counts through them in order.
func (x *view) at(index, axes int) (offset int) {
	for axis := axes - 1; axis >= 0; axis-- {
		offset += index % x.shape[axis] * x.strides[axis]
		index /= x.shape[axis]
	}
	return offset
}

// sameOrder reports whether two views of one shape have the same strides, where those matter.
func (x *view) sameOrder(y *view) bool {
	for axis, size := range x.shape {
		if size > 1 && x.strides[axis] != y.strides[axis] {
			return false
		}
	}
	return true
}

func (x *view) isDense() bool { return x.sameOrder(x.of.denseView(x.shape)) }

// channelAxis returns the axis that lies innermost.
func (x *view) channelAxis() int {
	for axis, size := range x.shape {
		if size > 1 && x.strides[axis] == 1 {
			return axis
		}
	}
	if len(x.shape) > 1 && x.shape[1] == 1 {
		return 1
	}
	return len(x.shape) - 1
}

func (x *view) transposed(perm []int) *view {
	out := &view{of: x.of, offset: x.offset}
	for _, axis := range perm {
		out.shape = append(out.shape, x.shape[axis])
		out.strides = append(out.strides, x.strides[axis])
	}
	return out
}

// broadcast repeats the view to fill a shape, by NumPy's rules.
func (x *view) broadcast(shape []int) *view {
	strides := make([]int, len(shape))
	added := len(shape) - len(x.shape)
	for axis, size := range x.shape {
		if size == shape[added+axis] {
			strides[added+axis] = x.strides[axis]
		}
	}
	return &view{of: x.of, shape: shape, strides: strides, offset: x.offset}
}

// sliced returns count elements along an axis, which lie step apart from first on.
func (x *view) sliced(axis, first, count, step int) *view {
	out := &view{of: x.of, shape: slices.Clone(x.shape), strides: slices.Clone(x.strides)}
	out.offset = x.offset + first*x.strides[axis]
	out.shape[axis] = count
	out.strides[axis] *= step
	return out
}

// reshaped returns the same elements in another shape, or nil if no strides can describe that.
// From the last axis back, it gathers old axes that follow each other evenly, and cuts new ones out of them.
func (x *view) reshaped(shape []int) *view {
	out := &view{of: x.of, shape: shape, strides: make([]int, len(shape)), offset: x.offset}
	old := len(x.shape) - 1
	left, stride := 1, 1 // the elements gathered and not yet cut, and the distance between them
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if shape[axis] <= 1 {
			continue
		}
		for ; left%shape[axis] != 0; old-- {
			switch {
			case x.shape[old] == 1:
			case left == 1:
				left, stride = x.shape[old], x.strides[old]
			case x.strides[old] == left*stride:
				left *= x.shape[old]
			default:
				return nil
			}
		}
		out.strides[axis] = stride
		left, stride = left/shape[axis], stride*shape[axis]
	}
	return out
}

func isView(n *graph.Node) bool {
	return n.Op == graph.Reshape || n.Op == graph.Transpose || n.Op == graph.Slice || n.Op == graph.Expand
}

// root returns the node whose memory n's value may be a view of.
func root(n *graph.Node) *graph.Node {
	for isView(n) {
		n = n.In[0]
	}
	return n
}

// lastUsers returns the last node that reads each root, through any view or formula. It leaves out those of outputs.
func lastUsers(program *graph.Graph, lazy map[*graph.Node]bool) map[*graph.Node]*graph.Node {
	last := map[*graph.Node]*graph.Node{}
	var read func(n, user *graph.Node)
	read = func(n, user *graph.Node) {
		for _, in := range n.Reads() {
			last[root(in)] = user
			if lazy[in] {
				read(in, user)
			}
		}
	}
	for _, n := range program.Nodes {
		read(n, n)
	}
	for _, port := range program.Outputs {
		delete(last, root(port.Node))
	}
	return last
}
