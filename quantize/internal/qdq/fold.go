package qdq

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/tensor"
)

// minTable is the fewest elements of an embedding table that is worth storing in 8 bits.
const minTable = 1 << 12

// A folder gives each layer one form, and takes into it what follows it and is linear in each channel.
type folder struct {
	*Quantizer
	*graph.Builder
	static  statics
	isLayer map[*graph.Node]bool
}

// fold sets the float graph and its layers.
func (q *Quantizer) fold(g *graph.Graph) error {
	g, err := g.Rewrite(func(_ *graph.Builder, n, _ *graph.Node) *graph.Node {
		if n.Op == graph.Dropout {
			return n.In[0]
		}
		return nil
	})
	if err != nil {
		return err
	}

	f := folder{Quantizer: q, static: newStatics(q.weights), isLayer: map[*graph.Node]bool{}}
	users := readers(g)
	q.graph, err = g.Rewrite(func(b *graph.Builder, n, original *graph.Node) *graph.Node {
		f.Builder = b
		if n.DType != tensor.F32 || f.static.is(n) {
			return nil
		}
		for i, in := range n.In {
			if f.isLayer[in] && isProduct(in) && len(users[original.In[i]]) == 1 && f.absorb(in, n, i) {
				return in
			}
		}
		layer := f.layer(n)
		f.isLayer[layer] = layer != nil
		return layer
	})
	if err != nil {
		return err
	}
	for _, n := range q.graph.Nodes {
		if f.isLayer[n] {
			q.layers = append(q.layers, n)
		}
	}
	q.users = readers(q.graph)
	return nil
}

// layer adds n with parameters of its own, if it can be quantized. Otherwise it returns nil.
func (f *folder) layer(n *graph.Node) *graph.Node {
	switch {
	case n.Op == graph.Gather && n.Attr == 0 && len(n.In[0].Shape) == 2 && graph.Size(n.In[0].Shape) >= minTable:
		return f.withWeight(n)
	case n.Op == graph.ConvTranspose:
		return f.withWeight(n)
	case isDepthwise(n) && f.normed: // it lies between the residual stream and a norm, which are both in float
		return nil
	case n.Op == graph.MatMul && len(n.In[1].Shape) == 2 && f.static.is(n.In[1]):
		weight := f.Add(graph.Transpose, []int{1, 0}, n.In[1])
		linear := *n
		linear.Op, linear.In = graph.Linear, []*graph.Node{n.In[0], weight}
		return f.product(&linear)
	case isProduct(n):
		return f.product(n)
	}
	return nil
}

// withWeight adds n, with a parameter of its own for its weight, unless that depends on the inputs.
func (f *folder) withWeight(n *graph.Node) *graph.Node {
	operand := weightOperand(n)
	weight := f.static.floats(n.In[operand])
	if len(weight) == 0 || !scores.Finite(weight) {
		return nil
	}
	n.In[operand] = f.Param(addParam(f.weights, n.Name+":weight", weight, n.In[operand].Shape...))
	return f.Append(*n)
}

// product adds a Conv or a Linear, which always has a bias.
func (f *folder) product(n *graph.Node) *graph.Node {
	bias := make([]float32, max(n.In[1].Shape[0], 0))
	if len(n.In) > 2 {
		bias = f.static.floats(n.In[2])
	}
	if len(bias) == 0 || !f.static.is(n.In[1]) {
		return nil
	}
	own := *n
	own.In = []*graph.Node{n.In[0], n.In[1], f.Param(addParam(f.weights, n.Name+":bias", bias, len(bias)))}
	return f.withWeight(&own)
}

// absorb takes n into the layer that is one of its operands, and reports whether it could.
func (f *folder) absorb(layer, n *graph.Node, operand int) bool {
	scale, shift := f.affine(layer, n, operand)
	if scale == nil || !scores.Finite(scale) || !scores.Finite(shift) {
		return false
	}
	f.scaleOutputs(layer, scale)
	bias := f.values(layer.In[2])
	for c := range bias {
		bias[c] += shift[c]
	}
	return true
}

// affine returns what n multiplies each of a layer's channels by, and then adds. It returns nils if n does otherwise.
func (f *folder) affine(layer, n *graph.Node, operand int) (scale, shift []float32) {
	channels := layer.In[1].Shape[0]
	scale, shift = slices.Repeat([]float32{1}, channels), make([]float32, channels)
	switch {
	case n.Op == graph.Add:
		shift = f.perChannel(n.In[1-operand], layer)
	case n.Op == graph.Mul:
		scale = f.perChannel(n.In[1-operand], layer)
	case n.Op == graph.BatchNorm && operand == 0 && layer.ChannelAxis() == 1:
		gain, offset := f.static.floats(n.In[1]), f.static.floats(n.In[2])
		mean, variance := f.static.floats(n.In[3]), f.static.floats(n.In[4])
		if gain == nil || offset == nil || mean == nil || variance == nil {
			return nil, nil
		}
		for c := range scale {
			scale[c] = gain[c] / float32(math.Sqrt(float64(variance[c])+n.Attr.(graph.Norm).Eps))
			shift[c] = offset[c] - mean[c]*scale[c]
		}
	default:
		return nil, nil
	}
	if shift == nil {
		return nil, nil
	}
	return scale, shift
}

// perChannel returns a weight's value at each of a layer's channels, or nil if it varies along another axis.
func (f *folder) perChannel(v, layer *graph.Node) []float32 {
	channels := layer.In[1].Shape[0]
	switch {
	case len(v.Shape) > len(layer.Shape) || !f.static.is(v):
		return nil
	case graph.Size(v.Shape) == 1:
		return slices.Repeat(f.static.floats(v), channels)
	case liesAlong(v, layer, layer.ChannelAxis()):
		return f.static.floats(v)
	}
	return nil
}

// liesAlong reports whether v, as it broadcasts to x, is a vector along one of x's axes.
func liesAlong(v, x *graph.Node, axis int) bool {
	at := axis - (len(x.Shape) - len(v.Shape))
	return at >= 0 && graph.Known(v.Shape) && v.Shape[at] == x.Shape[axis] && graph.Size(v.Shape) == x.Shape[axis]
}

// scaleOutputs multiplies each of a product's output channels by a factor.
func (q *Quantizer) scaleOutputs(layer *graph.Node, factors []float32) {
	weight, bias := q.values(layer.In[1]), q.values(layer.In[2])
	size := len(weight) / len(bias)
	for o, factor := range factors {
		bias[o] *= factor
		for i := o * size; i < (o+1)*size; i++ {
			weight[i] *= factor
		}
	}
}
