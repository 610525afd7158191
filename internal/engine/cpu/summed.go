package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// This file lowers the gradients of Shared values, which are summed over the rows on their way to parameters.

// runsOnce reports whether a node reads no rows, but only their sums. It is then lowered and run as a batch of one.
func runsOnce(n *graph.Node) bool {
	return n.Summed && n.Op != graph.SumRows && n.Op != graph.GatherGrad
}

// lowerOnce is lower for such a node.
func (c *compiler) lowerOnce(n *graph.Node) *view {
	defer func(rows int, narrow bool) { c.MaxRows, c.narrow = rows, narrow }(c.MaxRows, c.narrow)
	c.MaxRows, c.narrow = 1, false
	return c.lower(n)
}

// oneRowOf returns memory for a single row in a layout.
func (c *compiler) oneRowOf(l layout) *value {
	c.checkLayout(l)
	return &value{layout: l, buffers: []*buffer{c.buffer(l.images*l.size() + slack)}}
}

func (c *compiler) sumOverRows(n *graph.Node) *view {
	axis := c.view(n.In[0]).channelAxis()
	x := c.laid(n.In[0], axis)
	out := c.oneRowOf(x.layout)
	c.add(step{
		size: func(rows int) (int, int) { return x.points(1), moveCost * rows * x.pitch },
		run: func(_, lo, hi int) {
			sumRows(c.set, out.pixelRange(lo, hi), x.from(lo*x.pitch), c.batch.Rows, x.rowStep(), false)
		},
	})
	return out.view(n.Shape, axis)
}

// gatherGrad adds each gathered line's gradient to that line of the table. Workers share the columns, so each sum
// keeps the order of the rows.
func (c *compiler) gatherGrad(n *graph.Node) *view {
	lines, width := n.Shape[0], graph.Size(n.Shape[1:])
	grad, indices := c.dense(c.view(n.In[0])), c.plainOperand(n.In[1])
	out := c.oneRowOf(denseLayout(lines * width))
	c.each(lines, moveCost*width, func(_, line int) { clear(out.from(line * width)[:width]) })
	perRow := graph.Size(n.In[1].Shape)
	c.add(step{
		size: func(rows int) (int, int) { return width, moveCost * rows * perRow },
		run: func(_, lo, hi int) {
			for row := range c.batch.Rows {
				gathered, _ := tensor.Values[int64](tensorOf(n.In[1], indices(row)))
				for i, line := range gathered { // the forward pass has checked them
					dst := out.from((int(line) + lines) % lines * width)[lo:hi]
					for j, g := range grad.row(row)[i*width:][lo:hi] {
						dst[j] += g
					}
				}
			}
		},
	})
	return out.denseView(n.Shape)
}

// slotView returns the view of a buffer that is laid out as a parameter's slot.
func slotView(p *graph.Param, b *buffer) *view {
	s := slotOf(p)
	v := &value{layout: layout{channels: s.out, height: s.taps, width: s.in, images: 1, rows: 1, pitch: s.pitch()}}
	v.buffers = []*buffer{b}
	return v.view([]int{s.taps, s.in, s.out}, 2).transposed([]int{2, 1, 0}).reshaped(p.Shape)
}

func (c *compiler) standInGrad(n *graph.Node) *view {
	p := n.Attr.(*graph.Param)
	grad := slotView(p, c.standIns[p])
	c.keep(grad.of)
	return grad
}

func (c *compiler) paramGrad(n *graph.Node) {
	p := n.Attr.(graph.Trained).Weight
	dst, accumulate := c.gradient(p)
	part := dst
	if accumulate {
		part = c.buffer(dst.size)
	}
	if s := slotOf(p); s.out < s.pitch() {
		c.each(1, 0, func(_, _ int) { clear(part.data) })
	}
	c.copy(slotView(p, part), c.view(n.In[0]))
	if accumulate {
		c.each(1, 0, func(_, _ int) { c.set.Add(dst.data, dst.data, part.data) })
	}
}
