package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// linear turns a product with a matrix of weights into a Linear.
func linear(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.MatMul || !isFloat(n) || len(n.In[1].Shape) != 2 || !n.In[1].Shared {
		return nil
	}
	return r.Add(graph.Linear, nil, n.In[0], r.transpose(n.In[1], []int{1, 0}))
}

// attachVector moves an Add or a Mul of a weight for each channel into the layer before it, across any Transpose.
// It becomes the bias of a Linear or a Conv, or the scale or shift of a LayerNorm. To scale a product's weight would
// take a second copy of it, so that is left to [fuse].
func attachVector(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Add && n.Op != graph.Mul {
		return nil
	}
	for _, p := range orders(n, n.Op) {
		x, v := p[0], p[1]
		if !r.private(x) || !v.Shared {
			continue
		}
		shape := slices.Concat(slices.Repeat([]int{1}, len(x.Shape)-len(v.Shape)), v.Shape)
		if x.Op != graph.Transpose {
			return r.attach(n.Op, x, v, shape)
		}
		order := x.Attr.([]int)
		if !r.private(x.In[0]) || graph.Size(shape) != slices.Max(shape) { // a vector's elements keep their order
			continue
		}
		if layer := r.attach(n.Op, x.In[0], v, permuted(shape, graph.InversePermutation(order))); layer != nil {
			return r.transpose(layer, order)
		}
	}
	return nil
}

// attach returns "layer op v" in one node, or nil. It takes v to have a shape of the layer's rank.
func (r *rewriter) attach(op graph.Op, layer, v *graph.Node, shape []int) *graph.Node {
	first, end := len(shape)-1, len(shape) // the axes of the layer's channels
	switch layer.Op {
	case graph.Linear:
	case graph.Conv, graph.ConvTranspose:
		first, end = 1, 2
	case graph.LayerNorm:
		first = layer.Attr.(graph.Norm).Axis
	default:
		return nil
	}
	channels, size := layer.Shape[first:end], graph.Size(shape)
	if size == 0 || size != graph.Size(channels) || !slices.Equal(shape[first:end], channels) {
		return nil
	}
	v = r.reshape(v, channels...)
	x, weight, bias := layer.In[0], layer.In[1], layer.Operand(2)
	switch {
	case op == graph.Add && bias == nil:
		return r.Add(layer.Op, layer.Attr, x, weight, v)
	case op == graph.Add:
		return r.Add(layer.Op, layer.Attr, x, weight, r.Add(op, nil, bias, v))
	case layer.Op == graph.LayerNorm && bias == nil && allOnes(weight):
		return r.Add(layer.Op, layer.Attr, x, v)
	}
	return nil
}

// allOnes reports whether n repeats the constant 1.
func allOnes(n *graph.Node) bool { return n.Op == graph.Expand && equals(n.In[0], 1) }
