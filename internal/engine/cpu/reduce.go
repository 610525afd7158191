package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// reduce sums or averages over axes that follow each other. It returns nil for others.
func (c *compiler) reduce(n *graph.Node) *view {
	x := c.views[n.In[0]]
	axes, _ := n.In[1].Ints()
	channels := x.channelAxis()
	if slices.Contains(axes, channels) { // the sums are taken across vectors, so another axis must fill those
		channels = axes[0] - 1
	}
	if len(axes) == 0 || channels < 0 || axes[len(axes)-1]-axes[0] >= len(axes) {
		return nil
	}

	kept := slices.Clone(x.shape)
	count, after := 1, 1 // the pixels in a sum, and between two of those
	for axis, size := range x.shape {
		switch {
		case slices.Contains(axes, axis):
			kept[axis] = 1
			count *= size
		case axis > axes[0] && axis != channels:
			after *= size
		}
	}
	read := c.laid
	if l := c.layoutOf(x.shape, channels); count == l.pixels() && after == 1 {
		read = c.lazily
	}
	src, out := read(n.In[0], channels), c.stored(c.layoutOf(kept, channels))
	scale := []float32{1}
	if n.Op == graph.ReduceMean {
		scale[0] = 1 / float32(count)
	}
	if src.formula != nil {
		c.sumImages(out, src, scale)
		return out.view(kept, channels).reshaped(n.Shape)
	}
	c.addUnits(out.points, moveCost*count*src.pitch, func(_, pixel int) {
		first := pixel/after*count*after + pixel%after
		dst := out.pixelRange(pixel, pixel+1)
		scaledSum(c.set, dst, src.from(first*src.pitch), scale, count, after*src.pitch, false)
	})
	return out.view(kept, channels).reshaped(n.Shape)
}

// extreme finds the least or the greatest of all a row's elements, as a quantizer that follows its input's range does.
// It returns nil for other axes.
func (c *compiler) extreme(n *graph.Node) *view {
	if len(n.Shape) > 0 || len(n.In[0].Shape) == 0 || c.narrow || c.training() {
		return nil
	}
	operator, pick := kernel.Min, slices.Min[[]float32]
	if n.Op == graph.ReduceMax {
		operator, pick = kernel.Max, slices.Max[[]float32]
	}
	x := c.laid(n.In[0], c.view(n.In[0]).channelAxis())
	out, perRow, scratch := c.stored(c.layoutOf(nil, -1)), x.points(1), c.scratch(x.pitch)
	c.addUnits(out.points, moveCost*perRow*x.pitch, func(worker, row int) {
		best, first := scratch[worker], row*perRow
		copy(best, x.pixelRange(first, first+1))
		for pixel := first + 1; pixel < first+perRow; pixel++ {
			c.set.Combine(operator, best, best, x.pixelRange(pixel, pixel+1))
		}
		dst := out.pixelRange(row, row+1)
		clear(dst)
		dst[0] = pick(best[:x.channels])
	})
	return out.view(nil, -1)
}
