package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// chunkPixels is the most pixels in a chunk, for which a panel stays in the first-level cache.
const chunkPixels = 224

// A panelled value is packed a chunk of pixels at a time, as [panel][pixel][channel of the panel].
type panelled struct {
	*value
	width, step int // of a panel, and from one to the next
	rows        []int32
}

func newPanelled(x *value, width int) panelled {
	step := (chunkPixels + 1) * width // not a power of two, which the cache would mind
	return panelled{value: x, width: width, step: step, rows: offsets(max(1, turn/x.pitch), x.pitch)}
}

func (p panelled) panels() int { return ceilDiv(p.pitch, p.width) }

// load packs some pixels into a chunk that begins at origin.
func (p panelled) load(set kernel.Set, chunk, room []float32, origin, first, end int) {
	p.turns(first, end, func(lo, hi int) {
		set.Pack(chunk[(lo-origin)*p.width:], p.at(room, lo, hi), p.rows[:hi-lo], p.pitch, p.width, p.step)
	})
}

// ahead returns the memory that most of loading some pixels will read.
func (p panelled) ahead(lo, hi int) []float32 {
	if len(p.sources) > 0 {
		return p.sources[0].pixelRange(lo, hi)
	}
	if p.formula != nil {
		return nil
	}
	return p.pixelRange(lo, hi)
}

// A denseSum adds up the gradients of a Linear's weight and bias, from chunks that hold its input and then the
// gradient of its result. A block of the weight is a slab of its lines, by a panel.
type denseSum struct {
	set     kernel.Set
	x, grad panelled
	slab    []int32 // where each line of a slab lies in a chunk
}

func newDenseSum(set kernel.Set, x, grad *value) *denseSum {
	const slab = 96 // whole tiles of any shape
	s := &denseSum{set: set, x: newPanelled(x, kernel.Lanes), grad: newPanelled(grad, set.PanelFor(grad.pitch, 0))}
	s.slab = grid(slab/s.x.width, s.x.width, s.x.step, 1)
	return s
}

func (s *denseSum) gradOffset() int { return roundUp(s.x.panels()*s.x.step, cacheLine) }

func (s *denseSum) chunkSize() int { return s.gradOffset() + s.grad.panels()*s.grad.step }

func (s *denseSum) blocks() int { return ceilDiv(s.x.channels, len(s.slab)) * s.grad.panels() }

func (s *denseSum) load(chunk, room []float32, origin, lo, hi int) {
	s.x.load(s.set, chunk, room, origin, lo, hi)
	s.grad.load(s.set, chunk[s.gradOffset():], room, origin, lo, hi)
}

// A denseTask is a chunk, and the sums that it adds to or begins.
type denseTask struct {
	chunk                    []float32
	pixels                   int
	weight, bias             []float32 // the bias may be nil
	addsToWeight, addsToBias bool
}

// run does one block of a task, and meanwhile fetches some memory.
func (s *denseSum) run(t *denseTask, block int, ahead []float32) {
	line, panel := block/s.grad.panels()*len(s.slab), block%s.grad.panels()
	column, grads := panel*s.grad.width, s.panel(t, panel)
	dst, cols := t.weight[line*s.grad.pitch+column:], min(s.grad.width, s.grad.pitch-column)
	s.set.GEMM(dst, t.chunk[line/s.x.width*s.x.step:], grads, nil, &kernel.GEMM{
		Rows: s.slab[:min(len(s.slab), s.x.channels-line)], Cols: cols, Taps: oneTap, Depth: t.pixels,
		AStep: s.x.width, BStep: s.grad.width, CStep: s.grad.pitch, Addend: when(t.addsToWeight, dst), Prefetch: ahead,
	})
	if line == 0 && t.bias != nil {
		sumRows(s.set, t.bias[column:][:cols], grads, t.pixels, s.grad.width, t.addsToBias)
	}
}

// panel returns the gradients that a block reads.
func (s *denseSum) panel(t *denseTask, block int) []float32 {
	return t.chunk[s.gradOffset()+block%s.grad.panels()*s.grad.step:][:t.pixels*s.grad.width]
}

// denseWeightGrad lets the shapes alone decide how the sums are cut.
func (c *compiler) denseWeightGrad(n *graph.Node) {
	const smallWeight = 256 << 10 // elements
	grad, x, trained := c.lines(n.In[0]), c.lazyLines(n.In[1]), n.Attr.(graph.Trained)
	if x.pitch*grad.pitch <= smallWeight && x.points(c.MaxRows) >= mostDenseGroups*leastDenseGroup {
		c.sumByGroups(trained, x, grad)
	} else {
		c.sumByBlocks(trained, x, grad)
	}
}

// sumByBlocks takes one chunk at a time. Workers first share its pixels, to compute and pack each just once, and then
// the blocks of the weight.
func (c *compiler) sumByBlocks(trained graph.Trained, x, grad *value) {
	const together = 16 // pixels in a unit of packing
	s := newDenseSum(c.set, x, grad)
	chunk := c.buffer(s.chunkSize())
	weight, addsToWeight := c.gradient(trained.Weight)
	var bias *buffer
	var addsToBias bool
	if trained.Bias != nil {
		bias, addsToBias = c.gradient(trained.Bias)
	}

	var t denseTask
	var origin int
	steps := c.apart(func() {
		units := func(int) int { return ceilDiv(t.pixels, together) }
		c.addUnits(units, 4*moveCost*together*(x.pitch+grad.pitch), func(worker, unit int) {
			s.load(t.chunk, c.rooms[worker], origin, origin+unit*together, origin+min((unit+1)*together, t.pixels))
		})
		c.each(s.blocks(), len(s.slab)*s.grad.step, func(_, block int) { s.run(&t, block, s.panel(&t, block+1)) })
	})
	c.add(step{lead: func() error {
		total := x.points(c.batch.Rows)
		origin, t = 0, denseTask{chunk.data, 0, weight.data, bias.values(), addsToWeight, addsToBias}
		for chunks := ceilDiv(total, chunkPixels); chunks > 0; chunks-- {
			t.pixels = ceilDiv(total-origin, chunks)
			if err := c.run(steps); err != nil {
				return err
			}
			origin, t.addsToWeight, t.addsToBias = origin+t.pixels, true, true
		}
		return nil
	}})
}

// The most groups into which pixels are cut, and the pixels that pay for a group's own sums.
const mostDenseGroups, leastDenseGroup = 16, 384

// sumByGroups gives each group of pixels its own sums, so that a chunk stays within one worker's cache.
func (c *compiler) sumByGroups(trained graph.Trained, x, grad *value) {
	s, size := newDenseSum(c.set, x, grad), slotOf(trained.Weight).size()
	chunks := c.private(s.chunkSize())
	weights, biases := c.buffer(mostDenseGroups*size), c.buffer(mostDenseGroups*grad.pitch)
	groups := func(rows int) int { return min(mostDenseGroups, ceilDiv(x.points(rows), leastDenseGroup)) }
	c.addUnits(groups, leastDenseGroup*size, func(worker, group int) {
		total, count := x.points(c.batch.Rows), groups(c.batch.Rows)
		t := denseTask{chunk: chunks[worker].data}
		t.weight, t.bias = weights.data[group*size:], biases.data[group*grad.pitch:]
		lo, end := group*total/count, (group+1)*total/count
		for parts := ceilDiv(end-lo, chunkPixels); parts > 0; parts-- {
			t.pixels = ceilDiv(end-lo, parts)
			s.load(t.chunk, c.rooms[worker], lo, lo, lo+t.pixels)
			lo += t.pixels
			next := min(lo+t.pixels, total)
			ahead := [2][]float32{s.x.ahead(lo, next), s.grad.ahead(lo, next)}
			for block := range s.blocks() {
				s.run(&t, block, shareOf(ahead, block, max(s.blocks(), 2)))
			}
			t.addsToWeight, t.addsToBias = true, true
		}
	})
	c.sumParts(trained.Weight, weights, grad.layout, groups)
	if trained.Bias != nil {
		c.sumParts(trained.Bias, biases, grad.layout, groups)
	}
}
