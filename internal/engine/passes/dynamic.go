package passes

// In ONNX Runtime's dynamic form a product reads bytes whose scale and zero point are computed from the inputs, and
// gives int32s, which are cast and scaled afterwards. These rules let an integer layer do that product.

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// productInFloat takes the casts out of a product of quantized values that passes through int32 on its way to float32.
func productInFloat(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Cast || n.DType != tensor.F32 || n.In[0].DType != tensor.I32 {
		return nil
	}
	wasWhole := func(x *graph.Node) bool { return x.Op == graph.Cast && isWhole(x.In[0]) }
	switch sums := n.In[0]; {
	case sums.Op == graph.MatMul && wasWhole(sums.In[0]) && wasWhole(sums.In[1]):
		return r.Add(graph.MatMul, nil, sums.In[0].In[0], sums.In[1].In[0])
	case sums.Op == graph.Cast:
		conv := sums.In[0]
		if conv.Op == graph.Conv && len(conv.In) == 2 && isWhole(conv.In[0]) && isWhole(conv.In[1]) {
			return conv
		}
	}
	return nil
}

// isWhole reports whether x is a Dequantize of bytes that only takes away their zero point.
func isWhole(x *graph.Node) bool {
	if x.Op != graph.Dequantize || x.In[0].DType.Size() != 1 || !allConstant(x.In[1]) {
		return false
	}
	return !slices.ContainsFunc(floatsOf(x.In[1]), func(scale float32) bool { return scale != 1 })
}

// roundInFloat applies a Quantize's scale and zero point in float32, if they are computed or differ by channel. It
// leaves the Quantize one constant of each, for which there are kernels.
func roundInFloat(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Quantize || n.DType != tensor.U8 || n.Shared || graph.Size(n.Shape) <= 1 {
		return nil
	}
	if _, ok := n.Quantization(); ok {
		return nil
	}
	// Near 1.5 × 2²³, float32 has only whole numbers. So to add that and take it away again rounds to even.
	large := r.number(tensor.F32, 0x1.8p23)
	steps := r.Add(graph.Add, nil, r.Add(graph.Div, nil, n.In[0], n.In[1]), large)
	steps = r.Add(graph.Sub, nil, steps, r.Add(graph.Sub, nil, large, r.Add(graph.Cast, tensor.F32, n.In[2])))
	return r.Add(graph.Quantize, nil, steps, r.number(tensor.F32, 1), r.Const(tensor.Scalar[uint8](0)))
}

// splitZeroPoint gives a layer an input with a constant zero point, where its own is computed. A layer is linear in its
// input, so f(x − zero) is f(x − 128) − f(zero − 128). For a Linear, the second takes just one token.
func splitZeroPoint(r *rewriter, n *graph.Node) *graph.Node {
	if !hasIntegerWeight(n) {
		return nil
	}
	x := n.In[0]
	if x.Op != graph.Dequantize || x.In[0].DType != tensor.U8 || x.ScaleAxis() >= 0 || allConstant(x.In[1:]...) {
		return nil
	}
	one, middle := r.number(tensor.F32, 1), r.Const(tensor.Scalar[uint8](128))
	layer := func(bytes *graph.Node) *graph.Node {
		return r.Add(n.Op, n.Attr, r.Add(graph.Dequantize, nil, bytes, one, middle), n.In[1])
	}
	shape := x.Shape
	if n.Op == graph.Linear {
		shape = []int{1, shape[len(shape)-1]}
	}
	offset := layer(r.Add(graph.Expand, nil, r.reshape(x.In[2]), r.Ints(shape...)))
	if n.Op == graph.Linear {
		offset = r.reshape(offset, offset.Shape[1])
	}
	y := r.Add(graph.Sub, nil, layer(x.In[0]), offset)
	if !equals(x.In[1], 1) {
		y = r.Add(graph.Mul, nil, y, r.reshape(x.In[1]))
	}
	if bias := n.Operand(2); bias != nil {
		perChannel := slices.Concat(bias.Shape, slices.Repeat([]int{1}, len(n.Shape)-1-n.ChannelAxis()))
		y = r.Add(graph.Add, nil, y, r.reshape(bias, perChannel...))
	}
	return y
}
