package cpu

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// lines returns an operand with its last axis as the channels.
func (c *compiler) lines(n *graph.Node) *value { return c.laid(n, len(n.Shape)-1) }

func (c *compiler) linear(n *graph.Node) *view {
	if !n.IsLayer() {
		return nil
	}
	if c.isDense(n) {
		return c.denseLinear(n).view(n.Shape, n.ChannelAxis())
	}
	x, axis := c.lines(n.In[0]), n.ChannelAxis()
	small := x.points(1) == 1 && graph.Size(n.In[1].Shape) <= deferLimit && n.In[1].Op == graph.Parameter
	if c.training() || small && n.Fused == (graph.Fused{}) {
		l := c.layoutOf(n.Shape, axis)
		return c.unpacked(l, x, c.matrix(n.In[1]), c.weight(n.Operand(2)).values()).view(n.Shape, axis)
	}
	return c.convolve(n, point, x).view(n.Shape, axis) // which packs the weight once, so that it streams from memory
}

func (c *compiler) linearInputGrad(n *graph.Node) *view {
	axis := len(n.Shape) - 1
	if c.isDense(n.Of) {
		return c.denseInputGrad(n).view(n.Shape, axis)
	}
	return c.unpacked(c.layoutOf(n.Shape, axis), c.lines(n.In[0]), c.transposed(n.Of.In[1]), nil).view(n.Shape, axis)
}

// unpacked multiplies each pixel of x by a matrix, which it reads where it lies.
// Workers share the columns, so that even one row can use them all.
func (c *compiler) unpacked(l layout, x *value, matrix *buffer, bias []float32) *value {
	const panel = 48 // whole tiles and whole cache lines, on every set
	out, starts := c.stored(l), offsets(min(x.points(c.MaxRows), math.MaxInt32/x.pitch), x.pitch)
	c.add(step{
		size: func(rows int) (int, int) {
			return ceilDiv(l.pitch, panel), max(x.points(rows), moveCost) * x.channels * panel
		},
		run: func(_, lo, hi int) {
			points, first, bias := x.points(c.batch.Rows), lo*panel, bias
			if bias != nil {
				bias = bias[first:]
			}
			for at := 0; at < points; at += len(starts) {
				dst := out.pixelRange(at, points)[first:]
				c.set.GEMM(dst, x.pixelRange(at, points), matrix.data[first:], bias, &kernel.GEMM{
					Rows: starts[:min(len(starts), points-at)], Cols: min(hi*panel, l.pitch) - first, Taps: oneTap,
					Depth: x.channels, AStep: 1, BStep: l.pitch, CStep: l.pitch,
				})
			}
		},
	})
	return out
}

func (c *compiler) linearWeightGrad(n *graph.Node) {
	if c.isDense(n.Of) {
		c.denseWeightGrad(n)
		return
	}
	if n.Attr.(graph.Trained).Bias != nil {
		c.biasGrad(n)
	}
	grad, x := c.lines(n.In[0]), c.lines(n.In[1])
	dst, accumulate := c.gradient(n.Attr.(graph.Trained).Weight)
	features := offsets(x.channels, 1)
	c.add(step{
		size: func(rows int) (int, int) { return x.channels, x.points(rows) * grad.pitch },
		run: func(_, lo, hi int) {
			points, part := x.points(c.batch.Rows), dst.data[lo*grad.pitch:]
			c.set.GEMM(part, x.pixelRange(0, points), grad.pixelRange(0, points), nil, &kernel.GEMM{
				Rows: features[lo:hi], Cols: grad.pitch, Taps: oneTap, Depth: points,
				AStep: x.pitch, BStep: grad.pitch, CStep: grad.pitch, Addend: when(accumulate, part),
			})
		},
	})
}
