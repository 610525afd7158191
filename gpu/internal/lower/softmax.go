package lower

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// overChannels repeats, for each channel of x, a value that has x's other axes.
func overChannels(v, x *value) *value { return v.along(x, x.otherAxes(1)...) }

func logSoftmax(x *value) *value {
	x = x.sub(overChannels(x.greatest(1), x))
	return x.sub(overChannels(x.exp().sum(1).each(compute.Function.Log), x))
}

func softmaxGrad(op graph.Op, grad, y *value) *value {
	if op == graph.Softmax {
		return y.mul(grad.sub(overChannels(grad.mul(y).sum(1), y)))
	}
	return grad.sub(y.exp().mul(overChannels(grad.sum(1), y)))
}

// loss records each row's loss and whether it was right, and returns the gradient of the mean.
func (l *lowering) loss(n *graph.Node, x *value) *value {
	var losses, grad *value
	if n.Op == graph.MSE {
		d, size := x.sub(l.read(l.plan.targets)), float64(x.dim(1))
		losses, grad = d.square().sum(1).times(1/size), d.times(2/size)
	} else {
		losses, grad = l.labelLoss(n, x)
	}
	l.write(l.plan.losses, losses)
	return l.realRows(grad.div(l.read(l.plan.total)))
}

func (l *lowering) labelLoss(n *graph.Node, x *value) (losses, grad *value) {
	labels := l.read(l.plan.labels)
	best := l.value(l.f().ArgMinMax(x.here(), 1, dtypes.Int32, false))
	l.write(l.plan.correct, best.pair(compute.Function.Equal, labels).convert(dtypes.Float32))

	isLabel := l.indices(dtypes.Int32, x.dim(1)).along(x, 1).pair(compute.Function.Equal, labels.along(x, 0))
	oneHot := isLabel.convert(dtypes.Float32)
	if n.Op == graph.NLL {
		return x.only(isLabel).sum(1).times(-1), oneHot.times(-1)
	}
	logs, even := logSoftmax(x), n.Amount/float64(x.dim(1))
	if losses = logs.only(isLabel).sum(1).times(n.Amount - 1); even > 0 {
		losses = losses.sub(logs.sum(1).times(even))
	}
	return losses, logs.exp().sub(oneHot.times(1 - n.Amount).plus(even))
}
