package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// gradient returns a parameter's gradient, for a step that is about to be added.
// If a layer is used twice, the later step must add to what the earlier one wrote.
func (c *compiler) gradient(p *graph.Param) (grad []float32, accumulate bool) {
	_, accumulate = c.lastGrad[p]
	c.lastGrad[p] = len(c.steps)
	return c.slots[p].of(c.grads), accumulate
}

var (
	one    = []float32{1}
	oneRow = []int32{0}
	oneTap = []kernel.Tap{{}}
)

// sumRows sums count rows of x, which lie step apart, into dst.
func sumRows(set kernel.Set, dst, x []float32, count, step int, accumulate bool) {
	set.Product(dst, one, x, nil, &kernel.Product{
		Rows: oneRow, Cols: len(dst), Taps: oneTap, Depth: count, BStep: step, Accumulate: accumulate,
	})
}

// biasGrad sums over blocks and then over pixels, which keeps each chain of roundings short.
func (c *compiler) biasGrad(n *graph.Node, grad *value) {
	sums := c.buffer(grad.size())
	c.add(step{
		size: func(rows int) (int, int) { return grad.pixels(), moveCost * grad.count(rows) * grad.pitch },
		run: func(_, lo, hi int) {
			blocks := grad.count(c.batch.Rows)
			sumRows(c.set, sums.data[lo*grad.pitch:hi*grad.pitch], grad.blocks(0, blocks)[lo*grad.pitch:], blocks, grad.size(), false)
		},
	}, grad)
	c.sumParts(n.Bias, sums, grad.layout, func(int) int { return grad.pixels() })
}

// sumParts appends a step that adds up a parameter's gradient from parts, in each of which a line is
// laid out as a pixel of l. If that is interleaved, its lanes are added too.
func (c *compiler) sumParts(p *graph.Param, parts *buffer, l layout, count func(rows int) int) {
	s := c.slots[p]
	dst, accumulate := c.gradient(p)
	lines := s.taps * s.in
	c.add(step{
		size: func(rows int) (int, int) { return lines, moveCost * count(rows) * l.pitch },
		run: func(_, lo, hi int) {
			dst, src := dst[lo*s.pitch():hi*s.pitch()], parts.data[lo*l.pitch:]
			if l.rows == 1 {
				sumRows(c.set, dst, src, count(c.batch.Rows), lines*l.pitch, accumulate)
				return
			}
			sumRows(c.set, src[:(hi-lo)*l.pitch], src, count(c.batch.Rows), lines*l.pitch, false)
			if !accumulate {
				clear(dst)
			}
			for i := range (hi - lo) * s.out {
				var sum float32
				for _, x := range src[i*l.rows:][:l.rows] {
					sum += x
				}
				dst[i/s.out*s.pitch()+i%s.out] += sum
			}
		},
	}, parts.value())
}

// bucketSize is the least number of gradients, 1 MiB, that is handed to the ranks before the backward pass ends.
const bucketSize = 1 << 18

// planBuckets cuts the gradients into buckets, from the end of the block, which the backward pass finishes first.
func (c *compiler) planBuckets() {
	end, ready := len(c.grads), 0
	for _, p := range slices.Backward(c.params) {
		ready = max(ready, c.lastGrad[p])
		if start := c.slots[p].offset; start == 0 || end-start >= bucketSize {
			c.buckets = append(c.buckets, c.grads[start:end])
			c.steps[ready].buckets = len(c.buckets)
			end = start
		}
	}
}

// planUpdate covers the parameters that have a gradient. As in PyTorch, the others do not even decay.
func (c *compiler) planUpdate() {
	const chunk = 4 << 10
	type span struct{ lo, hi int }
	var spans []span
	for _, p := range c.params {
		if _, ok := c.lastGrad[p]; ok {
			s := c.slots[p]
			for lo, end := s.offset, s.offset+s.size(); lo < end; lo += chunk {
				spans = append(spans, span{lo, min(lo+chunk, end)})
			}
		}
	}
	velocities := aligned(len(c.weights))
	c.updateStep = &step{
		size: func(int) (int, int) { return len(spans), 3 * moveCost * chunk },
		run: func(_, lo, hi int) {
			for _, s := range spans[lo:hi] {
				c.set.SGD(c.weights[s.lo:s.hi], velocities[s.lo:], c.grads[s.lo:], c.rule.LR, c.rule.Momentum, c.rule.WeightDecay)
			}
		},
	}
}
