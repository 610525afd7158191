package cpu

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A norm holds what a batch norm found of each channel, for the rest of the run.
type norm struct {
	rectify            bool
	scale, shift, mean []float32
	inverse            []float64 // of the deviation
	count              float64   // of each channel's values, or 0 if the running statistics were used
	slope, offset      []float32 // of the input's gradient
}

// A channelSums takes two sums for each channel, over the pixels of the batch. Parts that only the shapes decide
// are summed in float32, and then added in float64.
type channelSums struct {
	layout
	bands  int // of an image, which are the parts if the sums are taken in a pass
	parts  *buffer
	totals []float64 // the first sums, the second, and a count
}

func (s *channelSums) partCount(rows int) int {
	const most, least, enough = 512, 32, 32
	if s.bands > 0 {
		return rows * s.bands
	}
	pixels := rows * s.pixels()
	return max(ceilDiv(pixels, most), min(ceilDiv(pixels, least), enough))
}

func (s *channelSums) part(i, rows int) (first, second []float32, lo, hi int) {
	pixels, count := rows*s.pixels(), s.partCount(rows)
	both := s.parts.data[2*i*s.pitch:][:2*s.pitch]
	lo, hi = i*pixels/count, (i+1)*pixels/count
	if s.bands > 0 {
		lo, hi = band{image: i / s.bands, index: i % s.bands, count: s.bands}.pixels(s.layout)
	}
	return both[:s.pitch], both[s.pitch:], lo, hi
}

// A partSum sets the two sums of some pixels.
type partSum func(first, second []float32, worker, lo, hi int)

// sumChannels appends the steps, of which the first joins a pass unless that is nil. If the sums are of differences
// from each part's first pixel of x, and of their squares, it turns them into those of the values.
func (c *compiler) sumChannels(p *pass, l layout, x *value, sum partSum) []float64 {
	s := &channelSums{layout: l, totals: make([]float64, 2*l.pitch+1)}
	if p != nil {
		s.bands = p.bands
	}
	s.parts = c.buffer(2 * l.pitch * s.partCount(c.MaxRows))
	sumPart := func(worker, i int) {
		first, second, lo, hi := s.part(i, c.batch.Rows)
		sum(first, second, worker, lo, hi)
	}
	if p != nil {
		c.join(p, moveCost*l.size(), func(worker int, b band) { sumPart(worker, b.image*b.count+b.index) })
	} else {
		c.addUnits(s.partCount, moveCost*c.MaxRows*l.size()/s.partCount(c.MaxRows), sumPart)
	}
	c.add(step{lead: func() error { clear(s.totals); return nil }})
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

func (c *compiler) batchNorm(n *graph.Node) *view {
	if !n.IsLayer() || c.training() && n.Shape[0] != 1 {
		return nil
	}
	x, addend := c.image(n.In[0]), c.image(n.Fused.Addend)
	s := &norm{rectify: n.Fused.Activation != nil}
	if c.training() {
		c.gather(n, x, s)
	} else {
		s.scale, s.shift = c.affine(x.channels, nil, n, nil)
	}
	return c.normalise(n, x, addend, s).view(n.Shape, 1)
}

// gather appends the steps that fill s from the statistics of a batch, and update the running ones.
func (c *compiler) gather(n *graph.Node, x *value, s *norm) {
	for _, array := range []*[]float32{&s.scale, &s.shift, &s.mean, &s.slope, &s.offset} {
		*array = aligned(x.pitch)
	}
	s.inverse = make([]float64, x.pitch)
	c.norms[n] = s
	settings := n.Attr.(graph.Norm)
	totals := make([]float64, 2*x.pitch+1)
	if !settings.Fixed {
		totals = c.sumChannels(c.passBefore(nil, x), x.layout, x, func(sums, squares []float32, _, lo, hi int) {
			c.set.Moments(sums, squares, x.pixelRange(lo, hi))
		})
	}
	gamma, beta := c.weight(n.In[1]).data, c.weight(n.In[2]).data
	runningMean, runningVar := c.weight(n.In[3]).data, c.weight(n.In[4]).data
	c.add(step{lead: func() error {
		totals[2*x.pitch] = float64(c.batch.Rows * x.pixels())
		if c.SyncNorm && !settings.Fixed {
			if err := c.Ranks.Sum(totals); err != nil {
				return err
			}
		}
		s.count = totals[2*x.pitch]
		if settings.Fixed || s.count < 2 {
			s.count = 0
		} else {
			defer c.version.Add(1) // for the running statistics
		}
		rate := settings.Momentum
		for i := range x.channels {
			mean, variance := float64(runningMean[i]), float64(runningVar[i])
			if s.count > 0 {
				mean = totals[i] / s.count
				variance = max(totals[x.pitch+i]/s.count-mean*mean, 0)
				runningMean[i] = float32((1-rate)*float64(runningMean[i]) + rate*mean)
				runningVar[i] = float32((1-rate)*float64(runningVar[i]) + rate*variance*s.count/(s.count-1))
			}
			s.inverse[i] = 1 / math.Sqrt(variance+settings.Eps)
			s.mean[i], s.scale[i] = float32(mean), float32(float64(gamma[i])*s.inverse[i])
			s.shift[i] = float32(float64(beta[i]) - mean*float64(s.scale[i]))
		}
		return nil
	}})
}

func (c *compiler) normalise(n *graph.Node, x, addend *value, s *norm) *value {
	operands := []source{{n.In[0], x}}
	if addend != nil {
		operands = []source{{n.Fused.Addend, addend}, {n.In[0], x}}
	}
	out := c.computed(n, x.layout, moveCost, func(dst, _ []float32, lo, hi int) {
		c.set.Affine(dst, x.pixelRange(lo, hi), addend.pixelRange(lo, hi), s.scale, s.shift, s.rectify)
	}, operands...)
	if out.formula != nil && !s.rectify {
		out.norm = s
	}
	return out
}

// batchNormSums takes the gradient back through any ReLU, and sums it for each channel, alone and times x.
func (c *compiler) batchNormSums(n *graph.Node) *value {
	grad, x, result := c.lazily(n.In[0], 1), c.image(n.In[1]), c.image(n.Operand(2))
	s, out, trained := c.norms[n.Of], c.over(n, n.In[0], grad), n.Attr.(graph.Trained)
	// The gradient passes where key × scale + shift is positive. That is the result, or what it was made from.
	key, scale, shift := x, s.scale, s.shift
	ones, zeros := slices.Repeat(one, x.pitch), make([]float32, x.pitch)
	if result != nil {
		key, scale, shift = result, ones, zeros
	} else if !s.rectify {
		scale, shift = zeros, ones
	}
	p := c.passBefore(out, grad)
	totals := c.sumChannels(p, x.layout, nil, func(sums, products []float32, worker, lo, hi int) {
		clear(sums)
		clear(products)
		grad.turns(lo, hi, func(lo, hi int) {
			c.set.NormGradSums(out.pixelRange(lo, hi), sums, products,
				grad.at(c.rooms[worker], lo, hi), x.pixelRange(lo, hi), key.pixelRange(lo, hi), scale, shift, s.mean)
		})
	})
	sums, products := totals[:x.channels], totals[x.pitch:][:x.channels]
	c.setGradient(trained.Bias, func(i int) float64 { return sums[i] })
	c.setGradient(trained.Weight, func(i int) float64 { return products[i] * s.inverse[i] })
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
	size := slotOf(p).out
	c.each(1, 0, func(_, _ int) {
		if !accumulate {
			clear(dst.data)
		}
		for i := range size {
			dst.data[i] += float32(element(i))
		}
	})
}

func (c *compiler) batchNormInputGrad(n *graph.Node) *value {
	grad, x := c.image(n.In[0]), c.image(n.In[1])
	s := c.norms[n.Of]
	return c.computed(n, x.layout, moveCost, func(dst, _ []float32, lo, hi int) {
		c.set.NormGrad(dst, grad.pixelRange(lo, hi), x.pixelRange(lo, hi), s.mean, s.slope, s.offset, s.scale)
	}, source{n.In[1], x}, source{n.In[0], grad})
}
