package cpu

import (
	"math"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// expCost is the worth of one exponential, in multiply-adds.
const expCost = 256

// byPixel returns a value whose channels fill writes for each pixel of the batch.
func (c *compiler) byPixel(l layout, fill func(dst []float32, pixel int)) *value {
	out := c.stored(l)
	c.addUnits(func(rows int) int { return rows * l.pixels() }, expCost*l.channels, func(_, pixel int) {
		dst := out.pixelRange(pixel, pixel+1)
		fill(dst[:l.channels], pixel)
		clear(dst[l.channels:])
	})
	return out
}

func (v *value) pixel(i int) []float32 { return v.from(i * v.pitch)[:v.channels] }

func (c *compiler) softmax(n *graph.Node, x *value) *value {
	return c.byPixel(x.layout, func(dst []float32, pixel int) {
		total := scores.LogSumExp(x.pixel(pixel))
		for i, s := range x.pixel(pixel) {
			if dst[i] = float32(float64(s) - total); n.Op == graph.Softmax {
				dst[i] = float32(math.Exp(float64(s) - total))
			}
		}
	})
}

func (c *compiler) softmaxGrad(n *graph.Node, grad, y *value) *value {
	return c.byPixel(y.layout, func(dst []float32, pixel int) {
		g, y, sum := grad.pixel(pixel), y.pixel(pixel), 0.0
		for i, v := range g {
			if n.Of.Op == graph.Softmax {
				v *= y[i]
			}
			sum += float64(v)
		}
		for i, v := range g {
			if n.Of.Op == graph.Softmax {
				dst[i] = y[i] * float32(float64(v)-sum)
			} else {
				dst[i] = float32(float64(v) - math.Exp(float64(y[i]))*sum)
			}
		}
	})
}

// loss records each row's loss, and returns the gradient of their mean.
func (c *compiler) loss(n *graph.Node, x *value) *value {
	c.losses, c.correct = make([]float64, c.MaxRows), make([]bool, c.MaxRows)
	return c.byPixel(x.layout, func(dst []float32, row int) {
		src, share := x.pixel(row), 1/float32(c.batch.Total)
		if n.Op == graph.MSE {
			c.losses[row] = squaredError(dst, src, c.batch.Targets[row*len(src):], share)
			return
		}
		label, best := c.batch.Labels[row], scores.Best(src)
		if c.correct[row] = best == label; n.Op == graph.CrossEntropy {
			c.losses[row] = crossEntropy(dst, src, best, label, n.Amount, share)
			return
		}
		clear(dst)
		c.losses[row], dst[label] = -float64(src[label]), -share
	})
}

func squaredError(grad, x, targets []float32, share float32) (loss float64) {
	for i, v := range x {
		d := v - targets[i]
		grad[i], loss = 2*d*share/float32(len(x)), loss+float64(d)*float64(d)
	}
	return loss / float64(len(x))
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
