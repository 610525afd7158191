package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// bucketSize is the least number of gradients, 1 MiB, that is handed to the ranks before the backward pass ends.
const bucketSize = 1 << 18

// A span is a range of the flat blocks.
type span struct{ lo, hi int }

// An exchange gathers gradients over the parts of a step, and over the ranks.
type exchange struct {
	buckets []span
	held    []float32 // the sum of this step's earlier parts; made on first use
	holding bool
}

// planBuckets cuts the gradients into buckets, from the end of the block, which the backward pass finishes first.
func (c *compiler) planBuckets() {
	ready := 0
	for _, p := range slices.Backward(c.params) {
		last, learns := c.lastGrad[p]
		if !learns {
			continue
		}
		s, n := c.slots[p], len(c.buckets)
		end := s.offset + roundUp(s.size(), cacheLine)
		if n > 0 && c.buckets[n-1].lo == end && c.buckets[n-1].hi-end < bucketSize {
			c.buckets[n-1].lo = s.offset // the last bucket grows, so it is not complete as early
			c.stages[ready].buckets = n - 1
		} else {
			c.buckets = append(c.buckets, span{s.offset, end})
		}
		ready = max(ready, last)
		c.stages[ready].buckets = len(c.buckets)
	}
}

// finish passes on a bucket that the backward pass is done with.
func (p *plan) finish(bucket int) error {
	b := p.buckets[bucket]
	grads := p.grads.data[b.lo:b.hi]
	if p.holding {
		p.set.Add(grads, grads, p.held[b.lo:])
	}
	switch {
	case p.batch.More:
		if p.held == nil {
			p.held = aligned(p.grads.size)
		}
		copy(p.held[b.lo:], grads)
	case p.Ranks != nil:
		return p.Ranks.SumGradients(grads)
	}
	return nil
}

func (p *plan) Gradient(param *graph.Param, dst []float32) error {
	p.slots[param].read(p.set, dst, p.grads.data)
	return nil
}
