package lower

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// broadcastChannels repeats, for each channel of x, a value that has x's other axes.
func broadcastChannels(v, x *value) *value { return v.broadcastLike(x, x.otherAxes(1)...) }

func logSoftmax(x *value) *value {
	x = x.sub(broadcastChannels(x.reduceMax(1), x))
	return x.sub(broadcastChannels(x.exp().sum(1).unary(compute.Function.Log), x))
}

// softmaxGrad takes grad back through op, a Softmax or a LogSoftmax, whose result was y.
func softmaxGrad(op graph.Op, grad, y *value) *value {
	if op == graph.Softmax {
		return y.mul(grad.sub(broadcastChannels(grad.mul(y).sum(1), y)))
	}
	return grad.sub(y.exp().mul(broadcastChannels(grad.sum(1), y)))
}

// loss records each row's loss, and returns the gradient of their mean over the whole step.
func (l *lowering) loss(n *graph.Node, x *value) *value {
	var losses, grad *value
	if n.Op == graph.MSE {
		diff := x.sub(l.read(l.plan.targets))
		size := float64(x.dim(1))
		losses = diff.square().sum(1).times(1 / size)
		grad = diff.times(2 / size)
	} else {
		losses, grad = l.labelLoss(n, x)
	}
	l.write(l.plan.losses, losses)
	return l.zeroPadding(grad.div(l.read(l.plan.total)))
}

// labelLoss returns each row's NLL or cross-entropy, and its gradient. It records whether each row's best class is its
// label.
func (l *lowering) labelLoss(n *graph.Node, x *value) (losses, grad *value) {
	labels := l.read(l.plan.labels)
	best := l.value(l.current().ArgMinMax(x.operand(), 1, dtypes.Int32, false))
	l.write(l.plan.correct, best.binary(compute.Function.Equal, labels).convert(dtypes.Float32))

	classes := l.iota(dtypes.Int32, x.dim(1)).broadcastLike(x, 1)
	isLabel := classes.binary(compute.Function.Equal, labels.broadcastLike(x, 0))
	oneHot := isLabel.convert(dtypes.Float32)
	if n.Op == graph.NLL {
		return x.masked(isLabel).sum(1).times(-1), oneHot.times(-1)
	}

	// Label smoothing takes Amount from the label's target, and shares it evenly among all classes.
	logProbs := logSoftmax(x)
	share := n.Amount / float64(x.dim(1))
	losses = logProbs.masked(isLabel).sum(1).times(n.Amount - 1)
	if share > 0 {
		losses = losses.sub(logProbs.sum(1).times(share))
	}
	targets := oneHot.times(1 - n.Amount).plus(share)
	return losses, logProbs.exp().sub(targets)
}
