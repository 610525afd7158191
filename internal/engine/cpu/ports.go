package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// input reads float32s where the caller has them. It copies other types, since a buffer cannot stand for their bytes.
func (c *compiler) input(n *graph.Node) *view {
	port := slices.IndexFunc(c.program.Inputs, func(p graph.Port) bool { return p.Node == n })
	if !hasFloats(n) {
		out := c.storedBytes(n)
		c.each(1, 0, func(_, _ int) {
			copy(executor.Bytes(out.of.from(0)), c.batch.Inputs[port][:c.batch.Rows*n.Bytes()])
		})
		return out
	}
	x := c.external(n, func() []byte { return c.batch.Inputs[port] })
	if c.narrow && len(n.Shape) > 2 {
		return c.narrowInput(n, x).view(n.Shape, 1)
	}
	return x
}

// output copies a node's value to one of the caller's arrays.
func (c *compiler) output(port int, n *graph.Node) {
	if !hasFloats(n) {
		x := c.plainOperand(n)
		c.addUnits(func(rows int) int { return rows }, n.Bytes(), func(_, row int) {
			copy(c.batch.Outputs[port][row*n.Bytes():], x(row))
		})
		return
	}
	dst, x := c.external(n, func() []byte { return c.batch.Outputs[port] }), c.view(n)
	if c.narrow && len(n.Shape) > 2 && !n.Shared {
		c.narrowOutput(dst, x.of)
	} else {
		c.copy(dst, x)
	}
}

// external returns a view of an array that the caller gives to each run.
func (c *compiler) external(n *graph.Node, array func() []byte) *view {
	b := &buffer{}
	c.borrowed = append(c.borrowed, borrowed{b, array})
	v := &value{layout: denseLayout(graph.Size(n.Shape)), buffers: []*buffer{b}, foreign: true}
	return v.denseView(n.Shape)
}

// A borrowed buffer has the caller's memory during a run.
type borrowed struct {
	*buffer
	array func() []byte
}
