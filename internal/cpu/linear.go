package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

func (c *compiler) linear(n *graph.Node, x *value) *value {
	return c.matmul(c.layoutOf(n), x, c.weight(n.Weight), c.weight(n.Bias))
}

func (c *compiler) linearInputGrad(n *graph.Node, grad *value) *value {
	return c.matmul(c.layoutOf(n), grad, c.transposed(n.Weight), nil)
}

// matmul multiplies each row of x by a matrix. Workers share the columns, so that even one row can use them all.
func (c *compiler) matmul(l layout, x *value, matrix, bias []float32) *value {
	const panel = 48 // whole tiles and whole cache lines, on every set
	out, starts := c.stored(l), offsets(c.MaxRows, x.pitch)
	c.add(step{
		size: func(rows int) (int, int) { return ceilDiv(l.pitch, panel), max(rows, moveCost) * x.channels * panel },
		run: func(_, lo, hi int) {
			rows, first, bias := c.batch.Rows, lo*panel, bias
			if bias != nil {
				bias = bias[first:]
			}
			c.set.Product(out.blocks(0, rows)[first:], x.blocks(0, rows), matrix[first:], bias, &kernel.Product{
				Rows: starts[:rows], Cols: min(hi*panel, l.pitch) - first, Taps: oneTap, Depth: x.channels,
				AStep: 1, BStep: l.pitch, CStep: l.pitch,
			})
		},
	}, x)
	return out
}

func (c *compiler) linearWeightGrad(n *graph.Node, grad, x *value) {
	dst, accumulate := c.gradient(n.Weight)
	features := offsets(x.channels, 1)
	c.add(step{
		size: func(rows int) (int, int) { return x.channels, rows * grad.pitch },
		run: func(_, lo, hi int) {
			rows := c.batch.Rows
			c.set.Product(dst[lo*grad.pitch:], x.blocks(0, rows), grad.blocks(0, rows), nil, &kernel.Product{
				Rows: features[lo:hi], Cols: grad.pitch, Taps: oneTap, Depth: rows,
				AStep: x.pitch, BStep: grad.pitch, CStep: grad.pitch, Accumulate: accumulate,
			})
		},
	}, grad, x)
}
