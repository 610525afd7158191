package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/internal/mix"
)

// functions gives the kernel for each operation on one element.
var functions = map[graph.Op]kernel.Function{
	graph.ReLU: kernel.ReLU, graph.Clip: kernel.Clip, graph.Sigmoid: kernel.Sigmoid, graph.Tanh: kernel.Tanh,
	graph.SiLU: kernel.SiLU, graph.GELU: kernel.GELU, graph.GELUTanh: kernel.GELUTanh,
	graph.HardSigmoid: kernel.HardSigmoid, graph.HardSwish: kernel.HardSwish,
	graph.Exp: kernel.Exp, graph.Erf: kernel.Erf,
}

// operators gives the kernel for each operation on a pair.
var operators = map[graph.Op]kernel.Operator{
	graph.Add: kernel.Add, graph.Sub: kernel.Sub, graph.Mul: kernel.Mul, graph.Div: kernel.Div,
	graph.Min: kernel.Min, graph.Max: kernel.Max,
}

// activationOf returns the kernel of a node that is among functions. That of nil changes nothing.
func activationOf(n *graph.Node) kernel.Activation {
	if n == nil {
		return kernel.Activation{}
	}
	bounds, _ := n.Attr.(graph.Bounds)
	return kernel.Activation{Function: functions[n.Op], Min: float32(bounds.Min), Max: float32(bounds.Max)}
}

// elementwise lowers an operation that treats each element alone, in the layout that its operands have.
// It returns nil for any other, and for one with no kernel.
func (c *compiler) elementwise(n *graph.Node) *view {
	if operator, ok := operators[n.Op]; ok {
		return c.combine(n, operator)
	}
	if _, ok := functions[n.Op]; !ok {
		return nil
	}
	axis, activation := c.axisFor(n), activationOf(n)
	x := c.operand(n.In[0], axis)
	return c.computed(n, x.layout, 2*moveCost, func(dst, room []float32, lo, hi int) {
		if s := x.norm; s != nil {
			c.set.AffineActivate(dst, x.sources[0].pixelRange(lo, hi), s.scale, s.shift, activation)
		} else {
			c.set.Activate(dst, x.at(room, lo, hi), activation)
		}
		x.clearPadding(dst)
	}, x).view(n.Shape, axis)
}

// axisFor returns the axis that an element-wise operation takes as the channels: that of an operand which a kernel
// has written, so that it need not be copied.
func (c *compiler) axisFor(n *graph.Node) int {
	if c.narrow && len(n.Shape) > 2 {
		return 1
	}
	for _, in := range n.In {
		if slices.Equal(in.Shape, n.Shape) && !in.Shared && !c.views[in].of.foreign {
			return c.views[in].channelAxis()
		}
	}
	return len(n.Shape) - 1
}

// combine lowers an operation on pairs. An operand that is the same for all the pixels of a row is kept as one pixel.
func (c *compiler) combine(n *graph.Node, operator kernel.Operator) *view {
	axis := c.axisFor(n)
	l := c.layoutOf(n.Shape, axis)
	var operands [2]source
	for i, in := range n.In {
		if c.lazy[in] && slices.Equal(in.Shape, n.Shape) {
			operands[i] = c.operand(in, axis)
			continue
		}
		x := c.view(in)
		if !slices.Equal(in.Shape, n.Shape) {
			x = x.broadcast(n.Shape)
		}
		if pixel := x.onePixel(axis); pixel != nil && l.points(1) > 1 && (i == 0 || operands[0].layout == l) {
			operands[i] = source{in, c.repeatedPixel(pixel)}
		} else {
			operands[i] = source{in, c.arranged(x, axis)}
		}
	}

	x, y, perRow := operands[0], operands[1], l.points(1)
	out := c.computed(n, l, moveCost, func(dst, room []float32, first, end int) {
		defer l.clearPadding(dst)
		if x.points(1) == y.points(1) {
			c.set.Combine(operator, dst, x.at(room, first, end), y.beside(room, first, end))
			return
		}
		runs(first, end, perRow, func(row, lo, hi int) {
			lo, hi = row*perRow+lo, row*perRow+hi
			at := (lo - first) * l.pitch
			part := func(v source) []float32 {
				if v.shared {
					return v.pixelRange(0, 1)
				}
				if v.points(1) == 1 {
					return v.pixelRange(row, row+1)
				}
				return v.at(room[min(at, len(room)):], lo, hi) // past the earlier rows, if dst is in the room
			}
			c.set.Combine(operator, dst[at:][:(hi-lo)*l.pitch], part(x), part(y))
		})
	}, x, y)
	if operator == kernel.Mul && out.formula != nil {
		out.levels = gated(operands)
	}
	return out.view(n.Shape, axis)
}

// repeatedPixel returns a view of one axis as a pixel. A whole weight serves as it lies, for all the rows.
func (c *compiler) repeatedPixel(x *view) *value {
	if x.of.shared && x.offset == 0 && x.strides[0] == 1 && x.of.channels == x.shape[0] && !c.narrow {
		return &value{layout: c.layoutOf(x.shape, 0), buffers: x.of.buffers, shared: true, foreign: true}
	}
	return c.arranged(x, 0)
}

// onePixel returns the view's elements along an axis, if it repeats them along all the others. Else it returns nil.
func (x *view) onePixel(axis int) *view {
	for other, size := range x.shape {
		if other != axis && size > 1 && x.strides[other] != 0 {
			return nil
		}
	}
	if axis < 0 {
		return nil
	}
	return x.transposed([]int{axis})
}

func (c *compiler) activationGrad(n *graph.Node) *view {
	axis, activation := c.axisFor(n), kernel.Activation{Function: kernel.ReLU}
	if n.Op == graph.ActivationGrad {
		activation = activationOf(n.Of)
	}
	grad, x := c.operand(n.In[0], axis), c.operand(n.In[1], axis)
	return c.computed(n, x.layout, 2*moveCost, func(dst, room []float32, lo, hi int) {
		grads := grad.at(room, lo, hi)
		if s := x.norm; s != nil {
			c.set.AffineActivateGrad(dst, grads, x.sources[0].pixelRange(lo, hi), s.scale, s.shift, room[turn:], activation)
		} else {
			c.set.ActivateGrad(dst, grads, x.beside(room, lo, hi), activation)
		}
	}, grad, x).view(n.Shape, axis)
}

// dropout draws each element's fate from its row's key, its stream and its index in PyTorch's order. So the backward
// pass can draw it again.
func (c *compiler) dropout(n *graph.Node) *view {
	if len(n.Shape) < 2 || n.Shape[0] != 1 {
		return nil
	}
	drop, x := n.Attr.(graph.Drop), c.image(n.In[0])
	out, scale, threshold := c.over(n, n.In[0], x), float32(1/(1-drop.Share)), uint64(drop.Share*(1<<32))
	c.addBlocks(x.layout, plainCost*x.size(), func(worker, row int) {
		dst, src := out.block(worker, row), x.block(worker, row)
		key := mix.Key(c.batch.Keys[row], uint64(drop.Stream))
		for pixel := range x.pixels() {
			for channel := range x.pitch {
				at := pixel*x.pitch + channel
				if mix.Hash(key+uint64(channel*x.pixels()+pixel))>>32 >= threshold {
					dst[at] = src[at] * scale
				} else {
					dst[at] = 0
				}
			}
		}
	})
	return out.view(n.Shape, 1)
}
