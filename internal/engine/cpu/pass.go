package cpu

import (
	"math/bits"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A pass is one step that does the work of several nodes, a band of an image at a time. So what one of them wrote or
// read is still in the cache for the next: a convolution's result for the sums of its batch norm, or a gradient for
// both the weight's and the input's.
type pass struct {
	images, bands int // in a row, and in an image
	cost          int // of an image
	stage         int
	visits        []func(worker int, b band)
	readers       []*reader

	// A pass that sums a weight's gradient cuts the batch's bands into groups, each with a sum of its own.
	// Only the shapes decide them. In any other pass, each band is a group.
	groups func(rows int) int

	out    *value    // the last that it writes, if any
	around []*buffer // those that it reads beyond a band's own lines
}

// A band is one of the count strips of lines into which an image of any height is cut.
type band struct {
	image, index, count int
	group               int
	opens               bool // it is the first of its group
}

func (b band) lines(l layout) (top, bottom int) {
	return b.index * l.height / b.count, (b.index + 1) * l.height / b.count
}

// pixels returns the band's pixels, counted through the batch.
func (b band) pixels(l layout) (lo, hi int) {
	top, bottom := b.lines(l)
	return b.image*l.pixels() + top*l.width, b.image*l.pixels() + bottom*l.width
}

// isBanded reports whether a convolution, and its gradients, are lowered as passes.
func (c *compiler) isBanded(n *graph.Node) bool {
	return c.training() && !c.narrow && n.Op == graph.Conv && n.IsLayer() && c.isImage(n) &&
		(isDepthwise(n) || isSmallPointwise(n))
}

// sharePass reports whether two nodes are the gradients of one convolution's weight and input.
func sharePass(a, b *graph.Node) bool {
	return a.Op == graph.ConvWeightGrad && b.Op == graph.ConvInputGrad && a.Of == b.Of
}

// newPass appends an empty pass over the images of a convolution.
func (c *compiler) newPass(conv *graph.Node) *pass {
	const (
		mostElements = 16 << 10 // of which a band has a few times as many in the second-level cache
		leastPixels  = 48       // which pay for reading the weights
	)
	in, out := c.layoutOf(conv.In[0].Shape, 1), c.layoutOf(conv.Shape, 1)
	bands := min(ceilDiv(max(in.size(), out.size()), mostElements), out.pixels()/leastPixels, in.height, out.height)
	p := &pass{images: out.images, bands: max(bands, 1), stage: len(c.stages)}
	p.groups = p.count
	c.pass = p
	c.add(step{
		size: func(rows int) (int, int) { return p.groups(rows), rows * p.images * p.cost / p.groups(rows) },
		run:  func(worker, lo, hi int) { p.run(worker, c.batch.Rows, lo, hi) },
	})
	return p
}

// count returns the bands in a batch.
func (p *pass) count(rows int) int { return rows * p.images * p.bands }

func (p *pass) run(worker, rows, lo, hi int) {
	for _, r := range p.readers {
		r.held[worker] = heldLines{}
	}
	count, groups := p.count(rows), p.groups(rows)
	for group := lo; group < hi; group++ {
		first := group * count / groups
		for i := first; i < (group+1)*count/groups; i++ {
			for _, visit := range p.visits {
				visit(worker, band{image: i / p.bands, index: i % p.bands, count: p.bands, group: group, opens: i == first})
			}
		}
	}
}

// openPass returns the pass of the last stage, if no later node has a step yet.
func (c *compiler) openPass() *pass {
	if c.pass == nil || c.pass.stage != len(c.stages)-1 || len(c.steps) > 0 {
		return nil
	}
	return c.pass
}

// passBefore returns the open pass if it writes what x is made of, and may go on to read x and write out, which may be
// nil, pixel by pixel.
func (c *compiler) passBefore(out, x *value) *pass {
	p := c.openPass()
	if p == nil || p.out == nil || p.out.layout != x.layout || !slices.Contains(x.buffers, p.out.buffers[0]) {
		return nil
	}
	if out != nil && slices.Contains(p.around, out.buffers[0]) {
		return nil
	}
	return p
}

// join adds work to a pass, whose cost is that of an image. The buffers made since then must live during it.
func (c *compiler) join(p *pass, cost int, visit func(worker int, b band)) {
	p.visits, p.cost = append(p.visits, visit), p.cost+cost
	for _, b := range c.buffers {
		b.first = min(b.first, p.stage)
	}
}

// inputGradPass returns the pass for the gradient of a convolution's input, which is that of the weight's if it can be.
// The steps that prepare appends may read only weights, and run before it.
func (c *compiler) inputGradPass(n *graph.Node, prepare func()) *pass {
	p := c.openPass()
	if p == nil || !sharePass(c.stages[p.stage].Node, n) {
		prepare()
		return c.newPass(n.Of)
	}
	s := &c.stages[p.stage]
	s.steps, s.With = append(c.apart(prepare), s.steps...), n
	return p
}

// weightGradPass appends a pass in which add adds what a band gives to the gradient of a convolution's weight.
func (c *compiler) weightGradPass(n *graph.Node, plan func(p *pass) (add func(sums []float32, worker int, b band))) {
	const mostGroups, leastPixels = 64, 64
	weight := n.Attr.(graph.Trained).Weight
	in, out, size := c.layoutOf(n.In[1].Shape, 1), c.layoutOf(n.Of.Shape, 1), slotOf(weight).size()
	least := max(leastPixels, 4*size/(in.pitch+out.pitch)) // so that the sums are small beside the images

	p := c.newPass(n.Of)
	p.groups = func(rows int) int {
		groups := min(mostGroups, p.count(rows), max(1, out.points(rows)/least))
		return 1 << (bits.Len(uint(groups)) - 1) // which most teams share evenly
	}
	add, parts := plan(p), c.buffer(p.groups(c.MaxRows)*size)
	c.join(p, out.pixels()*size, func(worker int, b band) {
		sums := parts.data[b.group*size:][:size]
		if b.opens {
			clear(sums)
		}
		add(sums, worker, b)
	})
	c.sumParts(weight, parts, out, p.groups)
}

// A reader gives the lines of a value that each band of a pass needs. Those of a formula it computes once, as far as
// a worker's bands follow each other.
type reader struct {
	*value
	reach   func(b band) (top, bottom int)
	buffers []*buffer
	rooms   [][]float32
	held    []heldLines
}

// heldLines says what a worker's buffer holds.
type heldLines struct {
	image, top, bottom int
	_                  [40]byte // keeps each to a cache line
}

// reader returns one for x, or the one that the pass has already, which must have the same reach.
func (c *compiler) reader(p *pass, x *value, reach func(b band) (top, bottom int)) *reader {
	r := &reader{value: x, reach: reach, rooms: c.rooms}
	if x.formula == nil {
		return r
	}
	if i := slices.IndexFunc(p.readers, func(r *reader) bool { return r.value == x }); i >= 0 {
		return p.readers[i]
	}
	most := 0
	for i := range p.bands {
		top, bottom := reach(band{index: i, count: p.bands})
		most = max(most, bottom-top)
	}
	r.buffers, r.held = c.private(most*x.line()), make([]heldLines, c.Threads)
	p.readers = append(p.readers, r)
	return r
}

// read returns at least the lines that a band needs, and the number of the first.
func (r *reader) read(worker int, b band) (lines []float32, top int) {
	top, bottom := r.reach(b)
	if r.formula == nil {
		return r.blocks(b.image, b.image+1)[top*r.line():], top
	}
	held, buffer, kept := &r.held[worker], r.buffers[worker].data, top
	if held.image == b.image && held.top <= top && top < held.bottom {
		kept = min(held.bottom, bottom)
		if held.top < top {
			copy(buffer, buffer[(top-held.top)*r.line():(kept-held.top)*r.line()])
		}
	}
	first := b.image * r.pixels()
	r.fill(buffer[(kept-top)*r.line():], r.rooms[worker], first+kept*r.width, first+bottom*r.width)
	*held = heldLines{image: b.image, top: top, bottom: bottom}
	return buffer[:(bottom-top)*r.line()], top
}
