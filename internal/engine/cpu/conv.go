package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// padded appends a step that copies x within a window's padding of zeros.
func (c *compiler) padded(x *value, w window) *value {
	l := x.bordered(w)
	if l == x.layout {
		return x
	}
	out := c.stored(l)
	c.addUnits(l.lines, moveCost*l.line(), func(_, unit int) {
		line, y := out.from(unit * l.line())[:l.line()], unit%l.height-w.y.before
		if y >= 0 && y < x.height {
			clear(line[:w.x.before*x.pitch])
			line = line[w.x.before*x.pitch:]
			line = line[copy(line, x.from((unit/l.height*x.height + y) * x.line())[:x.line()]):]
		}
		clear(line)
	})
	return out
}

// all returns the sweep of every pixel.
func (l layout) all() sweep {
	return sweep{height: l.height, width: l.width, imageStep: l.size(), lineStep: l.line(), across: l.pitch}
}

// windows returns where a convolution's windows lie in its padded input, and what each holds of one bundle.
func windows(w window, x, out layout, depth int) (sweep, patch) {
	corners := out.all()
	corners.imageStep, corners.lineStep, corners.across = x.size(), w.y.stride*x.line(), w.x.stride*x.pitch
	return corners, patch{grid(w.y.size, w.x.size, w.y.dilation*x.line(), w.x.dilation*x.pitch), depth}
}

// A finish is what a product does to its sums. The scale is folded into the weights.
type finish struct {
	scale      []float32
	bias       *buffer
	addend     *value
	activation kernel.Activation
}

// result returns memory for a product's value, and what is fused into it.
// If the product adds before it has written any sum, x is its operand, and the memory may be that of the addend.
func (c *compiler) result(n *graph.Node, x *value) (*value, finish) {
	axis := n.ChannelAxis()
	f := finish{
		bias:       c.weight(n.Operand(2)),
		addend:     c.laid(n.Fused.Addend, axis),
		activation: activationOf(n.Fused.Activation),
	}
	if n.Fused.Norm != nil || n.Fused.Scale != nil {
		scale, shift := c.affine(n.Shape[axis], n.Operand(2), n.Fused.Norm, n.Fused.Scale)
		f.scale, f.bias = scale, fixed(shift)
	}
	if f.addend != nil && x != nil && f.addend.buffers[0] != x.buffers[0] {
		return c.over(n, n.Fused.Addend, f.addend), f
	}
	return c.stored(c.layoutOf(n.Shape, axis)), f
}

func (c *compiler) conv(n *graph.Node) *view {
	if !n.IsLayer() || !c.isImage(n) {
		return nil
	}
	switch {
	case isDepthwise(n) && c.training():
		return c.depthwiseBands(n).view(n.Shape, 1)
	case isDepthwise(n):
		return c.depthwise(n).view(n.Shape, 1)
	case c.isBanded(n):
		return c.pointwise(n).view(n.Shape, 1)
	case c.isOnePixel(n):
		l, bias := c.layoutOf(n.Shape, 1), c.weight(n.Operand(2)).values()
		return c.unpacked(l, c.image(n.In[0]), c.matrix(n.In[1]), bias).view(n.Shape, 1)
	}
	x, w := c.patches(n.In[0]), windowOf(n)
	switch {
	case !c.checkLayout(x.bordered(w)):
		return nil
	case c.narrow:
		return c.narrowConv(n, x).view(n.Shape, 1)
	}
	return c.convolve(n, w, x).view(n.Shape, 1)
}

// isOnePixel reports whether a convolution in training is a linear layer, with too few pixels to pay for packing.
func (c *compiler) isOnePixel(n *graph.Node) bool {
	return c.training() && !c.narrow && windowOf(n) == point && groupsOf(n) == 1 && graph.Size(n.In[0].Shape[2:]) == 1
}

func (c *compiler) inputGrad(n *graph.Node) *value {
	switch {
	case c.isOnePixel(n.Of) && n.Fused.Addend == nil:
		return c.unpacked(c.layoutOf(n.Shape, 1), c.image(n.In[0]), c.transposed(n.Of.In[1]), nil)
	case !c.isBanded(n.Of):
		return c.convInputGrad(n)
	case isDepthwise(n.Of):
		return c.depthwiseInputGrad(n)
	}
	return c.pointwiseInputGrad(n)
}

func (c *compiler) weightGrad(n *graph.Node) {
	switch {
	case !c.isBanded(n.Of):
		c.convWeightGrad(n)
	case isDepthwise(n.Of):
		c.depthwiseWeightGrad(n)
	default:
		c.pointwiseWeightGrad(n)
	}
}

// convolve is a product whose rows are output pixels, and whose sums run along each line of the window.
func (c *compiler) convolve(n *graph.Node, w window, x *value) *value {
	out, f := c.result(n, x)
	source := func() *buffer { return c.folded(c.bundled(n, false), f.scale) }
	if wino := c.winogradFor(n, out.layout, c.training()); wino != nil {
		c.winograd(wino, derivationOf(n), source, false, out, x, w.x.before, f)
		return out
	}
	x = c.padded(x, w)
	b := bundlingOf(n)
	from, p := windows(w, x.layout, out.layout, b.in)
	m := newProduct(c.set, p, b)
	weights := c.derive(derivationOf(n), m.size(), func(dst *buffer) {
		if weight := c.movable(n); weight != nil {
			c.move(m, dst, weight)
		} else {
			c.pack(m, dst, source(), offsets(m.depth, m.cols))
		}
	})
	c.multiply(m, weights, out, out.all(), x, from, f)
	return out
}
