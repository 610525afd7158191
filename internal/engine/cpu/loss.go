package cpu

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// loss records each row's loss, and returns the gradient of their weighted mean.
func (c *compiler) loss(n *graph.Node) *view {
	x := c.lines(n.In[0])
	c.losses, c.correct = make([]float64, c.MaxRows), make([]bool, c.MaxRows)
	return c.byPixel(x.layout, func(dst []float32, row int) {
		src, share := x.pixel(row), c.batch.Weight(row)/float32(c.batch.Total)
		if n.Op == graph.MSE {
			targets := c.batch.Targets[row*len(src):][:len(src)]
			c.losses[row] = scores.SquaredError(src, targets)
			squaredGradient(dst, src, targets, share)
			return
		}
		if n.Op == graph.BCE {
			targets := c.batch.Targets[row*len(src):][:len(src)]
			c.losses[row], c.correct[row] = scores.Binary(src, targets)
			binaryGradient(dst, src, targets, share)
			return
		}
		label, best := c.batch.Labels[row], scores.Best(src)
		c.correct[row] = best == label
		if n.Op == graph.CrossEntropy {
			c.losses[row] = crossEntropy(dst, src, best, label, n.Attr.(float64), share)
			return
		}
		clear(dst)
		c.losses[row], dst[label] = -float64(src[label]), -share
	}).view(n.Shape, 1)
}

// squaredGradient writes a share of the gradient of a row's mean squared error.
func squaredGradient(grad, x, targets []float32, share float32) {
	for i, v := range x {
		grad[i] = 2 * (v - targets[i]) * share / float32(len(x))
	}
}

// binaryGradient writes a share of the gradient of a row's mean binary cross-entropy.
func binaryGradient(grad, logits, targets []float32, share float32) {
	for i, x := range logits {
		miss := 1/(1+math.Exp(-float64(x))) - float64(targets[i])
		if math.Abs(miss) <= kernel.Negligible {
			miss = 0
		}
		grad[i] = float32(miss) * share / float32(len(logits))
	}
}

func crossEntropy(grad, x []float32, best, label int, smoothing float64, share float32) float64 {
	top, sum, all := float64(x[best]), 0.0, 0.0
	for i, s := range x {
		e := math.Exp(float64(s) - top)
		if e <= kernel.Negligible {
			e = 0
		}
		grad[i], sum, all = float32(e), sum+e, all+float64(s)
	}
	even := smoothing / float64(len(x))
	labelled := float32(float64(grad[label])/sum-even-(1-smoothing)) * share
	scale, shift := float32(1/sum), float32(even)
	for i := range x {
		grad[i] = (grad[i]*scale - shift) * share
	}
	grad[label] = labelled
	loss := top + math.Log(sum) - (1-smoothing)*float64(x[label])
	if smoothing > 0 {
		loss -= even * all
	}
	return loss
}
