package graph

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// An operation that only moves elements sends each gradient back to where its element came from.

func reshapeGradient(b *Backward, n, grad *Node) { b.flow(n.In[0], b.reshape(grad, n.In[0].Shape...)) }

func expandGradient(b *Backward, n, grad *Node) { b.pass(n.In[0], func() *Node { return grad }) }

func transposeGradient(b *Backward, n, grad *Node) {
	b.flow(n.In[0], b.Add(Transpose, InversePermutation(n.Attr.([]int)), grad))
}

// InversePermutation returns the Attr of the Transpose that undoes one by perm.
func InversePermutation(perm []int) []int {
	inverse := make([]int, len(perm))
	for i, axis := range perm {
		inverse[axis] = i
	}
	return inverse
}

func concatGradient(b *Backward, n, grad *Node) {
	axis, first := n.Attr.(int), 0
	for _, in := range n.In {
		b.pass(in, func() *Node { return b.slice(grad, axis, first, in.Shape[axis]) })
		first += in.Shape[axis]
	}
}

// A piece is the gradient of a run of places along one axis of a value.
type piece struct {
	grad        *Node
	axis, first int
}

func sliceGradient(b *Backward, n, grad *Node) {
	x, spans := n.In[0], n.Spans()
	if slices.ContainsFunc(spans, func(s Span) bool { return s.Step != 1 }) {
		movedGradient(b, n, grad)
		return
	}
	var last piece
	for axis, span := range spans {
		if span.Count == x.Shape[axis] {
			continue
		}
		if last.grad != nil {
			grad = b.joined(x.Shape[last.axis], []piece{last})
		}
		last = piece{grad, axis, span.Start}
	}
	if last.grad == nil {
		last.grad = grad
	}
	b.pieces[x] = append(b.pieces[x], last)
}

// joinPieces adds the gradients of n's slices to its own. Those that lie side by side, as the parts of a split do,
// are put together with no sum.
func (b *Backward) joinPieces(n *Node) {
	pieces := b.pieces[n]
	slices.SortStableFunc(pieces, func(p, q piece) int { return p.first - q.first })
	for len(pieces) > 0 && b.Err == nil {
		axis, end := pieces[0].axis, 0
		var apart, rest []piece
		for _, p := range pieces {
			if p.axis == axis && p.first >= end {
				apart, end = append(apart, p), p.first+p.grad.Shape[axis]
			} else {
				rest = append(rest, p)
			}
		}
		b.flow(n, b.joined(n.Shape[axis], apart))
		pieces = rest
	}
}

// joined lays pieces, which are in order, along an axis of some size. Zeros fill the gaps.
func (b *Backward) joined(size int, pieces []piece) *Node {
	like, axis := pieces[0].grad, pieces[0].axis
	if b.Err != nil {
		return like
	}
	var parts []*Node
	end := 0
	gapUntil := func(place int) {
		if place > end {
			parts = append(parts, b.Const(zeros(like.DType, with(like.Shape, axis, place-end))))
		}
	}
	for _, p := range pieces {
		gapUntil(p.first)
		parts, end = append(parts, p.grad), p.first+p.grad.Shape[axis]
	}
	gapUntil(size)
	return b.Add(Concat, axis, parts...)
}

func padGradient(b *Backward, n, grad *Node) {
	if n.Attr != "constant" {
		movedGradient(b, n, grad)
		return
	}
	before, after := n.Pads()
	b.pass(n.In[0], func() *Node {
		undo := fill(make([]int, 2*len(before)), slices.Concat(before, after), func(pad int) int { return -pad })
		return b.Add(Pad, "constant", grad, b.Ints(undo...), b.number(n, 0), b.Ints(count(len(before))...))
	})
	b.pass(n.In[2], func() *Node {
		margins := b.Add(Pad, n.Attr, b.Const(zeros(n.DType, n.In[0].Shape)), n.In[1], b.number(n, 1), n.In[3])
		return b.mul(grad, margins)
	})
}

func gatherGradient(b *Backward, n, grad *Node) {
	table := n.In[0]
	if !table.Shared || n.Shared || n.Attr != 0 || n.DType != tensor.F32 {
		movedGradient(b, n, grad)
		return
	}
	// An embedding's table is too large to have a gradient for each row.
	in := []*Node{grad, n.In[1]}
	b.flow(table, b.Append(Node{Op: GatherGrad, Name: n.Name, In: in, DType: table.DType, Shape: table.Shape}))
}

// movedGradient suits any operation whose elements are copies of its first operand's. Applied to the numbers of that
// operand's elements, the operation tells where each of its own came from.
func movedGradient(b *Backward, n, grad *Node) {
	x := n.In[0]
	size := Size(x.Shape)
	in := slices.Clone(n.In)
	in[0] = b.reshape(b.Ints(count(size)...), x.Shape...)
	if n.Op == Pad { // its value is unused, but has its type
		in[2] = b.Ints(0)
	}
	sources := b.reshape(b.Add(n.Op, n.Attr, in...), -1)
	sums := b.Const(zeros(x.DType, []int{size}))
	sums = b.Add(ScatterElements, Scatter{Combine: Add}, sums, sources, b.reshape(grad, -1))
	b.flow(x, b.reshape(sums, x.Shape...))
}

func scatterGradient(b *Backward, n, grad *Node) {
	s, indices, updates := n.Attr.(Scatter), n.In[1], n.In[2]
	if s.Combine != "" && s.Combine != Add {
		b.lacks(fmt.Sprint(" when it combines by ", s.Combine))
	}
	b.pass(n.In[0], func() *Node {
		if s.Combine == Add {
			return grad
		}
		return b.Add(n.Op, s, grad, indices, b.Const(zeros(n.DType, updates.Shape)))
	})
	b.pass(updates, func() *Node {
		if n.Op == ScatterND {
			return b.Add(GatherND, 0, grad, indices)
		}
		return b.Add(GatherElements, s.Axis, grad, indices)
	})
}
