package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// gradient returns a parameter's gradient, for the node that is being lowered.
// If a layer is used twice, the later node must add to what the earlier one wrote.
func (c *compiler) gradient(p *graph.Param) (grad *buffer, accumulate bool) {
	if p.StandIn {
		c.standIns[p] = c.buffer(slotOf(p).size() + slack)
		return c.standIns[p].part(0, slotOf(p).size()), false
	}
	_, accumulate = c.lastGrad[p]
	return c.grads.part(c.slots[p].offset, c.slots[p].size()), accumulate
}

func when(condition bool, x []float32) []float32 {
	if condition {
		return x
	}
	return nil
}

var (
	one    = []float32{1}
	oneRow = []int32{0}
	oneTap = []kernel.Tap{{}}
)

// sumRows sums count rows of x, which lie step apart, into dst.
func sumRows(set kernel.Set, dst, x []float32, count, step int, accumulate bool) {
	scaledSum(set, dst, x, one, count, step, accumulate)
}

// scaledSum is sumRows, with each term times the one number in scale.
func scaledSum(set kernel.Set, dst, x, scale []float32, count, step int, accumulate bool) {
	set.GEMM(dst, scale, x, nil, &kernel.GEMM{
		Rows: oneRow, Cols: len(dst), Taps: oneTap, Depth: count, BStep: step, Addend: when(accumulate, dst),
	})
}

// biasGrad sums over blocks and then over pixels, which keeps each chain of roundings short.
func (c *compiler) biasGrad(n *graph.Node) {
	grad := c.laid(n.In[0], n.Of.ChannelAxis())
	sums := c.buffer(grad.size())
	c.add(step{
		size: func(rows int) (int, int) { return grad.pixels(), moveCost * grad.count(rows) * grad.pitch },
		run: func(_, lo, hi int) {
			blocks := grad.count(c.batch.Rows)
			dst, src := sums.data[lo*grad.pitch:hi*grad.pitch], grad.blocks(0, blocks)[lo*grad.pitch:]
			sumRows(c.set, dst, src, blocks, grad.size(), false)
		},
	})
	c.sumParts(n.Attr.(graph.Trained).Bias, sums, grad.layout, func(int) int { return grad.pixels() })
}

// sumParts appends a step that adds up a parameter's gradient from parts, in each of which a line is
// laid out as a pixel of l. If that is interleaved, its lanes are added too.
func (c *compiler) sumParts(p *graph.Param, parts *buffer, l layout, count func(rows int) int) {
	s := slotOf(p)
	dst, accumulate := c.gradient(p)
	lines := s.taps * s.in
	c.add(step{
		size: func(rows int) (int, int) { return lines, moveCost * count(rows) * l.pitch },
		run: func(_, lo, hi int) {
			dst, src := dst.data[lo*s.pitch():hi*s.pitch()], parts.data[lo*l.pitch:]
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
	})
}
