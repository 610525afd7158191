package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// layerNorm recognises (x - mean) / sqrt(variance + eps), over any axes. The LayerNorm has a scale of ones, until
// [attachVector] gives it the scale and the shift that follow.
func layerNorm(r *rewriter, n *graph.Node) *graph.Node {
	centred, sum := overRoot(n)
	if centred == nil || centred.Op != graph.Sub {
		return nil
	}
	x := centred.In[0]
	variance, eps := withScalar(sum, graph.Add)
	if variance == nil || !slices.Equal(x.Shape, n.Shape) {
		return nil
	}
	averaged, axes := meanOf(centred.In[1])
	squares, squaresAxes := meanOf(variance)
	if averaged != x || len(axes) == 0 || !slices.Equal(axes, squaresAxes) {
		return nil
	}
	if squares.Op != graph.Mul || squares.In[0] != centred || squares.In[1] != centred {
		return nil
	}
	order := movedLast(len(x.Shape), axes...)
	sizes := permuted(x.Shape, axes)
	one := []*graph.Node{r.number(n.DType, 1), r.Ints(sizes...)}
	ones := r.Append(graph.Node{Op: graph.Expand, Name: n.Name, In: one, DType: n.DType, Shape: sizes}) // never folded
	norm := graph.Norm{Eps: eps, Axis: len(order) - len(axes)}
	return r.transpose(r.Add(graph.LayerNorm, norm, r.transpose(x, order), ones), graph.InversePermutation(order))
}

// overRoot returns x and y if n is x / sqrt(y), in any of its spellings. Otherwise x is nil.
func overRoot(n *graph.Node) (x, y *graph.Node) {
	if n.Op == graph.Div && n.In[1].Op == graph.Sqrt {
		return n.In[0], n.In[1].In[0]
	}
	for _, p := range orders(n, graph.Mul) {
		factor := p[1]
		if factor.Op == graph.Div && equals(factor.In[0], 1) && factor.In[1].Op == graph.Sqrt {
			return p[0], factor.In[1].In[0]
		}
		if y, power := withScalar(factor, graph.Pow); power == -0.5 {
			return p[0], y
		}
	}
	return nil, nil
}

// meanOf returns x and the axes, if n is a mean of x that keeps them.
func meanOf(n *graph.Node) (x *graph.Node, axes []int) {
	if n.Op != graph.ReduceMean || n.Attr != true {
		return nil, nil
	}
	axes, _ = n.In[1].Ints()
	return n.In[0], axes
}
