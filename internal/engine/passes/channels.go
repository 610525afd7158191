package passes

// NNCF gives the input of a depthwise convolution a scale for each channel. These rules leave every Quantize and
// Dequantize of an activation one scale, for which there are kernels.

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// scaleInFloat applies the scales of a Dequantize's channels in float32, and their zero points too if those differ.
func scaleInFloat(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Dequantize || n.In[0].DType != tensor.U8 || n.Shared || n.ScaleAxis() < 0 {
		return nil
	}
	one := r.number(tensor.F32, 1)
	zeros, _ := n.In[2].Const()
	if distinct := slices.Compact(slices.Clone(zeros.Bytes())); len(distinct) == 1 {
		x := r.Add(graph.Dequantize, nil, n.In[0], one, r.Const(tensor.Scalar(distinct[0])))
		return r.Add(graph.Mul, nil, x, n.In[1])
	}
	x := r.Add(graph.Dequantize, nil, n.In[0], one, r.Const(tensor.Scalar[uint8](0)))
	return r.Add(graph.Mul, nil, r.Add(graph.Sub, nil, x, r.Add(graph.Cast, tensor.F32, n.In[2])), n.In[1])
}

// scaleDepthwise moves the scales of a depthwise convolution's input to its weights, so that it reads bytes.
func scaleDepthwise(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Conv || !hasIntegerWeight(n) || n.In[0].Op != graph.Mul {
		return nil
	}
	x, factors, weight, channels := n.In[0].In[0], n.In[0].In[1], n.In[1], n.Shape[1]
	if _, ok := dequantization(x); !ok || !slices.Equal(x.Shape, n.In[0].Shape) || factors.Op != graph.Constant {
		return nil
	}
	if n.Attr.(graph.Window).Groups != channels || x.Shape[1] != channels || !scales(factors, n) {
		return nil
	}
	own, zeros := floatsOf(weight.In[1]), weight.In[2].Attr.(tensor.Tensor).Bytes()
	products := floatsOf(factors)
	for c := range products {
		products[c] *= own[c%len(own)]
	}
	shape := append([]int{channels}, slices.Repeat([]int{1}, len(weight.Shape)-1)...)
	zero, _ := tensor.FromBytes(weight.In[2].DType, shape, slices.Repeat(zeros, channels/len(zeros)))
	n.In[0] = x
	n.In[1] = r.Add(graph.Dequantize, nil, weight.In[0], r.Const(tensor.Of(products, shape...)), r.Const(zero))
	return r.Append(*n)
}
