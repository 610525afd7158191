package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// isDepthwise reports whether each channel of a convolution's result comes from that channel alone.
func isDepthwise(n *graph.Node) bool {
	groups := groupsOf(n)
	return groups > 1 && groups == n.Shape[1] && groups == n.In[0].Shape[1]
}

func (s side) slide(in, out int) kernel.Slide {
	return kernel.Slide{In: in, Out: out, Size: s.size, Stride: s.stride, Dilation: s.dilation, Before: s.before}
}

// depthwise shares out the lines of the result. A slot already has the weights as the kernel reads them.
func (c *compiler) depthwise(n *graph.Node) *value {
	x, w := c.image(n.In[0]), windowOf(n)
	out, f := c.result(n, nil)
	weights := c.derive(derivationOf(n), w.taps()*out.pitch, func(dst *buffer) {
		src := c.folded(c.matrix(n.In[1]), f.scale)
		c.each(1, 0, func(_, _ int) { copy(dst.data, src.data) })
	})
	p := &kernel.Depthwise{
		Y: w.y.slide(x.height, out.height), X: w.x.slide(x.width, out.width), Channels: out.pitch,
		SrcPixel: x.pitch, SrcLine: x.line(), DstPixel: out.pitch, DstLine: out.line(), WeightStep: out.pitch,
	}
	if f.addend == nil {
		p.Activation = f.activation
	}
	c.add(step{
		size: func(rows int) (int, int) { return out.count(rows) * out.height, (w.taps() + 2*moveCost) * out.line() },
		run: func(worker, lo, hi int) {
			runs(lo, hi, out.height, func(image, lo, hi int) {
				at := image*out.size() + lo*out.line()
				dst := out.from(at)[:(hi-lo)*out.line()]
				c.set.Depthwise(dst, x.block(worker, image), weights.data, f.bias.values(), p, lo, hi)
				if f.addend != nil {
					c.set.Add(dst, dst, f.addend.from(at))
					c.set.Activate(dst, dst, f.activation)
				}
			})
		},
	})
	return out
}
