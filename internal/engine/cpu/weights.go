package cpu

import (
	"sync"
	"sync/atomic"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// weight returns a parameter's values, or nil if there is no parameter.
func (c *compiler) weight(p *graph.Param) *buffer {
	if p == nil {
		return nil
	}
	return fixed(c.slots[p].of(c.weights))
}

// A derivation names an array that is computed from weights alone.
type derivation struct {
	weight, mean *graph.Param
	form         int
}

// A derived array is shared by the plans for inference, and made again only after the weights change.
type derived struct {
	data    []float32
	mu      sync.Mutex
	version atomic.Uint64
}

// derive returns an array of some size, and lets fill append the steps that compute it from the weights.
func (c *compiler) derive(key derivation, size int, fill func(dst *buffer)) *buffer {
	if c.grads != nil {
		dst := c.buffer(size)
		fill(dst)
		return dst
	}
	c.mu.Lock()
	d := c.derived[key]
	if d == nil {
		d = &derived{data: aligned(size)}
		c.derived[key] = d
	}
	c.mu.Unlock()
	dst := fixed(d.data)
	steps := c.apart(func() { fill(dst) })
	c.add(step{lead: func() (err error) {
		if version := c.version.Load(); d.version.Load() != version && c.batch.Rows > 0 {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.version.Load() != version {
				err = c.run(steps)
				d.version.Store(version)
			}
		}
		return err
	}})
	return dst
}

// transposed appends a step that copies a weight as [taps][out][in], which is how the gradient of
// a layer's input reads it.
func (c *compiler) transposed(p *graph.Param) *buffer {
	const strip = 2 * cacheLine
	s := c.slots[p]
	pitch := roundUp(s.in, kernel.Lanes)
	src, dst, strips := s.of(c.weights), c.buffer(s.taps*s.out*pitch), ceilDiv(s.out, strip)
	c.each(s.taps*strips, moveCost*strip*s.in, func(_, unit int) {
		tap, o := unit/strips, unit%strips*strip
		lines := min(strip, s.out-o)
		to := dst.data[(tap*s.out+o)*pitch:][:lines*pitch]
		if s.in < pitch {
			clear(to)
		}
		c.set.Transpose(to, src[tap*s.in*s.pitch()+o:], s.in, lines, pitch, s.pitch())
	})
	return dst
}

// A bundling joins the groups of a convolution into fewer dense ones, whose channels fill whole vectors.
// The weights between the groups of a bundle are zeros.
type bundling struct {
	count, in, out int // bundles, and the channels of each
}

func bundlingOf(n *graph.Node) bundling {
	in, out := n.Weight.Shape[1]*n.Groups, n.Weight.Shape[0]
	for count := n.Groups; count > 1; count-- {
		if n.Groups%count == 0 && in/count%kernel.Lanes == 0 && out/count%kernel.Lanes == 0 && out/count >= cacheLine {
			return bundling{count, in / count, out / count}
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
	b, s := bundlingOf(n), c.slots[n.Weight]
	switch {
	case backward && n.Groups == 1:
		return c.transposed(n.Weight)
	case backward:
		b = b.reversed()
	case b.count == n.Groups:
		return c.weight(n.Weight)
	}
	size := b.in * b.pitch()
	src, dst := s.of(c.weights), c.buffer(s.taps*size)
	c.each(s.taps, moveCost*size, func(_, tap int) {
		plane := dst.data[tap*size:][:size]
		clear(plane)
		eachGrouped(s, n.Groups, tap, func(at, in, out int) {
			if backward {
				in, out = out, in
			}
			plane[in%b.in*b.pitch()+out] = src[at]
		})
	})
	return dst
}

// folded returns the weights of a convolution's bundles, scaled by any batch norm that is fused into it.
func (c *compiler) folded(n *graph.Node, affine *buffer) *buffer {
	src := c.bundled(n, false)
	if n.Norm == nil {
		return src
	}
	pitch := affine.size / 2
	dst, zeros := c.buffer(src.size), make([]float32, pitch)
	c.each(src.size/pitch, moveCost*pitch, func(_, line int) {
		c.set.Affine(dst.data[line*pitch:][:pitch], src.data[line*pitch:], nil, affine.data[:pitch], zeros, false)
	})
	return dst
}
