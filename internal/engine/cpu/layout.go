package cpu

import (
	"slices"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A layout places one block of a batch: pixel after pixel, each with its channels side by side.
// A vector of features is one pixel.
//
// Usually a block is one row, and its channels are padded by zeros to whole vectors. Where channels are too few to
// fill a vector, rows fill it: a block is then as many rows as a vector has lanes, interleaved element by element,
// and the rows that a last block lacks begin as zeros.
type layout struct {
	channels, height, width int
	rows                    int // in a block
	pitch                   int // from one pixel to the next
}

func (c *compiler) layoutOf(n *graph.Node) layout {
	l := layout{channels: n.Shape[0], height: 1, width: 1, rows: 1, pitch: roundUp(n.Shape[0], kernel.Lanes)}
	if len(n.Shape) > 1 {
		l.height, l.width = n.Shape[1], graph.Size(n.Shape[2:])
		if c.narrow && c.MaxRows >= kernel.Lanes/2 {
			l.rows, l.pitch = c.set.Width(), l.channels*c.set.Width()
		}
	}
	return l
}

func (l layout) pixels() int { return l.height * l.width }

func (l layout) line() int { return l.width * l.pitch }

func (l layout) size() int { return l.height * l.line() }

// count returns the blocks in a batch.
func (l layout) count(batch int) int { return ceilDiv(batch, l.rows) }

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

func (c *compiler) input(n *graph.Node) *value {
	l, size := c.layoutOf(n), graph.Size(n.Shape)
	if c.onlyReadBy(n, graph.Conv, graph.ConvWeightGrad, graph.Reshape) && !slices.ContainsFunc(c.users[n], func(u *graph.Node) bool { return u.Adds }) {
		l.pitch = l.channels * l.rows // these read single elements, so a grey image need not grow eightfold
	}
	return c.filled(l, moveCost*l.size(), func(dst []float32, _, block int) {
		first, rows := l.span(block, c.batch.Rows)
		l.fromTorch(c.set, dst, c.batch.Input[first*size:], rows, size)
	})
}

func (c *compiler) output(x *value) {
	size := x.channels * x.pixels()
	c.addBlocks(x.layout, moveCost*x.size(), func(worker, block int) {
		first, rows := x.span(block, c.batch.Rows)
		x.toTorch(c.set, c.batch.Output[first*size:], x.block(worker, block), rows, size)
	})
}

// reshape turns images into vectors, which are in PyTorch's order, or back.
func (c *compiler) reshape(n *graph.Node, x *value) *value {
	l := c.layoutOf(n)
	if len(n.Shape) > 1 {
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

// concat copies each input's channels to their place in each pixel.
func (c *compiler) concat(n *graph.Node, in []*value) *value {
	l := c.layoutOf(n)
	return c.filled(l, moveCost*l.size(), func(dst []float32, worker, row int) {
		for pixel := range l.pixels() {
			to := dst[pixel*l.pitch:][:l.pitch]
			for _, x := range in {
				to = to[copy(to, x.block(worker, row)[pixel*x.pitch:][:x.channels]):]
			}
			clear(to)
		}
	})
}

func (c *compiler) slice(n *graph.Node, x *value) *value {
	l := c.layoutOf(n)
	return c.filled(l, moveCost*l.size(), func(dst []float32, worker, row int) {
		for pixel := range l.pixels() {
			to := dst[pixel*l.pitch:][:l.pitch]
			clear(to[copy(to, x.block(worker, row)[pixel*x.pitch+n.Span:][:l.channels]):])
		}
	})
}
