package graph

import (
	"math"

	"github.com/gaggle-ml/gaggle/tensor"
)

// attentionGradient computes the scores again, so the forward pass need not keep them.
func attentionGradient(b *Backward, n, grad *Node) {
	if n.Shared || n.DType != tensor.F32 || Size(n.In[1].Shape) == 0 || b.needs(n.Operand(3)) {
		b.through(grad, func() *Node { return b.spellAttention(n) })
		return
	}
	in := append([]*Node{grad}, n.In...)
	var grads [3]*Node
	for i, x := range n.In[:3] {
		step := Node{Op: AttentionGrad, Attr: i, Name: n.Name, In: in, DType: x.DType, Shape: x.Shape, Of: n}
		grads[i] = b.Append(step)
	}
	for i, x := range n.In[:3] {
		b.pass(x, func() *Node { return grads[i] })
	}
}

func (b *Backward) spellAttention(n *Node) *Node {
	q, k, v, mask := n.In[0], n.In[1], n.In[2], n.Operand(3)
	keys := len(n.Shape) - 1
	scores := b.matMul(b.mul(q, b.number(n, n.Attr.(float64))), b.swapLast(k))
	if mask == nil {
		return b.matMul(b.Add(Softmax, keys, scores), v)
	}
	// A query with no key left would give NaNs, so its mask is dropped, and its result is made zero instead.
	zero := b.number(n, 0)
	scores = b.plus(scores, mask)
	alive := b.Add(Less, nil, b.number(n, math.Inf(-1)), b.Add(ReduceMax, true, scores, b.Ints(keys)))
	weights := b.Add(Softmax, keys, b.Add(Where, nil, alive, scores, zero))
	return b.mul(b.matMul(weights, v), b.cast(alive, n.DType))
}
