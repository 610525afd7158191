package cpu

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/internal/scores"
)

// expCost is the worth of one exponential, in multiply-adds.
const expCost = 256

func (c *compiler) logSoftmax(n *graph.Node, x *value) *value {
	return c.filled(c.layoutOf(n), expCost*x.channels, func(dst []float32, worker, row int) {
		src := x.block(worker, row)[:x.channels]
		total := scores.LogSumExp(src)
		for i, s := range src {
			dst[i] = float32(float64(s) - total)
		}
		clear(dst[len(src):])
	}, x)
}

func (c *compiler) logSoftmaxGrad(n *graph.Node, grad, y *value) *value {
	return c.filled(c.layoutOf(n), expCost*y.channels, func(dst []float32, worker, row int) {
		g, logs, sum := grad.block(worker, row)[:y.channels], y.block(worker, row), 0.0
		for _, v := range g {
			sum += float64(v)
		}
		for i, v := range g {
			dst[i] = float32(float64(v) - math.Exp(float64(logs[i]))*sum)
		}
		clear(dst[len(g):])
	}, grad, y)
}

func (c *compiler) crossEntropy(n *graph.Node, x *value) *value {
	c.losses, c.correct = make([]float64, c.MaxRows), make([]bool, c.MaxRows)
	return c.filled(c.layoutOf(n), expCost*x.channels, func(dst []float32, worker, row int) {
		src, label := x.block(worker, row)[:x.channels], c.batch.Labels[row]
		best := scores.Best(src)
		top, sum := float64(src[best]), 0.0
		for i, s := range src {
			e := math.Exp(float64(s) - top)
			if e <= kernel.Negligible {
				e = 0
			}
			dst[i], sum = float32(e), sum+e
		}
		scale := float32(1 / sum)
		for i := range src {
			dst[i] *= scale
		}
		clear(dst[len(src):])
		c.losses[row], c.correct[row] = top+math.Log(sum)-float64(src[label]), best == label
	}, x)
}

func (c *compiler) crossEntropyGrad(n *graph.Node, softmax *value) *value {
	return c.filled(c.layoutOf(n), moveCost*softmax.pitch, func(dst []float32, worker, row int) {
		share, label := 1/float32(c.batch.Total), c.batch.Labels[row]
		src := softmax.block(worker, row)
		for i, p := range src {
			dst[i] = p * share
		}
		dst[label] = (src[label] - 1) * share
	}, softmax)
}
