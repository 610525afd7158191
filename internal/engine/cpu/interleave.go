package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// No view describes the images of a narrow program, whose rows may be interleaved. This file copies them to and from
// PyTorch's order.

// span returns the first row of a block, and how many it has.
func (l layout) span(block, batch int) (first, rows int) {
	return block * l.rows, min(l.rows, batch-block*l.rows)
}

// fromTorch fills a block from rows that lie stride apart in PyTorch's order, a channel after another.
func (l layout) fromTorch(set kernel.Set, dst, src []float32, rows, stride int) {
	if rows*l.channels < l.pitch {
		clear(dst)
	}
	switch pixels := l.pixels(); {
	case l.rows > 1:
		for c := range l.channels {
			set.Transpose(dst[c*l.rows:], src[c*pixels:], rows, pixels, l.pitch, stride)
		}
	case pixels == 1 || l.pitch == 1:
		copy(dst, src[:l.channels*pixels])
	default:
		set.Transpose(dst, src, l.channels, pixels, l.pitch, pixels)
	}
}

// toTorch is the inverse of fromTorch.
func (l layout) toTorch(set kernel.Set, dst, src []float32, rows, stride int) {
	switch pixels := l.pixels(); {
	case l.rows > 1:
		for c := range l.channels {
			set.Transpose(dst[c*pixels:], src[c*l.rows:], pixels, rows, stride, l.pitch)
		}
	case pixels == 1 || l.pitch == 1:
		copy(dst, src[:l.channels*pixels])
	default:
		set.Transpose(dst, src, pixels, l.channels, pixels, l.pitch)
	}
}

func (c *compiler) narrowInput(n *graph.Node, x *view) *value {
	l := c.layoutOf(n.Shape, 1)
	if c.onlyReadBy(n, graph.Conv, graph.ConvWeightGrad, graph.Reshape) {
		l.pitch = l.channels * l.rows // these read single elements, so a grey image need not grow eightfold
	}
	return c.filled(l, moveCost*l.size(), func(dst []float32, _, block int) {
		first, rows := l.span(block, c.batch.Rows)
		l.fromTorch(c.set, dst, x.row(first), rows, x.of.rowStep())
	})
}

func (c *compiler) narrowOutput(dst *view, x *value) {
	c.addBlocks(x.layout, moveCost*x.size(), func(worker, block int) {
		first, rows := x.span(block, c.batch.Rows)
		x.toTorch(c.set, dst.row(first), x.block(worker, block), rows, dst.of.rowStep())
	})
}

// narrowReshape turns images into vectors, which are in PyTorch's order, or back.
func (c *compiler) narrowReshape(n *graph.Node) *value {
	x, l := c.image(n.In[0]), c.layoutOf(n.Shape, 1)
	if len(n.Shape) > 2 {
		return c.filled(l, moveCost*l.size(), func(dst []float32, _, block int) {
			first, rows := l.span(block, c.batch.Rows)
			l.fromTorch(c.set, dst, x.blocks(first, first+rows), rows, x.pitch)
		})
	}
	out := c.stored(l)
	c.addBlocks(x.layout, moveCost*x.size(), func(worker, block int) {
		first, rows := x.span(block, c.batch.Rows)
		dst := out.blocks(first, first+rows)
		if l.channels < l.pitch {
			clear(dst)
		}
		x.toTorch(c.set, dst, x.block(worker, block), rows, l.pitch)
	})
	return out
}
