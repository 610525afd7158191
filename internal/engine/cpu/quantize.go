package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// Between the integer layers of a quantized program lie runs such as Dequantize, Add, ReLU, Quantize. Their floats
// have formulas, as in training, so only the bytes at their ends reach memory.

// levels are the bytes that a formula dequantizes, where it does nothing else but multiply by any gate.
// The two readers in a squeeze-and-excite block work on those directly.
type levels struct {
	source
	kernel.Quantization
	gate *value // a pixel for each row of the batch, or nil
}

// quantizationOf returns the scale and the zero point of a Quantize or a Dequantize, if there is a kernel for it.
func quantizationOf(n *graph.Node) (kernel.Quantization, bool) {
	q, ok := n.Quantization()
	return kernel.Quantization(q), ok && graph.Size(n.Shape) > 0
}

// byteRange is pixelRange for a value of bytes.
func (v *value) byteRange(lo, hi int) []byte { return v.bytesFrom(lo * v.pitch)[:(hi-lo)*v.pitch] }

func (c *compiler) dequantize(n *graph.Node, q kernel.Quantization) *view {
	axis := c.axisFor(n)
	x := source{n.In[0], c.laid(n.In[0], axis)}
	out := c.computed(n, x.withBytes(false), moveCost, func(dst, _ []float32, lo, hi int) {
		c.set.Dequantize(dst, x.byteRange(lo, hi), q)
		x.clearPadding(dst)
	}, x)
	if out.formula != nil {
		out.levels = &levels{source: x, Quantization: q}
	}
	return out.view(n.Shape, axis)
}

func (c *compiler) quantize(n *graph.Node, q kernel.Quantization) *view {
	axis := c.axisFor(n)
	var x *value
	if in := c.views[n.In[0]]; in.of.foreign && len(n.Shape) > 2 && c.onlyReadBy(n, graph.Conv) {
		if n.Shape[1] == 3 && in.isDense() {
			return c.quantizeRGB(n, in, q).view(n.Shape, 1)
		}
		x, axis = c.patches(n.In[0]), 1
	} else {
		x = c.lazily(n.In[0], axis)
	}
	if x.levels != nil && x.levels.gate != nil {
		return c.gate(n, x.levels, q).view(n.Shape, axis)
	}

	out := c.stored(x.ofBytes())
	c.add(step{
		size: func(rows int) (int, int) { return x.points(rows), (x.cost + 2*moveCost) * x.pitch },
		run: func(worker, lo, hi int) {
			room := c.rooms[worker]
			x.turns(lo, hi, func(lo, hi int) { c.set.Quantize(out.byteRange(lo, hi), x.at(room, lo, hi), q) })
		},
	})
	return out.view(n.Shape, axis)
}

// quantizeRGB takes the caller's three planes to the pixels that a first convolution reads, in one pass.
func (c *compiler) quantizeRGB(n *graph.Node, x *view, q kernel.Quantization) *value {
	l := c.layoutOf(n.Shape, 1).ofBytes()
	l.pitch = l.channels
	out := c.stored(l)
	c.add(step{
		size: func(rows int) (int, int) { return l.lines(rows), 2 * moveCost * l.line() },
		run: func(_, lo, hi int) {
			runs(lo, hi, l.height, func(image, top, bottom int) {
				planes := x.row(image / l.images)[image%l.images*l.size()+top*l.width:]
				c.set.QuantizeRGB(out.bytesFrom(image * l.size())[top*l.line():bottom*l.line()], planes, l.pixels(), q)
			})
		},
	})
	return out
}

// gated returns the levels of the product of two operands, if one has levels and the other a pixel for each row.
func gated(operands [2]source) *levels {
	for i, x := range operands {
		gate := operands[1-i].value
		if x.levels != nil && x.levels.gate == nil && gate.points(1) == 1 && gate.formula == nil && !gate.shared {
			return &levels{x.levels.source, x.levels.Quantization, gate}
		}
	}
	return nil
}

// gate quantizes the product of some bytes and their gate.
func (c *compiler) gate(n *graph.Node, x *levels, q kernel.Quantization) *value {
	out, perRow := c.over(n, x.node, x.value), x.points(1)
	ratios := slices.Repeat([]float32{x.Scale / q.Scale}, x.pitch)
	c.add(step{
		size: func(rows int) (int, int) { return x.points(rows), moveCost * x.pitch },
		run: func(worker, lo, hi int) {
			factors := c.rooms[worker][:x.pitch]
			runs(lo, hi, perRow, func(row, lo, hi int) {
				lo, hi = row*perRow+lo, row*perRow+hi
				c.set.Combine(kernel.Mul, factors, x.gate.pixelRange(row, row+1), ratios)
				c.set.Gate(out.byteRange(lo, hi), x.byteRange(lo, hi), factors, x.Zero, q.Zero)
			})
		},
	})
	return out
}

// sumLevels is sumImages for bytes. It cuts an image into parts that only the shapes decide, whose sums are exact.
func (c *compiler) sumLevels(out *value, x *levels, scale float32) {
	const mostPixels = 128 // in a part, whose lines of the cache are each read a few times
	parts, scales := 2*ceilDiv(x.pixels(), 2*mostPixels), []float32{scale * x.Scale}
	sums := c.buffer(x.count(c.MaxRows) * parts * x.pitch)
	c.addUnits(func(rows int) int { return x.count(rows) * parts }, moveCost*x.size()/parts, func(_, unit int) {
		lo, hi := unit*x.pixels()/parts, (unit+1)*x.pixels()/parts
		c.set.SumBytes(sums.data[unit*x.pitch:][:x.pitch], x.byteRange(lo, hi), x.Zero)
	})
	c.addBlocks(x.layout, moveCost*parts*x.pitch, func(_, image int) {
		dst := out.pixelRange(image, image+1)
		scaledSum(c.set, dst, sums.data[image*parts*x.pitch:], scales, parts, x.pitch, false)
		out.clearPadding(dst)
	})
}

func (c *compiler) maxPoolBytes(n *graph.Node) *view {
	if !c.canPool(n) {
		return nil
	}
	x, w, out := c.image(n.In[0]), windowOf(n), c.stored(c.layoutOf(n.Shape, 1).ofBytes())
	lines := poolRuns(w, x.layout, out.layout)
	c.addUnits(out.lines, 2*out.line()*w.taps(), func(_, unit int) {
		image, line := unit/out.height, lines[unit%out.height]
		for i := range line {
			c.set.MaxPoolBytes(out.bytesFrom(image*out.size()+line[i].at), x.bytesFrom(image*x.size()), &line[i].Pool)
		}
	})
	return out.view(n.Shape, 1)
}

// lowerBytes lowers a node that reads or writes bytes, but for an integer layer. It returns nil if there is no kernel.
func (c *compiler) lowerBytes(n *graph.Node) *view {
	q, ok := quantizationOf(n)
	switch {
	case ok && n.Op == graph.Quantize:
		return c.quantize(n, q)
	case ok:
		return c.dequantize(n, q)
	case n.Op == graph.MaxPool && hasBytes(n):
		return c.maxPoolBytes(n)
	}
	return nil
}
