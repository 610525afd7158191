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

// winnersOf returns where in its window each element of a pooled row came from.
func (v *value) winnersOf(row int) []int32 {
	return unsafe.Slice((*int32)(unsafe.Pointer(&v.winners.data[row*v.size()])), v.size())
}

func (c *compiler) maxPool(n *graph.Node, x *value) *value {
	out := c.stored(layoutOf(n.Shape))
	out.winners = c.buffer(c.MaxRows * out.size())
	pool := poolOf(n.Window, x.layout, out.layout)
	c.addRows(x.cost+moveCost*x.size(), func(worker, row int) {
		c.set.MaxPool(out.rows(row, row+1), out.winnersOf(row), x.row(worker, row), pool)
	}, x)
	return out
}

func (c *compiler) maxPoolGrad(n *graph.Node, grad, pooled *value) *value {
	l := layoutOf(n.Shape)
	pool := poolOf(n.Window, l, pooled.layout)
	uncovered := len(pool.Corners)*len(pool.Taps) < l.pixels()
	result := c.filled
	if c.onlyReadBy(n, graph.ConvWeightGrad, graph.ConvInputGrad) && l.size() <= deferLimit {
		result = c.deferred
	}
	return result(l, moveCost*l.size(), func(dst []float32, worker, row int) {
		if uncovered {
			clear(dst)
		}
		c.set.MaxPoolGrad(dst, pooled.winnersOf(row), grad.row(worker, row), pool)
	}, grad, pooled.winners.value())
}
