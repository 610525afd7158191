package passes

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// neutral has the second operand with which an operation changes nothing.
var neutral = map[graph.Op]float64{graph.Add: 0, graph.Sub: 0, graph.Mul: 1, graph.Div: 1, graph.Pow: 1}

// dropDropout is for inference, where a Dropout changes nothing.
func dropDropout(_ *rewriter, n *graph.Node) *graph.Node {
	if n.Op == graph.Dropout {
		return n.In[0]
	}
	return nil
}

// dropNeutral drops arithmetic that changes nothing.
func dropNeutral(_ *rewriter, n *graph.Node) *graph.Node {
	nothing, ok := neutral[n.Op]
	if !ok {
		return nil
	}
	x, c := withScalar(n, n.Op)
	if c != nothing {
		return nil
	}
	return x
}

// squareAsProduct turns a power of 2 into a product.
func squareAsProduct(r *rewriter, n *graph.Node) *graph.Node {
	x, c := withScalar(n, graph.Pow)
	if c != 2 {
		return nil
	}
	return r.Add(graph.Mul, nil, x, x)
}

// clamp turns a Max or Min with a constant, and a chain of those, into one Clip or ReLU.
func clamp(r *rewriter, n *graph.Node) *graph.Node {
	x, bounds := boundsOf(n)
	if x == nil {
		return nil
	}
	if source, inner := boundsOf(x); source != nil {
		within := func(v float64) float64 { return min(max(v, bounds.Min), bounds.Max) }
		x, bounds = source, graph.Bounds{Min: within(inner.Min), Max: within(inner.Max)}
	}
	if bounds.Min == 0 && math.IsInf(bounds.Max, 1) {
		return r.Add(graph.ReLU, nil, x)
	}
	return r.Add(graph.Clip, bounds, x)
}

// boundsOf returns the floats that n keeps within bounds, or nil if it does something else.
func boundsOf(n *graph.Node) (*graph.Node, graph.Bounds) {
	var x *graph.Node
	bounds := graph.Bounds{Min: math.Inf(-1), Max: math.Inf(1)}
	switch n.Op {
	case graph.Max:
		x, bounds.Min = withScalar(n, n.Op)
	case graph.Min:
		x, bounds.Max = withScalar(n, n.Op)
	case graph.ReLU:
		x, bounds.Min = n.In[0], 0
	case graph.Clip:
		x, bounds = n.In[0], n.Attr.(graph.Bounds)
	}
	if !isFloat(n) || !(bounds.Min <= bounds.Max) {
		return nil, bounds
	}
	return x, bounds
}
