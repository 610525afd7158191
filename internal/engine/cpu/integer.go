package cpu

import (
	"bytes"
	"slices"
	"unsafe"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// integer lowers a Conv or a Linear of 8-bit integers.
func (c *compiler) integer(n *graph.Node) *view {
	if fitsIntegerDepthwise(n) {
		return c.integerDepthwise(n)
	}
	var x *value
	w := point
	if n.Op == graph.Conv {
		x, w = c.patches(n.In[0]), windowOf(n)
	} else {
		x = c.lines(n.In[0])
	}
	if !c.checkLayout(x.bordered(w)) {
		return nil
	}
	e := c.epilogueOf(n, x)
	x = c.paddedBytes(x, w, n.Integer.InputZero)
	from, _ := windows(w, x.layout, e.out.layout, 0)
	c.multiplyIntegers(c.panelsOf(n, w, x.layout), x, from, e)
	return e.out.view(n.Shape, n.ChannelAxis())
}

// paddedBytes is padded for bytes, whose padding is the zero point.
func (c *compiler) paddedBytes(x *value, w window, zero uint8) *value {
	l := x.bordered(w)
	if l == x.layout {
		return x
	}
	out, zeros := c.stored(l), bytes.Repeat([]byte{zero}, l.line())
	c.addUnits(l.lines, moveCost*l.line()/4, func(_, unit int) {
		line, y := out.bytesFrom(unit * l.line())[:l.line()], unit%l.height-w.y.before
		if y >= 0 && y < x.height {
			line = line[copy(line, zeros[:w.x.before*x.pitch]):]
			line = line[copy(line, x.bytesFrom((unit/l.height*x.height + y) * x.line())[:x.line()]):]
		}
		copy(line, zeros)
	})
	return out
}

// An epilogue turns an integer layer's sums into its value.
type epilogue struct {
	out, addend *value
	whole       kernel.Requantize // for all columns, but without the sums or the values' memory
}

// stepTolerance is the share of a step by which an activation may err on the way to a byte.
const stepTolerance = 1.0 / 64

// epilogueOf returns that of an integer layer whose operand is x, with memory for its value.
func (c *compiler) epilogueOf(n *graph.Node, x *value) *epilogue {
	axis := n.ChannelAxis()
	scale, bias := c.affine(n.Shape[axis], n.Operand(2), n.Fused.Norm, n.Fused.Scale)
	c.refreshes = append(c.refreshes, func() error {
		for i, s := range n.Integer.Scales {
			scale[i] *= s
		}
		return nil
	})
	e := &epilogue{addend: c.laid(n.Fused.Addend, axis), whole: kernel.Requantize{
		Scale: scale, Bias: bias, Activation: activationOf(n.Fused.Activation),
		Addend: kernel.Quantization(n.Integer.Addend),
	}}
	if output := n.Integer.Output; hasBytes(n) {
		e.whole.Inverses, e.whole.Zero = slices.Repeat([]float32{1 / output.Scale}, len(scale)), output.Zero
		for i, factor := range n.Integer.Factors {
			e.whole.Inverses[i] = factor / output.Scale
		}
		e.whole.Tolerance = stepTolerance / slices.Max(e.whole.Inverses)
		if e.whole.Activation.Function == kernel.ReLU && output.Zero == 0 { // quantizing clips there anyway
			e.whole.Activation = kernel.Activation{}
		}
	}
	if e.addend != nil && e.addend.bytes == hasBytes(n) && e.addend.buffers[0] != x.buffers[0] {
		e.out = c.over(n, n.Fused.Addend, e.addend)
	} else {
		e.out = c.stored(c.layoutOf(n.Shape, axis).withBytes(hasBytes(n)))
	}
	e.whole.Step = e.out.pitch
	return e
}

// block returns the arguments that finish some columns of some pixels, but for the sums.
func (e *epilogue) block(pixel, pixels, column, columns int) kernel.Requantize {
	p, at := e.whole, pixel*e.out.pitch+column
	p.Rows, p.Cols, p.Scale, p.Bias = pixels, columns, p.Scale[column:], p.Bias[column:]
	if e.out.bytes {
		p.Bytes, p.Inverses = e.out.bytesFrom(at), p.Inverses[column:]
	} else {
		p.Floats = e.out.from(at)
	}
	if e.addend != nil && e.addend.bytes {
		p.ByteAddend = e.addend.bytesFrom(at)
	} else {
		p.FloatAddend = e.addend.from(at)
	}
	return p
}

// mostIntegerPoints bounds the points that a worker takes at once. Their sums stay in the first-level cache.
const mostIntegerPoints = 102

// multiplyIntegers appends a step that multiplies the patches of x at a sweep by some panels. A unit of it is a block
// of points by a strip of columns, which it sums a panel at a time, and then finishes.
func (c *compiler) multiplyIntegers(panels []kernel.IntPanel, x *value, from sweep, e *epilogue) {
	const strip = kernel.SumStep
	out, most := e.out, from.reach(mostIntegerPoints)
	room, strips, width := c.private(most*strip), ceilDiv(out.pitch, strip), c.set.IntPanelCols()
	weights := 0
	for _, p := range panels {
		weights += len(p.Weights)
	}
	blocks := func(points int) int {
		if !c.sharesPixels(points) {
			return ceilDiv(points, most)
		}
		return min(roundUp(ceilDiv(points, most), c.Threads), points)
	}
	c.add(step{
		size: func(rows int) (int, int) {
			points := out.points(rows)
			return blocks(points) * strips, (points/blocks(points) + 4) * (weights/strips/2 + moveCost*strip)
		},
		run: func(worker, lo, hi int) {
			points := out.points(c.batch.Rows)
			count, sums := blocks(points), int32s(room[worker].data)
			runs(lo, hi, strips, func(block, lo, hi int) {
				first, end := block*points/count, (block+1)*points/count
				rows := c.tables[worker][0][:end-first]
				src := x.bytesFrom(from.fill(rows, first))
				for column := lo * strip; column < hi*strip; column += strip {
					columns := min(strip, out.pitch-column)
					for at := 0; at < columns; at += width {
						i := (column + at) / width
						c.set.IntGEMM(sums[at:], src, rows, &panels[i], panels[(i+1)%len(panels)].Weights)
					}
					p := e.block(first, len(rows), column, columns)
					p.Sums, p.SumStep = sums, strip
					c.set.Requantize(&p)
				}
			})
		},
	})
}

func int32s(x []float32) []int32 { return unsafe.Slice((*int32)(unsafe.Pointer(&x[0])), len(x)) }
