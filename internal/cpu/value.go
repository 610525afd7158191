package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A layout places one row of a batch: pixel after pixel, each with its channels side by side and padded by
// zeros to the pitch. A vector of features is one pixel. The layout is the same on every instruction set.
type layout struct{ channels, height, width, pitch int }

func layoutOf(shape []int) layout {
	l := layout{channels: shape[0], height: 1, width: 1, pitch: roundUp(shape[0], kernel.Lanes)}
	if len(shape) > 1 {
		l.height, l.width = shape[1], graph.Size(shape[2:])
	}
	return l
}

func (l layout) pixels() int { return l.height * l.width }

func (l layout) line() int { return l.width * l.pitch }

func (l layout) size() int { return l.height * l.line() }

// A value is the result of a node. Most are stored for the whole batch. A deferred one is instead computed
// a row at a time by the step that reads it, and so never leaves the cache.
type value struct {
	layout
	buffers []*buffer // its own, or if it is deferred, those it is computed from
	compute func(worker, row int) []float32
	cost    int     // of compute
	winners *buffer // of a max pool
}

func (c *compiler) stored(l layout) *value {
	return &value{layout: l, buffers: []*buffer{c.buffer(c.MaxRows * l.size())}}
}

// deferLimit is the most elements in a row that is worth deferring: a part of the second-level cache.
const deferLimit = 32 << 10

// deferred returns a value whose rows fill writes on demand, over the worker's previous row.
func (c *compiler) deferred(l layout, cost int, fill func(dst []float32, worker, row int), from ...*value) *value {
	scratch := c.scratch(l.size())
	v := &value{layout: l, cost: cost, compute: func(worker, row int) []float32 {
		fill(scratch[worker], worker, row)
		return scratch[worker]
	}}
	for _, in := range from {
		v.buffers = append(v.buffers, in.buffers...)
	}
	return v
}

// filled returns a stored value whose rows fill writes.
func (c *compiler) filled(l layout, cost int, fill func(dst []float32, worker, row int), from ...*value) *value {
	out := c.stored(l)
	c.addRows(cost, func(worker, row int) { fill(out.rows(row, row+1), worker, row) }, from...)
	return out
}

// rows returns some rows of a stored value.
func (v *value) rows(lo, hi int) []float32 {
	size := v.size()
	return v.buffers[0].data[lo*size : hi*size : hi*size]
}

func (v *value) row(worker, row int) []float32 {
	if v.compute != nil {
		return v.compute(worker, row)
	}
	return v.rows(row, row+1)
}

// fromTorch copies a row from PyTorch's order, a channel after another, to the layout.
func (l layout) fromTorch(set kernel.Set, dst, src []float32) {
	if l.pixels() == 1 || l.pitch == 1 {
		clear(dst[copy(dst, src):])
		return
	}
	if l.pitch > l.channels {
		clear(dst)
	}
	set.Transpose(dst, src, l.channels, l.pixels(), l.pitch, l.pixels())
}

// toTorch is the inverse of fromTorch.
func (l layout) toTorch(set kernel.Set, dst, src []float32) {
	if l.pixels() == 1 || l.pitch == 1 {
		copy(dst, src)
		return
	}
	set.Transpose(dst, src, l.pixels(), l.channels, l.pixels(), l.pitch)
}

func (c *compiler) input(n *graph.Node) *value {
	l, size := layoutOf(n.Shape), graph.Size(n.Shape)
	if c.onlyReadBy(n, graph.Conv, graph.ConvWeightGrad, graph.Reshape) {
		l.pitch = l.channels // these read single elements, so a grey image need not grow eightfold
	}
	return c.filled(l, moveCost*l.size(), func(dst []float32, _, row int) {
		l.fromTorch(c.set, dst, c.batch.Input[row*size:][:size])
	})
}

func (c *compiler) output(v *value) {
	size := v.channels * v.pixels()
	c.addRows(moveCost*size, func(worker, row int) {
		v.toTorch(c.set, c.batch.Output[row*size:][:size], v.row(worker, row))
	}, v)
}

func (c *compiler) reshape(n *graph.Node, x *value) *value {
	l, flat := layoutOf(n.Shape), c.scratch(graph.Size(n.Shape))
	return c.filled(l, moveCost*(l.size()+x.size()), func(dst []float32, worker, row int) {
		x.toTorch(c.set, flat[worker], x.row(worker, row))
		l.fromTorch(c.set, dst, flat[worker])
	}, x)
}
