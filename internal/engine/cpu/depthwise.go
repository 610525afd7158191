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

func (w window) depthwise(x, out layout) kernel.Depthwise {
	return kernel.Depthwise{
		Y: w.y.slide(x.height, out.height), X: w.x.slide(x.width, out.width), Channels: out.pitch,
		SrcPixel: x.pitch, SrcLine: x.line(), DstPixel: out.pitch, DstLine: out.line(), WeightStep: out.pitch,
	}
}

// depthwise shares out the lines of the result, or its channels, as the products around it do.
// A slot already has the weights as the kernel reads them.
func (c *compiler) depthwise(n *graph.Node) *value {
	x, w := c.image(n.In[0]), windowOf(n)
	out, f := c.result(n, nil)
	weights := c.derive(derivationOf(n), w.taps()*out.pitch, func(dst *buffer) {
		src := c.folded(c.matrix(n.In[1]), f.scale)
		c.each(1, 0, func(_, _ int) { copy(dst.data, src.data) })
	})
	p := w.depthwise(x.layout, out.layout)
	if f.addend == nil {
		p.Activation = f.activation
	}
	// apply computes some lines of an image, from one channel up to another.
	apply := func(worker, image, top, bottom, first, end int) {
		part, at := p, image*out.size()+top*out.line()
		part.Channels = end - first
		bias := f.bias.values()
		if bias != nil {
			bias = bias[first:]
		}
		src := x.block(worker, image)[first:]
		c.set.Depthwise(out.from(at+first), src, weights.data[first:], bias, &part, top, bottom)
	}
	cost, strips := w.taps()+2*moveCost, ceilDiv(out.pitch, cacheLine)
	c.add(step{
		size: func(rows int) (int, int) {
			if c.sharesPixels(out.points(rows)) {
				return out.lines(rows), cost * out.line()
			}
			return strips, cost * out.points(rows) * cacheLine
		},
		run: func(worker, lo, hi int) {
			if c.sharesPixels(out.points(c.batch.Rows)) {
				runs(lo, hi, out.height, func(image, lo, hi int) { apply(worker, image, lo, hi, 0, out.pitch) })
				return
			}
			for image := range out.count(c.batch.Rows) {
				apply(worker, image, 0, out.height, lo*cacheLine, min(hi*cacheLine, out.pitch))
			}
		},
	})
	if f.addend != nil {
		c.addPixels(out.layout, 2*moveCost, func(lo, hi int) {
			dst := out.pixelRange(lo, hi)
			c.set.Add(dst, dst, f.addend.pixelRange(lo, hi))
			c.set.Activate(dst, dst, f.activation)
		})
	}
	return out
}
