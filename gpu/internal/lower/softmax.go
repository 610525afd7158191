package lower

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// repeatAlong repeats along an axis of x a value that has x's other axes.
func repeatAlong(v, x *value, axis int) *value { return v.broadcastLike(x, x.otherAxes(axis)...) }

func logSoftmax(x *value, axis int) *value {
	x = x.sub(repeatAlong(x.reduceMax(axis), x, axis))
	return x.sub(repeatAlong(x.exp().sum(axis).unary(compute.Function.Log), x, axis))
}

// softmax is a Softmax or a LogSoftmax.
func (l *lowering) softmax(n *graph.Node) *value {
	y := logSoftmax(l.valueOf(n.In[0]), 1+n.Attr.(int))
	if n.Op == graph.Softmax {
		return y.exp()
	}
	return y
}

func (l *lowering) softmaxGrad(n *graph.Node) *value {
	grad, y, axis := l.valueOf(n.In[0]), l.valueOf(n.In[1]), 1+n.Of.Attr.(int)
	if n.Of.Op == graph.Softmax {
		return y.mul(grad.sub(repeatAlong(grad.mul(y).sum(axis), y, axis)))
	}
	return grad.sub(y.exp().mul(repeatAlong(grad.sum(axis), y, axis)))
}

// loss records each row's loss, and returns the gradient of their weighted mean over the whole step.
func (l *lowering) loss(n *graph.Node) *value {
	x := l.batch(n.In[0])
	var losses, grad *value
	switch n.Op {
	case graph.MSE:
		diff := x.sub(l.read(l.plan.targets))
		size := float64(x.dim(1))
		losses = diff.square().sum(1).times(1 / size)
		grad = diff.times(2 / size)
	case graph.BCE:
		losses, grad = l.binaryLoss(x)
	default:
		losses, grad = l.labelLoss(n, x)
	}
	l.write(l.plan.losses, losses)
	return l.zeroPadding(grad.mul(repeatAlong(l.read(l.plan.shares), grad, 1)))
}

// binaryLoss returns each row's mean binary cross-entropy, and its gradient. It records whether each row's logits all
// have the right sign.
func (l *lowering) binaryLoss(x *value) (losses, grad *value) {
	targets, size := l.read(l.plan.targets), float64(x.dim(1))
	exceeds := func(v *value, bound float64) *value {
		return v.binary(compute.Function.GreaterThan, l.scalar(bound)).convert(dtypes.Float32)
	}
	wrong := exceeds(x, 0).sub(exceeds(targets, 0.5)).square().sum(1)
	l.write(l.plan.correct, wrong.atMost(1).times(-1).plus(1))

	softened := x.unary(compute.Function.Abs).times(-1).exp().unary(compute.Function.Log1p)
	losses = x.atLeast(0).sub(x.mul(targets)).add(softened).sum(1).times(1 / size)
	return losses, sigmoid(x).sub(targets).times(1 / size)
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

	// Label smoothing takes an amount from the label's target, and shares it evenly among all classes.
	logProbs, amount := logSoftmax(x, 1), n.Attr.(float64)
	share := amount / float64(x.dim(1))
	losses = logProbs.masked(isLabel).sum(1).times(amount - 1)
	if share > 0 {
		losses = losses.sub(logProbs.sum(1).times(share))
	}
	targets := oneHot.times(1 - amount).plus(share)
	return losses, logProbs.exp().sub(targets)
}
