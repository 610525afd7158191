package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// Memory, not arithmetic, bounds the training of a 1×1 convolution with few channels. So it is lowered as passes.

// isSmallPointwise reports whether a convolution is 1×1, with a weight that is cheap to read again for each band.
func isSmallPointwise(n *graph.Node) bool {
	const mostWeights, mostPerPixel = 96 << 10, 512
	in, out := n.In[0].Shape[1], n.Shape[1]
	fillsVectors := in%kernel.Lanes == 0 && out%kernel.Lanes == 0 && max(in, out) > kernel.Lanes
	cropped := !slices.Equal(n.Shape[2:], n.In[0].Shape[2:])
	return windowOf(n) == point && groupsOf(n) == 1 && fillsVectors && !cropped &&
		in*out <= min(mostWeights, mostPerPixel*graph.Size(n.Shape[2:]))
}

// own is the reach of a reader that needs only a band's own lines.
func (l layout) own(b band) (top, bottom int) { return b.lines(l) }

func (c *compiler) pointwise(n *graph.Node) *value {
	x := c.lazily(n.In[0], 1)
	out, f := c.result(n, x)
	m, weights := c.packedPointwise(x, out, c.matrix(n.In[1]))
	c.multiplyBands(c.newPass(n), m, weights, out, x, f)
	return out
}

func (c *compiler) pointwiseInputGrad(n *graph.Node) *value {
	grad := c.lazily(n.In[0], 1)
	out, f := c.result(n, grad)
	var m *product
	var weights *buffer
	p := c.inputGradPass(n, func() { m, weights = c.packedPointwise(grad, out, c.transposed(n.Of.In[1])) })
	c.multiplyBands(p, m, weights, out, grad, f)
	return out
}

func (c *compiler) packedPointwise(x, out *value, matrix *buffer) (*product, *buffer) {
	m := newProduct(c.set, patch{oneRow, x.channels}, bundling{1, x.channels, out.channels})
	weights := c.buffer(m.size())
	c.pack(m, weights, matrix, offsets(m.depth, m.cols))
	return m, weights
}

func (c *compiler) multiplyBands(p *pass, m *product, weights *buffer, out, x *value, f finish) {
	src, rows := c.reader(p, x, x.own), offsets(mostPoints, x.pitch)
	p.out = out
	c.join(p, out.size()*m.depth, func(worker int, b band) {
		pixels, _ := src.read(worker, b)
		first, end := b.pixels(out.layout)
		for lo := first; lo < end; lo += len(rows) {
			m.run(&task{
				dst: out.from(lo * out.pitch), addend: f.addend.from(lo * out.pitch), step: out.pitch,
				src: pixels[(lo-first)*x.pitch:], rows: rows[:min(len(rows), end-lo)],
				weights: weights.data, bias: f.bias.values(), hi: m.panels(),
			})
		}
	})
}

// pointwiseWeightGrad reads both operands where they lie, since a band of each is in the cache.
func (c *compiler) pointwiseWeightGrad(n *graph.Node) {
	const depth = 64 // pixels, for which a panel of the gradient stays in the first-level cache
	grad, x := c.lazily(n.In[0], 1), c.lazily(n.In[1], 1)
	channels := offsets(x.channels, 1)
	c.weightGradPass(n, func(p *pass) func([]float32, int, band) {
		inputs, grads := c.reader(p, x, x.own), c.reader(p, grad, grad.own)
		return func(sums []float32, worker int, b band) {
			left, _ := inputs.read(worker, b)
			right, _ := grads.read(worker, b)
			lo, hi := b.pixels(x.layout)
			for at, parts := 0, ceilDiv(hi-lo, depth); parts > 0; parts-- {
				pixels := ceilDiv(hi-lo-at, parts)
				c.set.GEMM(sums, left[at*x.pitch:], right[at*grad.pitch:], nil, &kernel.GEMM{
					Rows: channels, Cols: grad.pitch, Taps: oneTap, Depth: pixels,
					AStep: x.pitch, BStep: grad.pitch, CStep: grad.pitch, Addend: sums,
				})
				at += pixels
			}
		}
	})
}
