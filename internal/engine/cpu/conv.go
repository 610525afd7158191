package cpu

import (
	"slices"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// padded appends a step that copies x within a border of zeros.
func (c *compiler) padded(x *value, border int) *value {
	if border == 0 {
		return x
	}
	out := c.stored(x.bordered(border))
	c.addUnits(func(rows int) int { return rows * out.height }, moveCost*out.line(), func(_, unit int) {
		line, y := out.from(unit * out.line())[:out.line()], unit%out.height-border
		if y >= 0 && y < x.height {
			clear(line[:border*x.pitch])
			line = line[border*x.pitch:]
			line = line[copy(line, x.from((unit/out.height*x.height + y) * x.line())[:x.line()]):]
		}
		clear(line)
	})
	return out
}

// all returns the sweep of every pixel.
func (l layout) all() sweep {
	return sweep{height: l.height, width: l.width, imageStep: l.size(), lineStep: l.line(), across: l.pitch}
}

// windows returns where a convolution's windows lie in its padded input, and what each holds of one bundle.
func windows(w graph.Window, x, out layout, depth int) (sweep, patch) {
	return sweep{height: out.height, width: out.width, imageStep: x.size(), lineStep: w.Stride * x.line(), across: w.Stride * x.pitch},
		patch{grid(w.Size, w.Size, w.Dilation*x.line(), w.Dilation*x.pitch), depth}
}

// result returns memory for a convolution's value, which may be that of its addend.
func (c *compiler) result(n *graph.Node) *value {
	if n.Adds && n.In[1] != n.In[0] {
		return c.over(n, 1)
	}
	return c.stored(c.layoutOf(n))
}

// conv is a product whose rows are output pixels, and whose sums run along each line of the window.
func (c *compiler) conv(n *graph.Node, x, addend *value) *value {
	if c.narrow && len(n.Shape) > 1 {
		return c.narrowConv(n, x)
	}
	out, b, f := c.result(n), bundlingOf(n), finish{c.weight(n.Bias), addend, n.ReLU}
	key := derivation{weight: n.Weight}
	var affine *buffer
	if n.Norm != nil {
		key.mean, affine = n.Norm.Mean, c.runningAffine(n.Norm, n.Bias)
		f.bias = fixed(affine.data[out.pitch:])
	}
	source := func() *buffer { return c.folded(n, affine) }
	if w := c.winogradFor(n, out.layout, c.grads != nil); w != nil {
		c.winograd(w, key, source, false, out, x, n.Window.Padding, f)
		return out
	}
	x = c.padded(x, n.Window.Padding)
	from, p := windows(n.Window, x.layout, out.layout, b.in)
	m := newProduct(c.set, p, b)
	weights := c.derive(key, m.size(), func(dst *buffer) { c.pack(m, dst, source(), offsets(m.depth, m.cols)) })
	c.multiply(m, weights, out, out.all(), x, from, f)
	return out
}

// A phase is the lines of a convolution's input, or the columns, that lie a stride apart, and so meet the same taps.
type phase struct {
	first int
	taps  []int // of the window
	shift []int // from a line's number within the phase to the line of the output that each tap links it to
}

func phasesOf(w graph.Window, side int) (phases []phase) {
	for first := range min(w.Stride, side) {
		p := phase{first: first}
		for tap := w.Size - 1; tap >= 0; tap-- {
			if distance := first + w.Padding - tap*w.Dilation; distance%w.Stride == 0 {
				p.taps, p.shift = append(p.taps, tap), append(p.shift, distance/w.Stride)
			}
		}
		phases = append(phases, p)
	}
	return phases
}

// convInputGrad is, for each phase, a convolution of the gradient with some taps of the reversed weights.
func (c *compiler) convInputGrad(n *graph.Node, grad, addend *value) *value {
	if c.narrow {
		return c.narrowInputGrad(n, grad)
	}
	w, out, b, f := n.Window, c.result(n), bundlingOf(n.Of).reversed(), finish{addend: addend}
	source := c.bundled(n.Of, true)
	if wino := c.winogradFor(n.Of, out.layout, false); wino != nil {
		c.winograd(wino, derivation{}, func() *buffer { return source }, true, out, grad, 2-w.Padding, f)
		return out
	}

	down, across, border := phasesOf(w, out.height), phasesOf(w, out.width), 0
	count := func(p phase, side int) int { return ceilDiv(side-p.first, w.Stride) }
	for axis, phases := range [][]phase{down, across} {
		for _, p := range phases {
			for _, shift := range p.shift {
				border = max(border, -shift, count(p, n.Shape[1+axis])+shift-n.Of.Shape[1+axis])
			}
		}
	}
	if slices.ContainsFunc(slices.Concat(down, across), func(p phase) bool { return p.taps == nil }) { // no tap reaches some pixels
		c.addPixels(out.layout, func(lo, hi int) {
			if addend == nil {
				clear(out.pixelRange(lo, hi))
			} else if addend.buffers[0] != out.buffers[0] {
				copy(out.pixelRange(lo, hi), addend.pixelRange(lo, hi))
			}
		})
	}
	grad = c.padded(grad, border)
	for _, y := range down {
		for _, x := range across {
			if y.taps == nil || x.taps == nil {
				continue
			}
			from, to, p := grad.all(), out.all(), patch{depth: b.in}
			from.height, from.width, from.origin = count(y, out.height), count(x, out.width), (border+y.shift[0])*grad.line()+(border+x.shift[0])*grad.pitch
			to = sweep{from.height, from.width, y.first*out.line() + x.first*out.pitch, to.imageStep, w.Stride * to.lineStep, w.Stride * to.across}
			var lines []int32
			for i, tapY := range y.taps {
				for j, tapX := range x.taps {
					p.runs = append(p.runs, int32((y.shift[i]-y.shift[0])*grad.line()+(x.shift[j]-x.shift[0])*grad.pitch))
					for channel := range b.in {
						lines = append(lines, int32(((tapY*w.Size+tapX)*b.in+channel)*b.pitch()))
					}
				}
			}
			m := newProduct(c.set, p, b)
			weights := c.buffer(m.size())
			c.pack(m, weights, source, lines)
			c.multiply(m, weights, out, to, grad, from, f)
		}
	}
	return out
}

// convWeightGrad shares out the blocks of the weight. A small one has too few, so the batch's pixels are also cut
// into groups, which only the shapes decide, and whose sums are added afterwards.
func (c *compiler) convWeightGrad(n *graph.Node, grad, x *value) {
	const enoughUnits, leastPoints = 16, 512
	if c.narrow {
		c.narrowWeightGrad(n, grad, x)
		return
	}
	if w := c.winogradFor(n.Of, grad.layout, false); w != nil {
		c.winogradWeightGrad(w, n, grad, x)
		return
	}
	b, s := bundlingOf(n.Of), c.slots[n.Weight]
	x = c.padded(x, n.Window.Padding)
	from, p := windows(n.Window, x.layout, grad.layout, b.in)
	o, size := c.newOuter(p, b), p.size()*b.pitch()
	groups := func(rows int) int { return max(1, min(enoughUnits/len(o.blocks), rows*grad.pixels()/leastPoints)) }
	sums, accumulate := c.gradient(n.Weight)
	direct := groups(c.MaxRows) == 1 && b.count == n.Of.Groups
	if !direct {
		sums, accumulate = c.buffer(groups(c.MaxRows)*size), false
	}
	c.add(step{
		size: func(rows int) (int, int) {
			return groups(rows) * len(o.blocks), rows * grad.pixels() * size / (groups(rows) * len(o.blocks))
		},
		run: func(worker, lo, hi int) {
			points, count := c.batch.Rows*grad.pixels(), groups(c.batch.Rows)
			for unit := lo; unit < hi; unit++ {
				group := unit / len(o.blocks)
				o.run(worker, &c.tables[worker], sums.data[group*size:], &o.blocks[unit%len(o.blocks)],
					operand{x.from(0), from}, operand{grad.from(0), grad.all()}, group*points/count, (group+1)*points/count, accumulate)
			}
		},
	})
	switch {
	case direct:
	case b.count == n.Of.Groups:
		c.sumParts(n.Weight, sums, grad.layout, groups)
	default:
		dst, accumulate := c.gradient(n.Weight)
		plane := size / s.taps
		c.each(s.taps, moveCost*plane, func(_, tap int) {
			sum := sums.data[tap*plane:][:plane]
			if sumRows(c.set, sum, sums.data[tap*plane:], groups(c.batch.Rows), size, false); !accumulate {
				clear(dst.data[tap*s.in*s.pitch():][:s.in*s.pitch()])
			}
			eachGrouped(s, n.Of.Groups, tap, func(at, in, out int) { dst.data[at] += sum[in%b.in*b.pitch()+out] })
		})
	}
}
