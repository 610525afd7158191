package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A phase is the lines of a convolution's input, or the columns, that lie a stride apart, and so meet the same taps.
type phase struct {
	first, count int
	taps         []int // of the window
	shift        []int // from a line's number within the phase to the line of the output that each tap links it to
}

func phasesOf(s side, pixels int) (phases []phase) {
	for first := range min(s.stride, pixels) {
		p := phase{first: first, count: ceilDiv(pixels-first, s.stride)}
		for tap := s.size - 1; tap >= 0; tap-- {
			distance := first + s.before - tap*s.dilation
			if distance%s.stride == 0 {
				p.taps, p.shift = append(p.taps, tap), append(p.shift, distance/s.stride)
			}
		}
		phases = append(phases, p)
	}
	return phases
}

// convInputGrad is, for each phase, a convolution of the gradient with some taps of the reversed weights.
func (c *compiler) convInputGrad(n *graph.Node) *value {
	grad := c.image(n.In[0])
	if c.narrow {
		return c.narrowInputGrad(n, grad)
	}
	w, b := windowOf(n.Of), bundlingOf(n.Of).reversed()
	out, f := c.result(n, grad)
	source := func() *buffer { return c.bundled(n.Of, true) }
	if c.training() { // all the phases share one copy
		bundled := source()
		source = func() *buffer { return bundled }
	}
	if wino := c.winogradFor(n.Of, out.layout, false); wino != nil {
		c.winograd(wino, derivation{}, source, true, out, grad, 2-w.x.before, f)
		return out
	}

	down, across := phasesOf(w.y, out.height), phasesOf(w.x, out.width)
	if slices.ContainsFunc(slices.Concat(down, across), func(p phase) bool { return p.taps == nil }) {
		c.addPixels(out.layout, moveCost, func(lo, hi int) { // for the pixels that no tap reaches
			switch {
			case f.addend == nil:
				clear(out.pixelRange(lo, hi))
			case f.addend.buffers[0] != out.buffers[0]:
				copy(out.pixelRange(lo, hi), f.addend.pixelRange(lo, hi))
			}
			if f.bias != nil {
				c.set.Combine(kernel.Add, out.pixelRange(lo, hi), out.pixelRange(lo, hi), f.bias.data)
			}
		})
	}
	top, left := overhang(down, grad.height), overhang(across, grad.width)
	border := window{side{before: top, after: top}, side{before: left, after: left}}
	if !c.checkLayout(grad.bordered(border)) {
		return out
	}
	grad = c.padded(grad, border)
	for _, y := range down {
		for _, x := range across {
			if y.taps == nil || x.taps == nil {
				continue
			}
			from, to := grad.all(), out.all()
			from.height, from.width, to.height, to.width = y.count, x.count, y.count, x.count
			from.origin = (top+y.shift[0])*grad.line() + (left+x.shift[0])*grad.pitch
			to.origin = y.first*out.line() + x.first*out.pitch
			to.lineStep, to.across = w.y.stride*to.lineStep, w.x.stride*to.across

			p := patch{depth: b.in}
			var lines []int32
			for i, tapY := range y.taps {
				for j, tapX := range x.taps {
					run := (y.shift[i]-y.shift[0])*grad.line() + (x.shift[j]-x.shift[0])*grad.pitch
					p.runs = append(p.runs, int32(run))
					for channel := range b.in {
						lines = append(lines, int32(((tapY*w.x.size+tapX)*b.in+channel)*b.pitch()))
					}
				}
			}
			m := newProduct(c.set, p, b)
			weights := c.derive(derivation{}, m.size(), func(dst *buffer) { c.pack(m, dst, source(), lines) })
			c.multiply(m, weights, out, to, grad, from, f)
		}
	}
	return out
}

// convTranspose is the gradient of the input of a convolution that has the same weight, and goes the other way.
func (c *compiler) convTranspose(n *graph.Node) *view {
	x, weight := n.In[0], n.In[1]
	if !c.isImage(n) || !weight.Shared || len(n.In) > 2 && !n.In[2].Shared {
		return nil
	}
	const longest = 1 << 12 // stride or side of the window. Compiling visits each tap for each phase.
	if w := windowOf(n); max(w.y.stride, w.x.stride, w.y.size, w.x.size) > longest {
		return nil
	}
	gradient := *n
	gradient.Of = &graph.Node{Op: graph.Conv, Attr: n.Attr, In: []*graph.Node{n, weight}, Shape: x.Shape}
	return c.convInputGrad(&gradient).view(n.Shape, 1)
}

// overhang returns how far some phases reach beyond either end of a gradient's side of some pixels.
func overhang(phases []phase, pixels int) (border int) {
	for _, p := range phases {
		for _, shift := range p.shift {
			border = max(border, -shift, p.count+shift-pixels)
		}
	}
	return border
}

// convWeightGrad shares out the blocks of the weight. A small one has too few, so the batch's pixels are also cut
// into groups, which only the shapes decide, and whose sums are added afterwards.
func (c *compiler) convWeightGrad(n *graph.Node) {
	const enoughUnits, leastPoints = 16, 512
	grad, x, weight := c.image(n.In[0]), c.patches(n.In[1]), n.Attr.(graph.Trained).Weight
	if c.narrow {
		c.narrowWeightGrad(n, grad, x)
		return
	}
	if w := c.winogradFor(n.Of, grad.layout, false); w != nil {
		c.winogradWeightGrad(w, n, grad, x)
		return
	}
	b, s := bundlingOf(n.Of), slotOf(weight)
	x = c.padded(x, windowOf(n.Of))
	from, p := windows(windowOf(n.Of), x.layout, grad.layout, b.in)
	o, size := c.newOuter(p, b), p.size()*b.pitch()
	groups := func(rows int) int { return max(1, min(enoughUnits/len(o.blocks), rows*grad.pixels()/leastPoints)) }
	sums, accumulate := c.gradient(weight)
	direct := groups(c.MaxRows) == 1 && b.count == groupsOf(n.Of)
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
				o.run(worker, &c.tables[worker], &outerTask{
					dst: sums.data[group*size:], block: &o.blocks[unit%len(o.blocks)], accumulate: accumulate,
					x: operand{x.from(0), from}, grad: operand{grad.from(0), grad.all()},
					lo: group * points / count, hi: (group + 1) * points / count,
				})
			}
		},
	})
	switch {
	case direct:
	case b.count == groupsOf(n.Of):
		c.sumParts(weight, sums, grad.layout, groups)
	default:
		dst, accumulate := c.gradient(weight)
		plane := size / s.taps
		c.each(s.taps, moveCost*plane, func(_, tap int) {
			sum := sums.data[tap*plane:][:plane]
			sumRows(c.set, sum, sums.data[tap*plane:], groups(c.batch.Rows), size, false)
			if !accumulate {
				clear(dst.data[tap*s.in*s.pitch():][:s.in*s.pitch()])
			}
			eachGrouped(s, groupsOf(n.Of), tap, func(at, in, out int) { dst.data[at] += sum[in%b.in*b.pitch()+out] })
		})
	}
}
