package lower

import (
	"math"
	"slices"

	"github.com/gomlx/compute"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// vectors returns a node's value as a matrix, with a row for each run along its last axis.
func (l *lowering) vectors(n *graph.Node) *value { return l.valueOf(n).matrix(n.Shape[len(n.Shape)-1]) }

func (l *lowering) linear(n *graph.Node) *value {
	return l.addBias(n, l.vectors(n.In[0]).dot(1, l.weight(n.In[1]), 1))
}

// addBias adds any bias of a Conv or a Linear to its result, whose second axis has the channels.
func (l *lowering) addBias(n *graph.Node, y *value) *value {
	if n.Operand(2) == nil {
		return y
	}
	return y.add(l.weight(n.In[2]).broadcastLike(y, 1))
}

func (l *lowering) linearInputGrad(n *graph.Node) *value {
	return l.vectors(n.In[0]).dot(1, l.weight(n.Of.In[1]), 0)
}

func (l *lowering) linearWeightGrad(n *graph.Node) *value {
	l.addGradient(trainedBy(n).Weight, l.vectors(n.In[0]).dot(0, l.vectors(n.In[1]), 0))
	return l.biasGrad(n)
}

func (l *lowering) biasGrad(n *graph.Node) *value {
	grad := l.valueOf(n.In[0])
	l.addGradient(trainedBy(n).Bias, grad.sum(grad.otherAxes(1+n.Of.ChannelAxis())...))
	return nil
}

// stack returns an operand's matrices, of a given size, broadcast over n's rows and some axes, which it then joins.
func (l *lowering) stack(operand, n *graph.Node, axes []int, height, width int) *value {
	x := l.valueOf(operand)
	own := x.dims()[:max(x.shape.Rank()-2, 1)]
	x = x.reshape(append(own, height, width)...)
	x = x.stretch(slices.Concat([]int{l.rowsOf(n)}, axes, []int{height, width}))
	return x.reshape(l.rowsOf(n)*graph.Size(axes), height, width)
}

// matMul takes a vector on the left as a row, and on the right as a column.
func (l *lowering) matMul(n *graph.Node) *value {
	x, y := n.In[0], n.In[1]
	height, depth, width, axes := 1, x.Shape[len(x.Shape)-1], 1, n.Shape
	if len(y.Shape) > 1 {
		width, axes = axes[len(axes)-1], axes[:len(axes)-1]
	}
	if len(x.Shape) > 1 {
		height, axes = axes[len(axes)-1], axes[:len(axes)-1]
	}
	return l.stack(x, n, axes, height, depth).dotEach(2, l.stack(y, n, axes, depth, width), 1)
}

// heads returns the matrices of an Attention's operand, or of its gradient.
func (l *lowering) heads(operand, attention *graph.Node) *value {
	last := len(attention.Shape) - 2
	return l.stack(operand, attention, attention.Shape[:last], operand.Shape[last], operand.Shape[last+1])
}

// attentionWeights returns the softmax of an Attention's scores.
func (l *lowering) attentionWeights(n *graph.Node) *value {
	scores := l.heads(n.In[0], n).dotEach(2, l.heads(n.In[1], n), 2).times(n.Attr.(float64))
	if mask := n.Operand(3); mask != nil {
		dims := slices.Concat([]int{l.rowsOf(n)}, n.Shape[:len(n.Shape)-2], scores.dims()[1:])
		scores = scores.add(l.valueOf(mask).stretch(dims).reshape(scores.dims()...))
	}
	blind := scores.reduceMax(2).binary(compute.Function.Equal, l.scalar(math.Inf(-1))) // such a query gives zeros
	sees := repeatAlong(blind.unary(compute.Function.LogicalNot), scores, 2)
	return logSoftmax(scores, 2).exp().masked(sees)
}

func (l *lowering) attention(n *graph.Node) *value {
	return l.attentionWeights(n).dotEach(2, l.heads(n.In[2], n), 1)
}

// attentionGrad leaves it to XLA to share what the gradients of q, k and v have in common.
func (l *lowering) attentionGrad(n *graph.Node) *value {
	q, k, v := n.In[1], n.In[2], n.In[3]
	weights, grad := l.attentionWeights(n.Of), l.heads(n.In[0], n.Of)
	if n.Attr == 2 {
		return weights.dotEach(1, grad, 1)
	}
	grad = grad.dotEach(2, l.heads(v, n.Of), 2)
	grad = weights.mul(grad.sub(repeatAlong(grad.mul(weights).sum(2), weights, 2))).times(n.Of.Attr.(float64))
	if n.Attr == 1 {
		return grad.dotEach(1, l.heads(q, n.Of), 1)
	}
	return grad.dotEach(2, l.heads(k, n.Of), 1)
}
