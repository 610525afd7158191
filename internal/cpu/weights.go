package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// weight returns a parameter's values, or nil if there is no parameter.
func (c *compiler) weight(p *graph.Param) []float32 {
	if p == nil {
		return nil
	}
	return c.slots[p].of(c.weights)
}

// transposed appends a step that copies a weight as [taps][out][in], which is how the gradient of
// a layer's input reads it.
func (c *compiler) transposed(p *graph.Param) []float32 {
	s := c.slots[p]
	pitch := roundUp(s.in, kernel.Lanes)
	src, dst, strips := s.of(c.weights), aligned(s.taps*s.out*pitch), ceilDiv(s.out, cacheLine)
	c.add(step{
		size: func(int) (int, int) { return s.taps * strips, moveCost * cacheLine * s.in },
		run: func(_, lo, hi int) {
			for unit := lo; unit < hi; unit++ {
				tap, o := unit/strips, unit%strips*cacheLine
				c.set.Transpose(dst[(tap*s.out+o)*pitch:], src[tap*s.in*s.pitch()+o:], s.in, min(cacheLine, s.out-o), pitch, s.pitch())
			}
		},
	})
	return dst
}

// like returns weights whose lines are laid out as pixels of l. If that is interleaved, it appends a step that
// repeats each weight for every lane.
func (c *compiler) like(l layout, weights []float32) []float32 {
	if l.rows == 1 || weights == nil {
		return weights
	}
	pitch := roundUp(l.channels, kernel.Lanes)
	lines := len(weights) / pitch
	dst := aligned(lines * l.pitch)
	c.add(step{
		size: func(int) (int, int) { return lines, moveCost * l.pitch },
		run: func(_, lo, hi int) {
			for line := lo; line < hi; line++ {
				for i, w := range weights[line*pitch:][:l.channels] {
					lanes := dst[line*l.pitch+i*l.rows:][:l.rows]
					for j := range lanes {
						lanes[j] = w
					}
				}
			}
		},
	})
	return dst
}
