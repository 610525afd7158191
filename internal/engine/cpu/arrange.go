package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// view returns the value of an operand as it lies, and keeps its memory for this stage.
// It stores a lazy one for as long.
func (c *compiler) view(n *graph.Node) *view {
	if n.Shared {
		l := denseLayout(graph.Size(n.Shape)).withBytes(hasBytes(n))
		v := &value{layout: l, buffers: []*buffer{c.weight(n)}, shared: true, foreign: true}
		return v.denseView(n.Shape)
	}
	x := c.views[n]
	c.keep(x.of)
	if x.of.formula != nil {
		return &view{of: c.store(c.stored(x.of.layout), x.of), shape: x.shape, strides: x.strides}
	}
	return x
}

// image returns an operand with its second axis as the channels. A nil one stays nil.
func (c *compiler) image(n *graph.Node) *value { return c.laid(n, 1) }

// laid returns an operand with the given axis as the channels. A nil one stays nil.
func (c *compiler) laid(n *graph.Node, axis int) *value {
	if n == nil {
		return nil
	}
	return c.arranged(c.view(n), axis)
}

// An arrangement names a copy of a view in a layout, which all the nodes that need it share.
type arrangement struct {
	*view
	axis, pitch int
}

// arranged returns a view in the layout that has the given axis as the channels.
func (c *compiler) arranged(x *view, axis int) *value {
	if c.narrow && len(x.shape) > 2 {
		return x.of
	}
	return c.inLayout(x, axis, c.layoutOf(x.shape, axis))
}

// inLayout returns a view in a layout, to which it copies it unless it lies so already.
func (c *compiler) inLayout(x *view, axis int, l layout) *value {
	l.bytes = x.of.bytes
	if v := x.as(l, axis); v != nil {
		return v
	}
	key := arrangement{x, axis, l.pitch}
	if c.copies[key] == nil {
		c.copies[key] = c.cleared(l)
		c.copy(c.copies[key].view(x.shape, axis), x)
	}
	c.keep(c.copies[key])
	return c.copies[key]
}

// as returns the view's own memory as a value of some layout, or nil if it does not lie so.
func (x *view) as(l layout, axis int) *value {
	v := &value{layout: l.withBytes(x.of.bytes), buffers: x.of.buffers}
	samePadding := l.channels == l.pitch || x.of.channels == l.channels && x.of.pitch == l.pitch
	if x.of.foreign || x.offset != 0 || x.of.rowStep() != v.rowStep() || !samePadding {
		return nil
	}
	if !x.sameOrder(v.view(x.shape, axis)) {
		return nil
	}
	return v
}

// patches is like image, for a step that reads single elements. If it must copy, it does not pad the channels,
// so that a grey image need not grow eightfold.
func (c *compiler) patches(n *graph.Node) *value {
	x, l := c.view(n), c.layoutOf(n.Shape, 1)
	if c.narrow {
		return x.of
	}
	if x.as(l, 1) == nil {
		l.pitch = l.channels
	}
	return c.inLayout(x, 1, l)
}

// dense returns a view in PyTorch's order, with no gaps within a row.
func (c *compiler) dense(x *view) *view {
	if x.isDense() {
		return x
	}
	return c.denseCopy(x)
}

func (c *compiler) denseCopy(x *view) *view {
	out := c.stored(denseLayout(graph.Size(x.shape)).withBytes(x.of.bytes)).denseView(x.shape)
	c.copy(out, x)
	return out
}

// cleared returns a stored value whose padding is zeros, for copies to fill.
func (c *compiler) cleared(l layout) *value {
	out := c.stored(l)
	if l.channels < l.pitch && !l.bytes {
		c.addPixels(l, moveCost, func(lo, hi int) { clear(out.pixelRange(lo, hi)) })
	}
	return out
}

// reshaped returns a view in another shape. If that takes a copy, it makes the last axis the channels.
func (c *compiler) reshaped(x *view, shape []int) *view {
	if out := x.reshaped(shape); out != nil {
		return out
	}
	last := len(shape) - 1
	l := c.layoutOf(shape, last).withBytes(x.of.bytes)
	if (&value{layout: l}).view(shape, last).reshaped(x.shape) == nil {
		return c.denseCopy(x).reshaped(shape)
	}
	out := c.cleared(l).view(shape, last)
	c.copy(out.reshaped(x.shape), x)
	return out
}

func (c *compiler) reshape(n *graph.Node) *view {
	if c.narrow && len(n.Shape)+len(n.In[0].Shape) > 4 {
		return c.narrowReshape(n).view(n.Shape, 1)
	}
	return c.reshaped(c.view(n.In[0]), n.Shape)
}

// slice takes steps forward only.
func (c *compiler) slice(n *graph.Node) *view {
	x := c.view(n.In[0])
	for axis, span := range n.Spans() {
		if span.Step < 0 {
			return nil
		}
		x = x.sliced(axis, span.Start, span.Count, min(span.Step, x.shape[axis]))
	}
	return x
}

// concat copies each operand to its place, in the layout of the largest, unless it was written there.
func (c *compiler) concat(n *graph.Node) *view {
	largest := slices.MaxFunc(n.In, func(a, b *graph.Node) int { return graph.Size(a.Shape) - graph.Size(b.Shape) })
	out := c.concatenated(n, c.view(largest).channelAxis())
	axis, first := n.Attr.(int), 0
	for _, in := range n.In {
		if in.Shape[axis] > 0 && (in.Shared || c.views[in].of != out.of) {
			c.copy(out.sliced(axis, first, in.Shape[axis], 1), c.view(in))
		}
		first += in.Shape[axis]
	}
	return out
}

// concatenated returns the memory of a Concat. The first to ask for it chooses the axis of its channels.
func (c *compiler) concatenated(n *graph.Node, channels int) *view {
	if c.views[n] == nil {
		c.views[n] = c.cleared(c.layoutOf(n.Shape, channels).withBytes(hasBytes(n))).view(n.Shape, channels)
	}
	return c.view(n)
}
