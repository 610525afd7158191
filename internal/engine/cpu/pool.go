package cpu

import (
	"slices"
	"unsafe"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// pooled returns memory for a max pool's value, and for its winners.
func (c *compiler) pooled(n *graph.Node) *value {
	out := c.stored(c.layoutOf(n.Shape, 1))
	out.buffers = append(out.buffers, c.buffer(out.buffers[0].size))
	return out
}

// winnersOf returns where in its window each element of a pooled block came from.
func (v *value) winnersOf(block int) []int32 {
	return unsafe.Slice((*int32)(unsafe.Pointer(&v.buffers[1].data[block*v.size()])), v.size())
}

// A poolRun is windows side by side that the padding cuts alike. The first makes the element at of the pooled image.
type poolRun struct {
	at int
	kernel.Pool
}

// poolRuns returns the runs of each line of a pooled image.
func poolRuns(w window, image, pooled layout) [][]poolRun {
	lines := make([][]poolRun, pooled.height)
	for y := range lines {
		top, bottom, _ := w.y.bin(y, pooled.height, image.height)
		width := 0
		for x := range pooled.width {
			left, right, _ := w.x.bin(x, pooled.width, image.width)
			if right-left != width {
				width = right - left
				lines[y] = append(lines[y], poolRun{y*pooled.line() + x*pooled.pitch, kernel.Pool{
					Taps: grid(bottom-top, width, image.line(), image.pitch), Channels: image.pitch, Overlap: true,
				}})
			}
			run := &lines[y][len(lines[y])-1]
			run.Corners = append(run.Corners, int32(top*image.line()+left*image.pitch))
		}
	}
	return lines
}

// canPool reports whether this file lowers a pool. Its tables have an entry for each pixel, and a max pool's for each
// tap of each run. Where they would be vast, inference is better off with the plain evaluation.
func (c *compiler) canPool(n *graph.Node) bool {
	const mostPixels, mostTaps = 1 << 24, 1 << 26
	w := windowOf(n)
	if !c.isImage(n) || !w.y.pools() || !w.x.pools() {
		return false
	}
	l := c.layoutOf(n.Shape, 1)
	runs := l.height * min(l.width, w.x.before+w.x.after+2)
	vast := l.pixels() > mostPixels || n.Op == graph.MaxPool && w.taps() > mostTaps/runs
	return c.training() || !vast
}

func (c *compiler) maxPool(n *graph.Node) *view {
	if c.narrow {
		return c.narrowPool(n, c.image(n.In[0])).view(n.Shape, 1)
	}
	if !c.canPool(n) {
		return nil
	}
	x, w, out := c.image(n.In[0]), windowOf(n), c.pooled(n)
	lines := poolRuns(w, x.layout, out.layout)
	c.addUnits(out.lines, moveCost*out.line()*w.taps(), func(worker, unit int) {
		row, line := unit/out.height, lines[unit%out.height]
		dst, winners, src := out.block(worker, row), out.winnersOf(row), x.block(worker, row)
		for i := range line {
			c.set.MaxPool(dst[line[i].at:], winners[line[i].at:], src, &line[i].Pool)
		}
	})
	return out.view(n.Shape, 1)
}

func (c *compiler) maxPoolGrad(n *graph.Node) *value {
	grad, pooled, w := c.image(n.In[0]), c.image(n.In[1]), windowOf(n.Of)
	if c.narrow {
		return c.narrowPoolGrad(n, grad, pooled)
	}
	l := c.layoutOf(n.Shape, 1)
	lines := poolRuns(w, l, pooled.layout)
	return c.filled(l, moveCost*l.size(), func(dst []float32, worker, row int) {
		winners, src := pooled.winnersOf(row), grad.block(worker, row)
		cleared := 0 // just ahead of need, while the lines are in the cache
		for y, line := range lines {
			_, bottom, _ := w.y.bin(y, pooled.height, l.height)
			clear(dst[cleared : bottom*l.line()])
			cleared = bottom * l.line()
			for i := range line {
				c.set.MaxPoolGrad(dst, winners[line[i].at:], src[line[i].at:], &line[i].Pool)
			}
		}
		clear(dst[cleared:])
	})
}

// A bin is the rectangle of an image that one pixel of an average pool stands for.
type bin struct {
	top, bottom, left, right int
	scale                    [1]float32
}

func binsOf(n *graph.Node, image, pooled layout) (bins []bin) {
	w := windowOf(n)
	settings, _ := n.Attr.(graph.Window)
	for pixel := range pooled.pixels() {
		top, bottom, height := w.y.bin(pixel/pooled.width, pooled.height, image.height)
		left, right, width := w.x.bin(pixel%pooled.width, pooled.width, image.width)
		if !settings.CountPad {
			height, width = bottom-top, right-left
		}
		bins = append(bins, bin{top, bottom, left, right, [1]float32{1 / float32(height*width)}})
	}
	return bins
}

func (c *compiler) avgPool(n *graph.Node) *view {
	if !c.canPool(n) {
		return nil
	}
	x, out := c.lazily(n.In[0], 1), c.stored(c.layoutOf(n.Shape, 1))
	bins := binsOf(n, x.layout, out.layout)
	if x.formula != nil { // only a global pool is given one
		c.sumImages(out, x, bins[0].scale[:])
		return out.view(n.Shape, 1)
	}
	if len(bins) == 1 && !c.training() {
		c.globalPool(out, x, &bins[0])
		return out.view(n.Shape, 1)
	}
	c.addUnits(out.points, moveCost*x.size()/len(bins), func(worker, unit int) {
		b, dst, src := &bins[unit%len(bins)], out.pixelRange(unit, unit+1), x.block(worker, unit/len(bins))
		for y := b.top; y < b.bottom; y++ {
			scaledSum(c.set, dst, src[y*x.line()+b.left*x.pitch:], b.scale[:], b.right-b.left, x.pitch, y > b.top)
		}
	})
	return out.view(n.Shape, 1)
}

// globalPool averages one bin of each image. Its lines are summed apart first, by the workers that wrote them.
func (c *compiler) globalPool(out, x *value, b *bin) {
	lines := b.bottom - b.top
	sums := c.buffer(x.count(c.MaxRows) * lines * x.pitch)
	c.addUnits(func(rows int) int { return x.count(rows) * lines }, moveCost*x.line(), func(worker, unit int) {
		sum := sums.data[unit*x.pitch:][:x.pitch]
		clear(sum)
		src := x.block(worker, unit/lines)[(b.top+unit%lines)*x.line()+b.left*x.pitch:]
		c.set.AddLines(sum, src, b.right-b.left, x.pitch)
	})
	c.addBlocks(out.layout, moveCost*lines*x.pitch, func(worker, image int) {
		scaledSum(c.set, out.block(worker, image), sums.data[image*lines*x.pitch:], b.scale[:], lines, x.pitch, false)
	})
}

func (c *compiler) avgPoolGrad(n *graph.Node) *value {
	x, l := c.image(n.In[0]), c.layoutOf(n.Shape, 1)
	bins, rows := binsOf(n.Of, l, x.layout), make([]int32, l.width)
	return c.filled(l, moveCost*l.size(), func(dst []float32, worker, row int) {
		clear(dst)
		for i := range bins {
			b := &bins[i]
			for y := b.top; y < b.bottom; y++ {
				line := dst[y*l.line()+b.left*l.pitch:]
				c.set.GEMM(line, b.scale[:], x.block(worker, row)[i*x.pitch:], nil, &kernel.GEMM{
					Rows: rows[:b.right-b.left], Cols: l.pitch, Taps: oneTap, Depth: 1, CStep: l.pitch, Addend: line,
				})
			}
		}
	})
}

// isGlobalPool reports whether a pool's only window is the whole image.
func isGlobalPool(n *graph.Node) bool {
	w, ok := n.Attr.(graph.Window)
	whole := !ok || slices.Equal(w.Size, n.In[0].Shape[2:]) && slices.Max(w.Before) == 0
	return whole && graph.Size(n.Shape[2:]) == 1
}

// globalPoolGrad scales each image's one pixel, and repeats it in a view.
func (c *compiler) globalPoolGrad(n *graph.Node) *view {
	x, scale := c.image(n.In[0]), []float32{1 / float32(graph.Size(n.Shape[2:]))}
	out := c.stored(x.layout)
	c.addPixels(x.layout, moveCost, func(lo, hi int) {
		c.set.Combine(kernel.Mul, out.pixelRange(lo, hi), x.pixelRange(lo, hi), scale)
	})
	return out.view(n.In[0].Shape, 1).broadcast(n.Shape)
}
