package passes

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// makeIntegerLayers makes an integer layer of each Conv and Linear that reads dequantized bytes and weights, and
// merges into it any Quantize that alone reads it, even through a factor for each channel. It runs after [fuse].
// The other layers stay in float.
func makeIntegerLayers(g *graph.Graph) {
	users := g.Users()
	private := func(n *graph.Node) bool { return len(users[n]) == 1 && !g.IsOutput(n) }
	for _, n := range g.Nodes {
		if n.Op == graph.Conv || n.Op == graph.Linear {
			makeIntegerLayer(n)
		}
		q, ok := n.Quantization()
		if n.Op != graph.Quantize || !ok || !private(n.In[0]) {
			continue
		}
		host, factors := withoutFactors(n.In[0], q)
		if host.Integer != nil && private(host) {
			*n = *host
			n.DType, n.Integer.Output, n.Integer.Factors = tensor.U8, q, factors
		}
	}
	g.Prune()
}

// withoutFactors returns an integer layer and its factors, if n multiplies its channels by constants that can join a
// Quantize. Else it returns n.
func withoutFactors(n *graph.Node, q graph.Quantization) (*graph.Node, []float32) {
	if n.Op != graph.Mul {
		return n, nil
	}
	unfit := func(factor float32) bool { return !(factor > 0 && factor/q.Scale <= math.MaxFloat32) }
	for i, layer := range n.In {
		other := n.In[1-i]
		if layer.Integer == nil || other.Op != graph.Constant || !slices.Equal(layer.Shape, n.Shape) {
			continue
		}
		if scales(other, layer) && !slices.ContainsFunc(floatsOf(other), unfit) {
			return layer, floatsOf(other)
		}
	}
	return n, nil
}

// makeIntegerLayer changes a Conv or a Linear in place, if it can.
func makeIntegerLayer(n *graph.Node) {
	input, ok := dequantization(n.In[0])
	if !ok || !hasIntegerWeight(n) {
		return
	}
	weight := n.In[1]
	scales, zeros := floatsOf(weight.In[1]), floatsOf(weight.In[2])
	channels := weight.Shape[0]
	layer := &graph.Integer{InputZero: input.Zero}
	layer.Scales, layer.WeightZeros = make([]float32, channels), make([]int32, channels)
	for c := range channels {
		layer.Scales[c] = input.Scale * scales[c%len(scales)]
		layer.WeightZeros[c] = int32(zeros[c%len(zeros)])
		if weight.In[0].DType == tensor.U8 {
			layer.WeightZeros[c] -= 128
		}
	}
	if !slices.ContainsFunc(layer.WeightZeros, func(zero int32) bool { return zero != 0 }) {
		layer.WeightZeros = nil
	}
	if addend := n.Fused.Addend; addend != nil && !addend.Shared {
		if q, ok := dequantization(addend); ok {
			n.Fused.Addend, layer.Addend = addend.In[0], q
		}
	}
	n.In = slices.Concat([]*graph.Node{n.In[0].In[0], weight.In[0]}, n.In[2:])
	n.Integer = layer
}

// hasIntegerWeight reports whether n is a layer whose weight is a Dequantize of constant bytes, with a constant scale
// for the whole or for each output channel.
func hasIntegerWeight(n *graph.Node) bool {
	if n.Op != graph.Conv && n.Op != graph.Linear || !n.IsLayer() {
		return false
	}
	weight := n.In[1]
	if weight.Op != graph.Dequantize || weight.ScaleAxis() > 0 || graph.Size(weight.Shape[1:]) > graph.MaxIntegerDepth {
		return false
	}
	stored := weight.In[0]
	if n.Op == graph.Linear && stored.Op == graph.Transpose {
		stored = stored.In[0]
	}
	return stored.DType.Size() == 1 && allConstant(stored, weight.In[1], weight.In[2])
}

// dequantization returns the scale and the zero point of n, if it is a Dequantize that kernels can take in.
func dequantization(n *graph.Node) (graph.Quantization, bool) {
	q, ok := n.Quantization()
	return q, ok && n.Op == graph.Dequantize
}

func allConstant(nodes ...*graph.Node) bool {
	return !slices.ContainsFunc(nodes, func(n *graph.Node) bool { return n.Op != graph.Constant })
}

// floatsOf returns the elements of a Constant as float32s.
func floatsOf(n *graph.Node) []float32 {
	t, _ := n.Const()
	cast := graph.Node{Op: graph.Cast, Attr: tensor.F32, DType: tensor.F32, Shape: n.Shape}
	t, _ = cast.Eval([]tensor.Tensor{t})
	values, _ := tensor.Values[float32](t)
	return values
}
