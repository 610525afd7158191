package cpu

import (
	"unsafe"

	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

func poolOf(w graph.Window, image, pooled layout) *kernel.Pool {
	return &kernel.Pool{
		Corners:  grid(pooled.height, pooled.width, w.Stride*image.line(), w.Stride*image.pitch),
		Taps:     grid(w.Size, w.Size, image.line(), image.pitch),
		Channels: image.pitch,
	}
}

// winnersOf returns where in its window each element of a pooled block came from.
func (v *value) winnersOf(block int) []int32 {
	return unsafe.Slice((*int32)(unsafe.Pointer(&v.winners.data[block*v.size()])), v.size())
}

func (c *compiler) maxPool(n *graph.Node, x *value) *value {
	out := c.stored(c.layoutOf(n))
	out.winners = c.buffer(out.buffers[0].size)
	pool := poolOf(n.Window, x.layout, out.layout)
	c.addBlocks(out.layout, x.cost+moveCost*x.size(), func(worker, block int) {
		c.set.MaxPool(out.blocks(block, block+1), out.winnersOf(block), x.block(worker, block), pool)
	}, x)
	return out
}

func (c *compiler) maxPoolGrad(n *graph.Node, grad, pooled *value) *value {
	l := c.layoutOf(n)
	pool := poolOf(n.Window, l, pooled.layout)
	uncovered := len(pool.Corners)*len(pool.Taps) < l.pixels()
	result := c.filled
	if c.onlyReadBy(n, graph.ConvWeightGrad, graph.ConvInputGrad) && l.size() <= deferLimit {
		result = c.deferred
	}
	return result(l, moveCost*l.size(), func(dst []float32, worker, block int) {
		if uncovered {
			clear(dst)
		}
		c.set.MaxPoolGrad(dst, pooled.winnersOf(block), grad.block(worker, block), pool)
	}, grad, pooled.winners.value())
}
