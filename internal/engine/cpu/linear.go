package cpu

import (
	"math"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

func (c *compiler) linear(n *graph.Node, x *value) *value {
	if weight := c.weight(n.Weight); c.grads != nil || weight.size <= deferLimit {
		return c.matmul(c.layoutOf(n), x, weight, c.weight(n.Bias).values())
	}
	asConv := *n // which packs the weight once, so that it streams from memory
	asConv.Window, asConv.Groups = graph.Window{Size: 1, Stride: 1, Dilation: 1}, 1
	return c.conv(&asConv, x, nil)
}

func (c *compiler) linearInputGrad(n *graph.Node, grad *value) *value {
	return c.matmul(c.layoutOf(n), grad, c.transposed(n.Of.Weight), nil)
}

// matmul multiplies each row of x by a matrix. Workers share the columns, so that even one row can use them all.
func (c *compiler) matmul(l layout, x *value, matrix *buffer, bias []float32) *value {
	const panel = 48 // whole tiles and whole cache lines, on every set
	out, starts := c.stored(l), offsets(min(c.MaxRows, math.MaxInt32/x.pitch), x.pitch)
	c.add(step{
		size: func(rows int) (int, int) { return ceilDiv(l.pitch, panel), max(rows, moveCost) * x.channels * panel },
		run: func(_, lo, hi int) {
			rows, first, bias := c.batch.Rows, lo*panel, bias
			if bias != nil {
				bias = bias[first:]
			}
			for row := 0; row < rows; row += len(starts) {
				c.set.GEMM(out.blocks(row, rows)[first:], x.blocks(row, rows), matrix.data[first:], bias, &kernel.GEMM{
					Rows: starts[:min(len(starts), rows-row)], Cols: min(hi*panel, l.pitch) - first, Taps: oneTap, Depth: x.channels,
					AStep: 1, BStep: l.pitch, CStep: l.pitch,
				})
			}
		},
	})
	return out
}

func (c *compiler) linearWeightGrad(n *graph.Node, grad, x *value) {
	dst, accumulate := c.gradient(n.Weight)
	features := offsets(x.channels, 1)
	c.add(step{
		size: func(rows int) (int, int) { return x.channels, rows * grad.pitch },
		run: func(_, lo, hi int) {
			rows := c.batch.Rows
			part := dst.data[lo*grad.pitch:]
			c.set.GEMM(part, x.blocks(0, rows), grad.blocks(0, rows), nil, &kernel.GEMM{
				Rows: features[lo:hi], Cols: grad.pitch, Taps: oneTap, Depth: rows,
				AStep: x.pitch, BStep: grad.pitch, CStep: grad.pitch, Addend: when(accumulate, part),
			})
		},
	})
}
