package passes

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// attention recognises softmax(scale × q kᵀ + mask) v. The scale may be on q, k or the scores, and there may be any
// number of masks, added or chosen by a Where.
//
// A query whose every key is masked by -Inf then gives zeros. That is the purpose of the guard that PyTorch writes
// after the softmax, so it is dropped. Without one the answer was NaN. A score that is NaN, though masked or guarded,
// now gives NaN, as it does in PyTorch.
func attention(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.MatMul {
		return nil
	}
	softmax, v := r.unguarded(n.In[0]), n.In[1]
	rank := len(v.Shape)
	if softmax == nil || rank < 2 || len(softmax.Shape) != rank || softmax.Attr != rank-1 {
		return nil
	}
	s := r.scoresOf(softmax.In[0])
	if s == nil || !slices.Equal(s.product.Shape, softmax.Shape) {
		return nil
	}
	for _, x := range s.product.In {
		if len(x.Shape) != rank || !slices.Equal(x.Shape[:rank-2], v.Shape[:rank-2]) {
			return nil
		}
	}
	q := s.unscaled(s.product.In[0])
	k := s.unscaled(r.transpose(s.unscaled(s.product.In[1]), movedLast(rank, rank-2)))
	if s.mask == nil {
		return r.Add(graph.Attention, s.scale, q, k, v)
	}
	return r.Add(graph.Attention, s.scale, q, k, v, s.mask)
}

// unguarded returns the Softmax that n is, or whose NaNs it turns into zeros, if nothing else reads it.
func (r *rewriter) unguarded(n *graph.Node) *graph.Node {
	if !r.private(n) {
		return nil
	}
	if n.Op == graph.Where {
		test, kept, other := n.In[0], n.In[1], n.In[2]
		if test.Op == graph.Not {
			test, kept, other = test.In[0], other, kept
		}
		isNumber := test.Op == graph.Equal && test.In[0] == kept && test.In[1] == kept
		if !isNumber || !equals(other, 0) || !slices.Equal(kept.Shape, n.Shape) || r.readers[kept] > 3 {
			return nil
		}
		n = kept
	}
	if n.Op != graph.Softmax {
		return nil
	}
	return n
}

// scores are scale × product + mask.
type scores struct {
	product *graph.Node // a MatMul
	scale   float64
	mask    *graph.Node // nil, or it broadcasts to the product
}

// absorbing is a number so low that adding a score to it changes nothing. To choose it is then the same as to add it.
const absorbing = -1e30

// scoresOf returns the scores whose elements n holds, in the same order, or nil.
func (r *rewriter) scoresOf(n *graph.Node) *scores {
	if !r.private(n) {
		return nil
	}
	switch n.Op {
	case graph.MatMul:
		return &scores{product: n, scale: 1}
	case graph.Reshape:
		return r.scoresOf(n.In[0])
	case graph.Add:
		for _, p := range orders(n, graph.Add) {
			if s := r.scoresOf(p[0]); s != nil {
				s.addMask(r, p[1], n.Shape)
				return s
			}
		}
	case graph.Where:
		return r.chosenScores(n)
	}
	x, c := scaled(n)
	if x == nil {
		return nil
	}
	s := r.scoresOf(x)
	if s == nil || s.mask != nil {
		return nil
	}
	s.scale *= c
	return s
}

// chosenScores is scoresOf for a Where.
func (r *rewriter) chosenScores(n *graph.Node) *scores {
	for kept := 1; kept <= 2; kept++ {
		low, _ := scalar(n.In[3-kept])
		if !(low <= absorbing) || !slices.Equal(n.In[kept].Shape, n.Shape) {
			continue
		}
		s := r.scoresOf(n.In[kept])
		if s == nil {
			return nil
		}
		in := slices.Clone(n.In)
		in[0], in[kept] = s.aligned(r, in[0], n.Shape), s.mask
		if s.mask == nil {
			in[kept] = r.number(n.DType, 0)
		}
		in[3-kept] = r.number(n.DType, low)
		s.mask = r.Add(graph.Where, nil, in...)
		return s
	}
	return nil
}

// addMask adds a mask that broadcasts to the scores when they have that shape.
func (s *scores) addMask(r *rewriter, mask *graph.Node, shape []int) {
	mask = s.aligned(r, mask, shape)
	if s.mask != nil {
		mask = r.Add(graph.Add, nil, s.mask, mask)
	}
	s.mask = mask
}

// aligned takes a mask that broadcasts to the scores in some shape, and returns one that does in the product's.
func (s *scores) aligned(r *rewriter, mask *graph.Node, shape []int) *graph.Node {
	if slices.Equal(shape, s.product.Shape) {
		return mask
	}
	if graph.Size(mask.Shape) != graph.Size(shape) {
		mask = r.Add(graph.Expand, nil, mask, r.Ints(shape...))
	}
	return r.reshape(mask, s.product.Shape...)
}

// unscaled returns n without any constant factor, which joins the scale.
func (s *scores) unscaled(n *graph.Node) *graph.Node {
	x, c := scaled(n)
	if x == nil {
		return n
	}
	s.scale *= c
	return x
}

// scaled returns x and c if n is x × c, for a finite constant c above 0. Otherwise x is nil.
func scaled(n *graph.Node) (x *graph.Node, c float64) {
	x, c = withScalar(n, graph.Mul)
	if n.Op == graph.Div {
		x, c = withScalar(n, graph.Div)
		c = 1 / c
	}
	if !(c > 0) || math.IsInf(c, 1) {
		return nil, 0
	}
	return x, c
}
