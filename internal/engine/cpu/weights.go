package cpu

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// transposed appends a step that copies a weight as [taps][out][in], which is how the gradient of
// a layer's input reads it.
func (c *compiler) transposed(weight *graph.Node) *buffer {
	const strip = 2 * cacheLine
	s := matrixSlot(weight.Shape)
	pitch := roundUp(s.in, kernel.Lanes)
	src, dst, strips := c.matrix(weight), c.buffer(s.taps*s.out*pitch), ceilDiv(s.out, strip)
	c.each(s.taps*strips, moveCost*strip*s.in, func(_, unit int) {
		tap, o := unit/strips, unit%strips*strip
		lines := min(strip, s.out-o)
		to := dst.data[(tap*s.out+o)*pitch:][:lines*pitch]
		if s.in < pitch {
			clear(to)
		}
		c.set.Transpose(to, src.data[tap*s.in*s.pitch()+o:], s.in, lines, pitch, s.pitch())
	})
	return dst
}

// A bundling joins the groups of a convolution into fewer dense ones, whose channels fill whole vectors.
// The weights between the groups of a bundle are zeros.
type bundling struct {
	count, in, out int // bundles, and the channels of each
}

// groupsOf returns the groups of a Conv, or 1 for a Linear.
func groupsOf(n *graph.Node) int {
	w, _ := n.Attr.(graph.Window)
	return max(w.Groups, 1)
}

func bundlingOf(n *graph.Node) bundling {
	in, out := n.In[1].Shape[1]*groupsOf(n), n.In[1].Shape[0]
	for count := groupsOf(n); count > 1; count-- {
		b := bundling{count, in / count, out / count}
		if groupsOf(n)%count == 0 && b.in%kernel.Lanes == 0 && b.out%kernel.Lanes == 0 && b.out >= cacheLine {
			return b
		}
	}
	return bundling{1, in, out}
}

func (b bundling) reversed() bundling { return bundling{b.count, b.out, b.in} }

// pitch is the length of a line of the bundles' weights, which lie as [taps][in][out of all bundles].
func (b bundling) pitch() int { return roundUp(b.count*b.out, kernel.Lanes) }

// eachGrouped visits the weights of one tap, with their index in the slot and their channels in the whole image.
func eachGrouped(s slot, groups, tap int, visit func(at, in, out int)) {
	for i := range s.in {
		for o := range s.out {
			visit((tap*s.in+i)*s.pitch()+o, o/(s.out/groups)*s.in+i, o)
		}
	}
}

// bundled returns the weights of a convolution's bundles, with inputs and outputs swapped if it goes backward.
func (c *compiler) bundled(n *graph.Node, backward bool) *buffer {
	b, s := bundlingOf(n), matrixSlot(n.In[1].Shape)
	switch {
	case backward && groupsOf(n) == 1:
		return c.transposed(n.In[1])
	case backward:
		b = b.reversed()
	case b.count == groupsOf(n):
		return c.matrix(n.In[1])
	}
	size := b.in * b.pitch()
	src, dst := c.matrix(n.In[1]), c.buffer(s.taps*size)
	c.each(s.taps, moveCost*size, func(_, tap int) {
		plane := dst.data[tap*size:][:size]
		clear(plane)
		eachGrouped(s, groupsOf(n), tap, func(at, in, out int) {
			if backward {
				in, out = out, in
			}
			plane[in%b.in*b.pitch()+out] = src.data[at]
		})
	})
	return dst
}

// folded returns lines of weights times a scale for each column. A nil scale leaves them as they are.
func (c *compiler) folded(src *buffer, scale []float32) *buffer {
	if scale == nil {
		return src
	}
	pitch := len(scale)
	dst, zeros := c.buffer(src.size), make([]float32, pitch)
	c.each(src.size/pitch, moveCost*pitch, func(_, line int) {
		c.set.Affine(dst.data[line*pitch:][:pitch], src.data[line*pitch:], nil, scale, zeros, false)
	})
	return dst
}

// affine returns the scale and the shift of each channel that add a bias, apply a batch norm's running statistics,
// and multiply by a factor. Any of the three may be nil.
func (c *compiler) affine(channels int, bias, norm, factor *graph.Node) (scale, shift []float32) {
	pitch := roundUp(channels, kernel.Lanes)
	scale, shift = aligned(pitch), aligned(pitch)
	added, times := c.weight(bias).values(), c.weight(factor).values()
	var gamma, beta, mean, variance []float32
	if norm != nil {
		gamma, beta = c.weight(norm.In[1]).data, c.weight(norm.In[2]).data
		mean, variance = c.weight(norm.In[3]).data, c.weight(norm.In[4]).data
	}
	c.refreshes = append(c.refreshes, func() error {
		for i := range channels {
			a, b := 1.0, 0.0
			if added != nil {
				b = float64(added[i])
			}
			if norm != nil {
				a = float64(gamma[i]) / math.Sqrt(float64(variance[i])+norm.Attr.(graph.Norm).Eps)
				b = float64(beta[i]) - (float64(mean[i])-b)*a
			}
			if times != nil {
				a, b = a*float64(times[i]), b*float64(times[i])
			}
			scale[i], shift[i] = float32(a), float32(b)
		}
		return nil
	})
	return scale, shift
}
