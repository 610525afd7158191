package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// In training, a Linear on many pixels, such as a transformer's tokens, packs its operands and reads formulas.

// isDense reports whether a node is such a Linear.
func (c *compiler) isDense(n *graph.Node) bool {
	const leastPixels, leastSide = 48, 32 // which pay for packing
	if !c.training() || c.narrow || n.Op != graph.Linear || !n.IsLayer() || len(n.Shape) < 3 {
		return false
	}
	out, in := n.In[1].Shape[0], n.In[1].Shape[1]
	return c.MaxRows*graph.Size(n.Shape)/out >= leastPixels && min(in, out) >= leastSide
}

// lazyLines is lines, for a step that can read a formula.
func (c *compiler) lazyLines(n *graph.Node) *value { return c.lazily(n, len(n.Shape)-1) }

func (c *compiler) denseLinear(n *graph.Node) *value {
	x, out := c.lazyLines(n.In[0]), c.stored(c.layoutOf(n.Shape, len(n.Shape)-1))
	m := newProduct(c.set, patch{oneRow, x.channels}, bundling{1, x.channels, out.channels})
	weights := c.buffer(m.size())
	c.pack(m, weights, c.matrix(n.In[1]), offsets(m.depth, m.cols))
	c.multiplyPixels(m, weights, out, x, c.weight(n.Operand(2)))
	return out
}

func (c *compiler) denseInputGrad(n *graph.Node) *value {
	grad, out := c.lines(n.In[0]), c.stored(c.layoutOf(n.Shape, len(n.Shape)-1))
	m := newProduct(c.set, patch{oneRow, grad.channels}, bundling{1, grad.channels, out.channels})
	matrix, weights := c.matrix(n.Of.In[1]), c.buffer(m.size())
	c.each(m.panels(), moveCost*m.depth*m.panel, func(_, panel int) {
		dst, first := weights.data[panel*m.depth*m.panel:][:m.depth*m.panel], panel*m.panel
		lines := min(m.panel, out.channels-first)
		if lines < m.panel {
			clear(dst)
		}
		c.set.Transpose(dst, matrix.data[first*grad.pitch:], lines, m.depth, m.panel, grad.pitch)
	})
	c.multiplyPixels(m, weights, out, grad, nil)
	return out
}

// A sequel is the element-wise work that follows a product on each block of pixels, while that is in the cache.
type sequel struct {
	stage  int
	out    *value // the last that it writes
	visits []func(worker, lo, hi int)
}

// multiplyPixels appends a step that multiplies each pixel of x by packed weights. Each worker takes whole pixels,
// unless there are too few.
func (c *compiler) multiplyPixels(m *product, weights *buffer, out, x *value, bias *buffer) {
	const tile, most = 12, 96 // pixels: in whole tiles of any shape, and in a block, which stays in the cache
	if !c.sharesPixels(out.points(c.MaxRows)) {
		if x.formula != nil {
			x = c.store(c.stored(x.layout), x)
		}
		c.multiply(m, weights, out, out.all(), x, x.all(), finish{bias: bias})
		return
	}

	var room []*buffer
	if x.formula != nil {
		room = c.private(most * x.pitch)
	}
	rows, then := offsets(most, x.pitch), &sequel{stage: len(c.stages), out: out}
	blocks := func(rows int) int {
		tiles := ceilDiv(out.points(rows), tile)
		return min(roundUp(ceilDiv(tiles, most/tile), c.Threads), tiles)
	}
	c.sequel = then
	c.add(step{
		size: func(rows int) (int, int) { return blocks(rows), out.points(rows) / blocks(rows) * m.size() },
		run: func(worker, first, end int) {
			points, count := out.points(c.batch.Rows), blocks(c.batch.Rows)
			edge := func(block int) int { return min(block*ceilDiv(points, tile)/count*tile, points) }
			for block := first; block < end; block++ {
				lo, hi := edge(block), edge(block+1)
				t := task{
					dst: out.from(lo * out.pitch), step: out.pitch, rows: rows[:hi-lo],
					weights: weights.data, bias: bias.values(), hi: m.panels(),
				}
				if room != nil {
					t.src = room[worker].data
					x.fill(t.src, c.rooms[worker], lo, hi)
				} else {
					t.src = x.pixelRange(lo, hi)
				}
				m.run(&t)
				for _, visit := range then.visits {
					visit(worker, lo, hi)
				}
			}
		},
	})
}

// follow adds the fill of out to the last stage's sequel, if that writes what the formula of x reads.
// It reports whether it did.
func (c *compiler) follow(out, x *value, fill func(worker, lo, hi int)) bool {
	s := c.sequel
	if s == nil || s.stage != len(c.stages)-1 || len(c.steps) > 0 || s.out.layout != x.layout {
		return false
	}
	if !slices.Contains(x.buffers, s.out.buffers[0]) {
		return false
	}
	s.out, s.visits = out, append(s.visits, fill)
	out.buffers[0].first = min(out.buffers[0].first, s.stage)
	return true
}
