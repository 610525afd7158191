package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// resize blends the pixels of each line of an image, and then whole lines, which is far cheaper for each element.
func (c *compiler) resize(n *graph.Node) *view {
	const longestSide = 1 << 16 // each place along a side has weights of its own
	if len(n.Shape) != 4 || len(n.In) > 2 || max(n.Shape[2], n.Shape[3]) > longestSide {
		return nil
	}
	if n.Shape[0] != n.In[0].Shape[0] || n.Shape[1] != n.In[0].Shape[1] || n.Blends(0) != nil || n.Blends(1) != nil {
		return nil
	}
	x, out := c.image(n.In[0]), c.stored(c.layoutOf(n.Shape, 1))
	between := out.layout
	between.height = x.height
	wide, down, across := c.stored(between), n.Blends(2), n.Blends(3)
	c.addUnits(wide.lines, plainCost*wide.line(), func(_, line int) {
		for i := range wide.width {
			pixel := line*wide.width + i
			blend(c.set, wide.pixelRange(pixel, pixel+1), x.from(line*x.line()), across, i)
		}
	})
	c.addUnits(out.lines, 2*moveCost*out.line(), func(worker, line int) {
		blend(c.set, out.from(line * out.line())[:out.line()], wide.block(worker, line/out.height), down, line%out.height)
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
	if len(b.Weights) == 1 { // which is 1
		copy(dst, src[b.First*len(dst):])
		return
	}
	set.GEMM(dst, b.Weights, src[b.First*len(dst):], nil, &kernel.GEMM{
		Rows: oneRow, Cols: len(dst), Taps: oneTap, Depth: len(b.Weights), AStep: 1, BStep: len(dst),
	})
}
