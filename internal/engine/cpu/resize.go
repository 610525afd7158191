package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// resize blends lines of an image into one, and then the pixels of that.
func (c *compiler) resize(n *graph.Node) *view {
	const longestSide = 1 << 16 // each place along a side has weights of its own
	if len(n.Shape) != 4 || len(n.In) > 2 || max(n.Shape[2], n.Shape[3]) > longestSide {
		return nil
	}
	if n.Shape[0] != n.In[0].Shape[0] || n.Shape[1] != n.In[0].Shape[1] || n.Blends(0) != nil || n.Blends(1) != nil {
		return nil
	}
	x, out := c.image(n.In[0]), c.stored(c.layoutOf(n.Shape, 1))
	down, across, mixed := n.Blends(2), n.Blends(3), c.private(x.line())
	c.addUnits(out.lines, 4*moveCost*out.line(), func(worker, unit int) {
		line := mixed[worker].data[:x.line()]
		blend(c.set, line, x.block(worker, unit/out.height), down, unit%out.height)
		for i := range out.width {
			pixel := unit*out.width + i
			blend(c.set, out.pixelRange(pixel, pixel+1), line, across, i)
		}
	})
	return out.view(n.Shape, 1)
}

// blend computes one place along an axis, from src, which has as many elements as dst for each of its own.
// With no blends, it copies that place.
func blend(set kernel.Set, dst, src []float32, blends []graph.Blend, place int) {
	if blends == nil {
		copy(dst, src[place*len(dst):])
		return
	}
	b := blends[place]
	set.GEMM(dst, b.Weights, src[b.First*len(dst):], nil, &kernel.GEMM{
		Rows: oneRow, Cols: len(dst), Taps: oneTap, Depth: len(b.Weights), AStep: 1, BStep: len(dst),
	})
}
