package qdq

import (
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Build returns a new network, in which all the layers are quantized but for some.
// Its weights of 8 bits are constants, and what stays in float is parameters.
func (q *Quantizer) Build(float []int) (*nn.Net, error) {
	weights := maps.Clone(q.weights)
	g, err := q.rewrite(q.place(func(layer int) bool { return !slices.Contains(float, layer) }), weights)
	if err != nil {
		return nil, err
	}
	net, _, err := newNet(g, weights)
	return net, err
}

// Only returns a network in which one layer is quantized, and nothing else. It shares the Quantizer's float weights.
func (q *Quantizer) Only(layer int) (*nn.Net, error) {
	g, err := q.rewrite(q.place(func(i int) bool { return i == layer }), nil)
	if err != nil {
		return nil, err
	}
	return link.View(q.net, g).(*nn.Net), nil
}

// rewrite applies a placement. The corrected biases replace those in weights, or are constants if that is nil.
func (q *Quantizer) rewrite(p placement, weights map[string]tensor.Tensor) (*graph.Graph, error) {
	rounded := map[*graph.Node]*graph.Node{} // each value, once it has been quantized and dequantized
	return q.graph.Rewrite(func(b *graph.Builder, n, original *graph.Node) *graph.Node {
		for i, x := range original.In {
			if !p.reads8(original, i) {
				continue
			}
			if rounded[x] == nil {
				rounded[x] = roundTrip(b, n.In[i], q.stats[p.ranges[x]].histogram.quantization())
			}
			n.In[i] = rounded[x]
		}

		switch {
		case !p.integer[original]:
		case isProduct(n):
			values, scales, bias := q.roundProduct(original)
			n.In[1] = dequantized(b, values, scales, n.In[1].Shape)
			if weights == nil {
				n.In[2] = b.Const(tensor.Of(bias))
			} else {
				weights[n.In[2].Param().Name] = tensor.Of(bias)
			}
		default:
			i := weightOperand(n)
			values, scales := roundRows(q.values(original.In[i]), n.In[i].Shape[0])
			n.In[i] = dequantized(b, values, scales, n.In[i].Shape)
		}
		return nil
	})
}

// roundTrip adds the nodes that take x to 8 bits and back.
func roundTrip(b *graph.Builder, x *graph.Node, to graph.Quantization) *graph.Node {
	scale, zero := b.Const(tensor.Scalar(to.Scale)), b.Const(tensor.Scalar(to.Zero))
	return b.Add(graph.Dequantize, nil, b.Add(graph.Quantize, nil, x, scale, zero), scale, zero)
}

// dequantized adds a weight of 8 bits, with a scale for each place along its first axis.
func dequantized(b *graph.Builder, values []int8, scales []float32, shape []int) *graph.Node {
	along := slices.Repeat([]int{1}, len(shape))
	along[0] = len(scales)
	return b.Add(graph.Dequantize, nil,
		b.Const(tensor.Of(values, shape...)),
		b.Const(tensor.Of(scales, along...)),
		b.Const(tensor.Of(make([]int8, len(scales)), along...)),
	)
}
