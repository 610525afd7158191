package cpu

import "github.com/gaggle-ml/gaggle/internal/engine/graph"

// fitsIntegerDepthwise reports whether an integer layer is depthwise, and the tables of that kernel would not be vast.
func fitsIntegerDepthwise(n *graph.Node) bool {
	const mostTaps, mostExtent, mostWidth = 1 << 10, 1 << 10, 1 << 22
	if !isDepthwise(n) {
		return false
	}
	w, last := windowOf(n), len(n.Shape)-1
	extent := max(w.y.size*w.y.dilation, w.x.size*w.x.dilation)
	return w.taps() <= mostTaps && extent <= mostExtent && n.In[0].Shape[last]+w.x.before+w.x.after <= mostWidth
}

// integerDepthwise lowers such a layer. A unit of work is a band of lines by a strip of channels. The bands are tall,
// since each prepares its neighbours' nearest lines again, but what one reads stays in the second-level cache.
func (c *compiler) integerDepthwise(n *graph.Node) *view {
	const mostLines, pixelsAtOnce = 14, 32
	x, w := c.image(n.In[0]), windowOf(n)
	e := c.epilogueOf(n, x)
	out := e.out
	y, across := w.y.slide(x.height, out.height), w.x.slide(x.width, out.width)
	d := c.set.NewIntDepthwise(y, across, x.pitch, n.Integer.InputZero, n.CentredWeight())
	if !c.checkOffsets("a band", float64(d.RingSize())) {
		return nil
	}

	lines, strips := max(1, pixelsAtOnce/out.width), ceilDiv(out.pitch, d.Strip) // the former are finished together
	rings, rooms := c.private(d.RingSize()), c.private(lines*out.width*d.Strip)
	bandsFor := func(rows int) int { // of each image
		bands := ceilDiv(out.height, mostLines)
		if c.sharesPixels(out.points(rows)) && out.count(rows)%c.Threads != 0 {
			return min(roundUp(bands, c.Threads), out.height)
		}
		return bands
	}
	c.add(step{
		size: func(rows int) (int, int) {
			units := bandsFor(rows) * strips
			return out.count(rows) * units, (w.taps() + 2*moveCost) * ceilDiv(out.size(), units)
		},
		run: func(worker, lo, hi int) {
			bands, ring, sums := bandsFor(c.batch.Rows), int32s(rings[worker].data), int32s(rooms[worker].data)
			for unit := lo; unit < hi; unit++ {
				image, band, first := unit/strips/bands, unit/strips%bands, unit%strips*d.Strip
				start, end, channels := band*out.height/bands, (band+1)*out.height/bands, min(d.Strip, out.pitch-first)
				src := x.bytesFrom(image * x.size())
				for top := start; top < end; top += lines {
					bottom := min(top+lines, end)
					d.Sums(sums, ring, src, first, channels, top, bottom, top > start)
					p := e.block((image*out.height+top)*out.width, (bottom-top)*out.width, first, channels)
					p.Sums, p.SumStep = sums, channels
					c.set.Requantize(&p)
				}
			}
		},
	})
	return out.view(n.Shape, 1)
}
