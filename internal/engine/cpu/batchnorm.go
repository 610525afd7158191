package cpu

import (
	"math"
	"slices"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// A norm holds what a batch norm found of each channel, for the rest of the run.
type norm struct {
	*graph.Node
	scale, shift, mean []float32
	inverse            []float64 // of the deviation
	count              float64   // of each channel's values, or 0 if the running statistics were used
	slope, offset      []float32 // of the input's gradient
}

// runningAffine returns the scales and then the shifts that apply a batch norm after a bias, for inference.
func (c *compiler) runningAffine(n *graph.Norm, bias *graph.Param) *buffer {
	pitch, added := c.slots[n.Mean].pitch(), c.weight(bias).values()
	gamma, beta, mean, variance := c.weight(n.Scale).data, c.weight(n.Shift).data, c.weight(n.Mean).data, c.weight(n.Var).data
	return c.derive(derivation{bias, n.Mean, -1}, 2*pitch, func(dst *buffer) {
		c.each(1, 0, func(_, _ int) {
			for i := range n.Mean.Shape[0] {
				scale, centre := float64(gamma[i])/math.Sqrt(float64(variance[i])+n.Eps), float64(mean[i])
				if added != nil {
					centre -= float64(added[i])
				}
				dst.data[i], dst.data[pitch+i] = float32(scale), float32(float64(beta[i])-centre*scale)
			}
		})
	})
}

// A channelSums takes two sums for each channel, over the pixels of the batch. Parts that only the shapes decide
// are summed in float32, and then added in float64.
type channelSums struct {
	layout
	parts  *buffer
	totals []float64 // the first sums, the second, and a count
}

func (s *channelSums) partCount(rows int) int {
	const most, least, enough = 512, 32, 32
	pixels := rows * s.pixels()
	return max(ceilDiv(pixels, most), min(ceilDiv(pixels, least), enough))
}

func (s *channelSums) part(i, rows int) (first, second []float32, lo, hi int) {
	pixels, count := rows*s.pixels(), s.partCount(rows)
	return s.parts.data[2*i*s.pitch:][:s.pitch], s.parts.data[(2*i+1)*s.pitch:][:s.pitch], i * pixels / count, (i + 1) * pixels / count
}

// sumChannels appends the steps. If the sums are of differences from each part's first pixel of x, and of their
// squares, it turns them into those of the values.
func (c *compiler) sumChannels(l layout, x *value, sum func(first, second []float32, lo, hi int)) []float64 {
	s := &channelSums{layout: l, totals: make([]float64, 2*l.pitch+1)}
	s.parts = c.buffer(2 * l.pitch * s.partCount(c.MaxRows))
	c.add(step{lead: func() error { clear(s.totals); return nil }})
	c.add(step{
		size: func(rows int) (int, int) { return s.partCount(rows), moveCost * rows * l.size() / s.partCount(rows) },
		run: func(_, lo, hi int) {
			for i := lo; i < hi; i++ {
				sum(s.part(i, c.batch.Rows))
			}
		},
	})
	c.add(step{
		size: func(rows int) (int, int) { return l.pitch / 8, 8 * 16 * moveCost * s.partCount(rows) },
		run: func(_, from, to int) {
			for i := range s.partCount(c.batch.Rows) {
				first, second, lo, hi := s.part(i, c.batch.Rows)
				origin, n := x.pixelRange(lo, hi), float64(hi-lo)
				for channel := 8 * from; channel < 8*to; channel++ {
					a, b := float64(first[channel]), float64(second[channel])
					if origin != nil {
						x := float64(origin[channel])
						a, b = a+n*x, b+x*(2*a+n*x)
					}
					s.totals[channel] += a
					s.totals[l.pitch+channel] += b
				}
			}
		},
	})
	return s.totals
}

func (c *compiler) batchNorm(n *graph.Node, x, addend *value) *value {
	if c.grads == nil {
		affine := c.runningAffine(n.Norm, nil).data
		return c.normalise(c.over(n, 0), x, addend, &norm{Node: n, scale: affine[:x.pitch], shift: affine[x.pitch:]})
	}
	array := func() []float32 { return aligned(x.pitch) }
	s := &norm{Node: n, scale: array(), shift: array(), mean: array(), inverse: make([]float64, x.pitch), slope: array(), offset: array()}
	c.norms[n] = s
	totals := make([]float64, 2*x.pitch+1)
	if !n.Fixed {
		totals = c.sumChannels(x.layout, x, func(sums, squares []float32, lo, hi int) { c.set.Moments(sums, squares, x.pixelRange(lo, hi)) })
	}
	gamma, beta := c.weight(n.Norm.Scale).data, c.weight(n.Norm.Shift).data
	runningMean, runningVar := c.weight(n.Norm.Mean).data, c.weight(n.Norm.Var).data
	c.add(step{lead: func() error {
		if totals[2*x.pitch] = float64(c.batch.Rows * x.pixels()); c.SyncNorm && !n.Fixed {
			if err := c.Ranks.Sum(totals); err != nil {
				return err
			}
		}
		if s.count = totals[2*x.pitch]; n.Fixed || s.count < 2 {
			s.count = 0
		} else {
			defer c.version.Add(1) // for the running statistics
		}
		for i, rate := 0, n.Norm.Momentum; i < x.channels; i++ {
			mean, variance := float64(runningMean[i]), float64(runningVar[i])
			if s.count > 0 {
				mean = totals[i] / s.count
				variance = max(totals[x.pitch+i]/s.count-mean*mean, 0)
				runningMean[i] = float32((1-rate)*float64(runningMean[i]) + rate*mean)
				runningVar[i] = float32((1-rate)*float64(runningVar[i]) + rate*variance*s.count/(s.count-1))
			}
			s.inverse[i] = 1 / math.Sqrt(variance+n.Norm.Eps)
			s.mean[i], s.scale[i] = float32(mean), float32(float64(gamma[i])*s.inverse[i])
			s.shift[i] = float32(float64(beta[i]) - mean*float64(s.scale[i]))
		}
		return nil
	}})
	return c.normalise(c.over(n, len(n.In)-1), x, addend, s)
}

func (c *compiler) normalise(out, x, addend *value, s *norm) *value {
	c.addPixels(x.layout, func(lo, hi int) {
		c.set.Affine(out.pixelRange(lo, hi), x.pixelRange(lo, hi), addend.pixelRange(lo, hi), s.scale, s.shift, s.ReLU)
	})
	return out
}

// batchNormSums takes the gradient back through any ReLU, which it works out from x again unless it is given the result.
func (c *compiler) batchNormSums(n *graph.Node, grad, x, result *value) *value {
	s, out := c.norms[n.Of], c.over(n, 0)
	key, scale, shift := x, s.scale, s.shift
	if ones, zeros := slices.Repeat(one, x.pitch), make([]float32, x.pitch); result != nil {
		key, scale, shift = result, ones, zeros
	} else if !s.ReLU {
		scale, shift = zeros, ones
	}
	totals := c.sumChannels(x.layout, nil, func(sums, products []float32, lo, hi int) {
		c.set.NormGradSums(out.pixelRange(lo, hi), sums, products, grad.pixelRange(lo, hi), x.pixelRange(lo, hi), key.pixelRange(lo, hi), scale, shift, s.mean)
	})
	sums, products := totals[:x.channels], totals[x.pitch:][:x.channels]
	c.setGradient(n.Bias, func(i int) float64 { return sums[i] })
	c.setGradient(n.Weight, func(i int) float64 { return products[i] * s.inverse[i] })
	c.add(step{lead: func() error {
		if c.SyncNorm && s.count > 0 {
			if err := c.Ranks.Sum(totals); err != nil {
				return err
			}
		}
		for i := range sums {
			share := 0.0
			if s.count > 0 {
				share = -float64(s.scale[i]) / s.count
			}
			s.slope[i], s.offset[i] = float32(share*products[i]*s.inverse[i]*s.inverse[i]), float32(share*sums[i])
		}
		return nil
	}})
	return out
}

// setGradient appends a step that gives each element of a vector's gradient. A nil parameter is frozen.
func (c *compiler) setGradient(p *graph.Param, element func(i int) float64) {
	if p == nil {
		return
	}
	dst, accumulate := c.gradient(p)
	size := c.slots[p].out
	c.each(1, 0, func(_, _ int) {
		if !accumulate {
			clear(dst.data)
		}
		for i := range size {
			dst.data[i] += float32(element(i))
		}
	})
}

func (c *compiler) batchNormInputGrad(n *graph.Node, grad, x *value) *value {
	s, out := c.norms[n.Of], c.over(n, 1)
	c.addPixels(x.layout, func(lo, hi int) {
		c.set.NormGrad(out.pixelRange(lo, hi), grad.pixelRange(lo, hi), x.pixelRange(lo, hi), s.mean, s.slope, s.offset, s.scale)
	})
	return out
}
