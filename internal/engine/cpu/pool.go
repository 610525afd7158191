package cpu

import (
	"unsafe"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// pooled returns memory for a max pool's value, and for its winners.
func (c *compiler) pooled(n *graph.Node) *value {
	out := c.stored(c.layoutOf(n))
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
func poolRuns(w graph.Window, image, pooled layout) [][]poolRun {
	lines := make([][]poolRun, pooled.height)
	for y := range lines {
		top, bottom, _ := w.Bin(y, pooled.height, image.height)
		width := 0
		for x := range pooled.width {
			left, right, _ := w.Bin(x, pooled.width, image.width)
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

func (c *compiler) maxPool(n *graph.Node, x *value) *value {
	if c.narrow {
		return c.narrowPool(n, x)
	}
	out := c.pooled(n)
	lines := poolRuns(n.Window, x.layout, out.layout)
	c.addUnits(func(rows int) int { return rows * out.height }, moveCost*out.line()*n.Window.Size*n.Window.Size, func(worker, unit int) {
		row, line := unit/out.height, lines[unit%out.height]
		for i := range line {
			c.set.MaxPool(out.block(worker, row)[line[i].at:], out.winnersOf(row)[line[i].at:], x.block(worker, row), &line[i].Pool)
		}
	})
	return out
}

func (c *compiler) maxPoolGrad(n *graph.Node, grad, pooled *value) *value {
	if c.narrow {
		return c.narrowPoolGrad(n, grad, pooled)
	}
	l := c.layoutOf(n)
	lines := poolRuns(n.Window, l, pooled.layout)
	return c.filled(l, moveCost*l.size(), func(dst []float32, worker, row int) {
		cleared := 0 // just ahead of need, while the lines are in the cache
		for y, line := range lines {
			_, bottom, _ := n.Window.Bin(y, pooled.height, l.height)
			clear(dst[cleared : bottom*l.line()])
			cleared = bottom * l.line()
			for i := range line {
				c.set.MaxPoolGrad(dst, pooled.winnersOf(row)[line[i].at:], grad.block(worker, row)[line[i].at:], &line[i].Pool)
			}
		}
		clear(dst[cleared:])
	})
}

// A bin is the rectangle of an image that one pixel of an average pool, or of a value that is broadcast, stands for.
type bin struct {
	top, bottom, left, right int
	scale                    [1]float32
}

func binsOf(n *graph.Node, image, pooled layout) (bins []bin) {
	for pixel := range pooled.pixels() {
		top, bottom, height := n.Window.Bin(pixel/pooled.width, pooled.height, image.height)
		left, right, width := n.Window.Bin(pixel%pooled.width, pooled.width, image.width)
		if n.Op == graph.Broadcast || n.Op == graph.BroadcastGrad {
			height, width = 1, 1
		}
		bins = append(bins, bin{top, bottom, left, right, [1]float32{1 / float32(height*width)}})
	}
	return bins
}

func (c *compiler) sumBins(n *graph.Node, x *value) *value {
	out := c.stored(c.layoutOf(n))
	bins := binsOf(n, x.layout, out.layout)
	c.addUnits(func(rows int) int { return rows * len(bins) }, moveCost*x.size()/len(bins), func(worker, unit int) {
		b, dst, src := &bins[unit%len(bins)], out.pixelRange(unit, unit+1), x.block(worker, unit/len(bins))
		for y := b.top; y < b.bottom; y++ {
			c.set.GEMM(dst, b.scale[:], src[y*x.line()+b.left*x.pitch:], nil, &kernel.GEMM{
				Rows: oneRow, Cols: x.pitch, Taps: oneTap, Depth: b.right - b.left, BStep: x.pitch, Addend: when(y > b.top, dst),
			})
		}
	})
	return out
}

func (c *compiler) spreadBins(n *graph.Node, x *value) *value {
	l := c.layoutOf(n)
	bins, rows := binsOf(n, l, x.layout), make([]int32, l.width)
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
