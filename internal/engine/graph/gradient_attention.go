package graph

import "math"

// attentionGradient computes the scores again, so the forward pass need not keep them.
func attentionGradient(b *Backward, n, grad *Node) {
	b.through(grad, func() *Node { return b.spellAttention(n) })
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
