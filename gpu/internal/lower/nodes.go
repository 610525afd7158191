package lower

import (
	"fmt"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A lowering turns a graph's nodes into values, whose first axis is the rows of the largest batch.
type lowering struct {
	*builder
	weights arrays
	input   *array
	maxRows int
	values  map[*graph.Node]*value

	// Only a program for training has these.
	plan  *training
	norms map[*graph.Node]*norm
	grads map[*graph.Param]*value
}

func (l *lowering) lowerAll(nodes []*graph.Node) {
	l.values, l.norms, l.grads = map[*graph.Node]*value{}, map[*graph.Node]*norm{}, map[*graph.Param]*value{}
	for _, n := range nodes {
		var in []*value
		for _, from := range n.In {
			in = append(in, l.values[from])
		}
		l.values[n] = l.lower(n, in)
	}
}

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
		starts[1] = n.Span
		return in[0].slice(starts, l.dimsOf(n))
	case graph.Conv:
		return fused(n, l.conv(n, in[0]), in)
	case graph.ConvInputGrad:
		return fused(n, l.convInputGrad(n.Of, in[0]), in)
	case graph.ConvWeightGrad:
		l.addGradient(n.Weight, l.convWeightGrad(n.Of, in[0], in[1]))
	case graph.Linear:
		return l.biased(n, in[0].dot(1, l.weight(n.Weight), 1))
	case graph.LinearInputGrad:
		return in[0].dot(1, l.weight(n.Of.Weight), 0)
	case graph.LinearWeightGrad:
		l.addGradient(n.Weight, in[0].dot(0, in[1], 0))
	case graph.BiasGrad:
		l.addGradient(n.Bias, channelSums(in[0]))
	case graph.BatchNorm:
		return fused(n, l.batchNorm(n, in[0]), in)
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
		return l.fromPixel(n, in[0])
	case graph.BroadcastGrad:
		return l.toPixel(n, in[0])
	case graph.ReLU:
		return in[0].atLeast(0)
	case graph.ReLUGrad:
		return reluGrad(in[0], in[1])
	case graph.GELU, graph.SiLU, graph.Sigmoid, graph.Tanh:
		return activations[n.Op].value(in[0])
	case graph.ActivationGrad:
		return in[0].mul(activations[n.Of.Op].slope(in[1]))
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
		panic(failure{fmt.Errorf("%s: operation %d cannot run here", n.Name, n.Op)})
	}
	return nil
}

func (l *lowering) dimsOf(n *graph.Node) []int { return batchOf(l.maxRows, n) }

func batchOf(rows int, n *graph.Node) []int { return append([]int{rows}, n.Shape...) }

func (l *lowering) weight(p *graph.Param) *value { return l.read(l.weights[p]) }

// addGradient passes over a nil parameter, which is frozen.
func (l *lowering) addGradient(p *graph.Param, grad *value) {
	if p == nil {
		return
	}
	if grad = grad.reshape(p.Shape...); l.grads[p] != nil {
		grad = l.grads[p].add(grad)
	}
	l.grads[p] = grad
	l.write(l.plan.grads[p], grad)
}

// realRows is x with zeros in the rows that only fill the batch.
func (l *lowering) realRows(x *value) *value {
	isReal := l.indices(dtypes.Float32, l.maxRows).pair(compute.Function.LessThan, l.read(l.plan.rows))
	return x.only(isReal.along(x, 0))
}

// fused finishes a node whose own result is y.
func fused(n *graph.Node, y *value, in []*value) *value {
	if n.Adds {
		y = y.add(in[len(in)-1])
	}
	if n.ReLU {
		y = y.atLeast(0)
	}
	return y
}

func (l *lowering) biased(n *graph.Node, y *value) *value {
	if n.Bias == nil {
		return y
	}
	return y.add(l.weight(n.Bias).along(y, 1))
}

func channelSums(x *value) *value { return x.sum(x.otherAxes(1)...) }

func (l *lowering) concat(in []*value) *value {
	var ops []compute.Value
	for _, v := range in {
		ops = append(ops, v.here())
	}
	return l.value(l.f().Concatenate(1, ops...))
}
