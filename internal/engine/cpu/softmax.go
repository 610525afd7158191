package cpu

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
)

// byPixel returns a value whose channels fill writes for each pixel of the batch.
func (c *compiler) byPixel(l layout, fill func(dst []float32, pixel int)) *value {
	out := c.stored(l)
	c.addUnits(l.points, expCost*l.channels, func(_, pixel int) {
		dst := out.pixelRange(pixel, pixel+1)
		fill(dst[:l.channels], pixel)
		clear(dst[l.channels:])
	})
	return out
}

func (c *compiler) softmax(n *graph.Node) *view {
	axis := n.Attr.(int)
	x := c.laid(n.In[0], axis)
	if n.Op == graph.LogSoftmax {
		return c.byPixel(x.layout, func(dst []float32, pixel int) {
			total := scores.LogSumExp(x.pixel(pixel))
			for i, s := range x.pixel(pixel) {
				dst[i] = float32(float64(s) - total)
			}
		}).view(n.Shape, axis)
	}
	out := c.stored(x.layout)
	c.addPixels(x.layout, 4*moveCost, func(lo, hi int) {
		c.set.Softmax(out.pixelRange(lo, hi), x.pixelRange(lo, hi), hi-lo, x.channels, x.pitch)
		out.clearPadding(out.pixelRange(lo, hi))
	})
	return out.view(n.Shape, axis)
}

func (c *compiler) softmaxGrad(n *graph.Node) *view {
	axis := n.Of.Attr.(int)
	grad, y := c.laid(n.In[0], axis), c.laid(n.In[1], axis)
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
	}).view(n.Shape, axis)
}
