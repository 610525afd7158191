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

// biasGrad sums over rows and then over pixels, which keeps each chain of roundings short.
func (c *compiler) biasGrad(n *graph.Node, grad *value) {
	sums := c.buffer(grad.size())
	c.add(step{
		size: func(rows int) (int, int) { return grad.pixels(), moveCost * rows * grad.pitch },
		run: func(_, lo, hi int) {
			dst := sums.data[lo*grad.pitch : hi*grad.pitch]
			sumRows(c.set, dst, grad.rows(0, c.batch.Rows)[lo*grad.pitch:], c.batch.Rows, grad.size(), false)
		},
	}, grad)
	dst, accumulate := c.gradient(n.Bias)
	c.addSerial(func() { sumRows(c.set, dst, sums.data, grad.pixels(), grad.pitch, accumulate) }, sums.value())
}

// addSerial appends a step that is too small to share.
func (c *compiler) addSerial(run func(), values ...*value) {
	c.add(step{size: func(int) (int, int) { return 1, 0 }, run: func(_, _, _ int) { run() }}, values...)
}

// transposed appends a step that copies a weight as [taps][out][in], which is how the gradient of
// a layer's input reads it. The input's channels are padded to pitch.
func (c *compiler) transposed(p *graph.Param, pitch int) []float32 {
	s := c.slots[p]
	src, dst, blocks := s.of(c.weights), aligned(s.taps*s.out*pitch), ceilDiv(s.out, cacheLine)
	c.add(step{
		size: func(int) (int, int) { return s.taps * blocks, moveCost * cacheLine * s.in },
		run: func(_, lo, hi int) {
			for unit := lo; unit < hi; unit++ {
				tap, o := unit/blocks, unit%blocks*cacheLine
				c.set.Transpose(dst[(tap*s.out+o)*pitch:], src[tap*s.in*s.pitch()+o:], s.in, min(cacheLine, s.out-o), pitch, s.pitch())
			}
		},
	})
	return dst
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
