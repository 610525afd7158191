package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A layout places one block of a batch: pixel after pixel, each with its channels side by side. Any axis of a value
// can be the channels, and the others then count its pixels. A vector of features is one pixel, and so is a token.
//
// Usually a block is one image, and its channels are padded to whole vectors. In training the padding is zeros.
// Where channels are too few to fill a vector, rows fill it: a block is then as many rows as a vector has lanes,
// interleaved element by element, and the rows that a last block lacks begin as zeros.
type layout struct {
	channels, height, width int
	images                  int // in a row; more than one where a program has the whole batch in its shapes
	rows                    int // in a block
	pitch                   int // from one pixel to the next

	bytes bool // the elements are uint8s, not float32s; their padding may hold anything
}

// ofBytes returns the same layout for uint8s.
func (l layout) ofBytes() layout { return l.withBytes(true) }

func (l layout) withBytes(bytes bool) layout {
	l.bytes = bytes
	return l
}

// layoutOf returns the layout whose channels are one axis of a shape. A scalar is one channel.
func (c *compiler) layoutOf(shape []int, axis int) layout {
	l := layout{channels: 1, height: 1, width: 1, images: 1, rows: 1, pitch: kernel.Lanes}
	if len(shape) == 0 {
		return l
	}
	l.channels, l.pitch = shape[axis], roundUp(shape[axis], kernel.Lanes)
	others := slices.Concat(shape[:axis], shape[axis+1:])
	if axis == 1 && len(shape) > 2 {
		l.images, others = others[0], others[1:]
	}
	if last := len(others) - 1; last >= 0 {
		l.height, l.width = graph.Size(others[:last]), others[last]
	}
	if c.narrow && len(shape) > 2 && c.MaxRows >= kernel.Lanes/2 {
		l.rows, l.pitch = c.set.Width(), l.channels*c.set.Width()
	}
	return l
}

// denseLayout returns that of rows of some size, with no padding.
func denseLayout(size int) layout {
	return layout{channels: size, height: 1, width: 1, images: 1, rows: 1, pitch: size}
}

func (l layout) pixels() int { return l.height * l.width }

func (l layout) line() int { return l.width * l.pitch }

func (l layout) size() int { return l.height * l.line() }

// count returns the blocks in a batch.
func (l layout) count(batch int) int { return ceilDiv(batch*l.images, l.rows) }

// lines returns the lines of all the blocks in a batch.
func (l layout) lines(batch int) int { return l.count(batch) * l.height }

// points returns the pixels of all the blocks in a batch.
func (l layout) points(batch int) int { return l.count(batch) * l.pixels() }

// bordered returns the layout with a window's padding on every side.
func (l layout) bordered(w window) layout {
	l.height += w.y.before + w.y.after
	l.width += w.x.before + w.x.after
	return l
}
