package lower

import (
	"fmt"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// A lowering turns a graph's nodes into values, whose first axis is the rows of the largest batch.
type lowering struct {
	*builder
	weights arrays
	input   *array
	maxRows int
	values  map[*graph.Node]*value // of the nodes lowered so far

	// Only a program for training has these.
	plan  *training
	norms map[*graph.Node]*norm
	grads map[*graph.Param]*value
}

// lowerAll records the operations of each node, in order.
func (l *lowering) lowerAll(nodes []*graph.Node) {
	l.values = map[*graph.Node]*value{}
	l.norms = map[*graph.Node]*norm{}
	l.grads = map[*graph.Param]*value{}
	for _, n := range nodes {
		var in []*value
		for _, from := range n.In {
			in = append(in, l.values[from])
		}
		l.values[n] = l.lower(n, in)
	}
}

// lower records one node, given the values of its inputs. It returns nil for a node that only adds to a gradient.
func (l *lowering) lower(n *graph.Node, in []*value) *value {
	switch n.Op {
	case graph.Input:
		return l.read(l.input)
	case graph.Reshape:
		return in[0].reshape(l.dimsOf(n)...)
	case graph.Concat:
		return l.concat(in)
	case graph.Slice:
		starts := make([]int, 1+len(n.Shape))
		starts[1] = n.Span // the first channel
		return in[0].slice(starts, l.dimsOf(n))
	case graph.Conv:
		return applyFused(n, l.conv(n, in[0]), in)
	case graph.ConvInputGrad:
		return applyFused(n, l.convInputGrad(n.Of, in[0]), in)
	case graph.ConvWeightGrad:
		l.addGradient(n.Weight, l.convWeightGrad(n.Of, in[0], in[1]))
	case graph.Linear:
		return l.addBias(n, in[0].dot(1, l.weight(n.Weight), 1))
	case graph.LinearInputGrad:
		return in[0].dot(1, l.weight(n.Of.Weight), 0)
	case graph.LinearWeightGrad:
		l.addGradient(n.Weight, in[0].dot(0, in[1], 0))
	case graph.BiasGrad:
		l.addGradient(n.Bias, channelSums(in[0]))
	case graph.BatchNorm:
		return applyFused(n, l.batchNorm(n, in[0]), in)
	case graph.BatchNormAgain: // the backend would merge it with the first anyway
		return l.values[n.Of]
	case graph.BatchNormSums:
		return l.batchNormSums(n, in[0], in[1])
	case graph.BatchNormInputGrad:
		return l.batchNormInputGrad(n.Of, in[0], in[1])
	case graph.LayerNorm:
		return l.layerNorm(n, in[0])
	case graph.LayerNormInputGrad:
		return l.layerNormInputGrad(n.Of, in[0], in[1])
	case graph.LayerNormWeightGrad:
		l.layerNormWeightGrad(n, in[0], in[1])
	case graph.MaxPool:
		return l.maxPool(n.Window, in[0])
	case graph.MaxPoolGrad:
		return l.maxPoolGrad(n.Window, in[0], l.values[n.Of.In[0]])
	case graph.AvgPool:
		return l.avgPool(n, in[0])
	case graph.AvgPoolGrad:
		return l.avgPoolGrad(n, in[0])
	case graph.Broadcast:
		return l.broadcastPixel(n, in[0])
	case graph.BroadcastGrad:
		return l.sumPixels(n, in[0])
	case graph.ReLU:
		return in[0].atLeast(0)
	case graph.ReLUGrad:
		return reluGrad(in[0], in[1])
	case graph.GELU, graph.SiLU, graph.Sigmoid, graph.Tanh:
		return activations[n.Op].value(in[0])
	case graph.ActivationGrad:
		return in[0].mul(activations[n.Of.Op].derivative(in[1]))
	case graph.Add:
		return in[0].add(in[1])
	case graph.Mul:
		return in[0].mul(in[1])
	case graph.Dropout:
		return l.dropout(n, in[0])
	case graph.Softmax:
		return logSoftmax(in[0]).exp()
	case graph.LogSoftmax:
		return logSoftmax(in[0])
	case graph.SoftmaxGrad:
		return softmaxGrad(n.Of.Op, in[0], in[1])
	case graph.CrossEntropy, graph.NLL, graph.MSE:
		return l.loss(n, in[0])
	default:
		panic(buildError{fmt.Errorf("%s: operation %d cannot run here", n.Name, n.Op)})
	}
	return nil
}

func (l *lowering) dimsOf(n *graph.Node) []int { return batchOf(l.maxRows, n) }

// batchOf returns the shape of a batch of a node's rows.
func batchOf(rows int, n *graph.Node) []int { return append([]int{rows}, n.Shape...) }

func (l *lowering) weight(p *graph.Param) *value { return l.read(l.weights[p]) }

// addGradient adds to a parameter's gradient, since a layer may be used more than once.
// It does nothing for a nil parameter, which is frozen or absent.
func (l *lowering) addGradient(p *graph.Param, grad *value) {
	if p == nil {
		return
	}
	grad = grad.reshape(p.Shape...)
	if l.grads[p] != nil {
		grad = l.grads[p].add(grad)
	}
	l.grads[p] = grad
	l.write(l.plan.grads[p], grad)
}

// zeroPadding returns x with zeros in the rows that only pad the batch.
func (l *lowering) zeroPadding(x *value) *value {
	isReal := l.iota(dtypes.Float32, l.maxRows).binary(compute.Function.LessThan, l.read(l.plan.rows))
	return x.masked(isReal.broadcastLike(x, 0))
}

// applyFused applies to a node's own result, y, the sum and the ReLU that the graph may have fused into it.
func applyFused(n *graph.Node, y *value, in []*value) *value {
	if n.Adds {
		y = y.add(in[len(in)-1])
	}
	if n.ReLU {
		y = y.atLeast(0)
	}
	return y
}

func (l *lowering) addBias(n *graph.Node, y *value) *value {
	if n.Bias == nil {
		return y
	}
	return y.add(l.weight(n.Bias).broadcastLike(y, 1))
}

// channelSums adds along every axis but the channels.
func channelSums(x *value) *value { return x.sum(x.otherAxes(1)...) }

// concat joins values along the channels.
func (l *lowering) concat(in []*value) *value {
	var ops []compute.Value
	for _, v := range in {
		ops = append(ops, v.operand())
	}
	return l.value(l.current().Concatenate(1, ops...))
}
