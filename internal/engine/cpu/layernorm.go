package cpu

import (
	"math"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// spreadOf returns the mean of x, and the inverse of its deviation.
func spreadOf(x []float32, eps float64) (mean, inverse float64) {
	for _, v := range x {
		mean += float64(v)
	}
	mean /= float64(len(x))
	var squares float64
	for _, v := range x {
		squares += (float64(v) - mean) * (float64(v) - mean)
	}
	return mean, 1 / math.Sqrt(squares/float64(len(x))+eps)
}

// plainCost is the worth, in multiply-adds, of one element of a step that has no vector kernel.
const plainCost = 128

func (c *compiler) layerNorm(n *graph.Node, x *value) *value {
	gamma, beta := c.weight(n.Weight).data, c.weight(n.Bias).data
	return c.filled(x.layout, plainCost*x.channels, func(dst []float32, worker, row int) {
		for at := 0; at < x.channels; at += n.Span {
			src := x.block(worker, row)[at:][:n.Span]
			mean, inverse := spreadOf(src, n.Amount)
			for i, v := range src {
				dst[at+i] = float32((float64(v)-mean)*inverse)*gamma[i] + beta[i]
			}
		}
		clear(dst[x.channels:])
	})
}

func (c *compiler) layerNormInputGrad(n *graph.Node, grad, x *value) *value {
	gamma := c.weight(n.Of.Weight).data
	return c.filled(x.layout, plainCost*x.channels, func(dst []float32, worker, row int) {
		for at := 0; at < x.channels; at += n.Span {
			src, g := x.block(worker, row)[at:][:n.Span], grad.block(worker, row)[at:]
			mean, inverse := spreadOf(src, n.Amount)
			var sum, product float64
			for i, v := range src {
				scaled := float64(g[i]) * float64(gamma[i])
				sum, product = sum+scaled, product+scaled*(float64(v)-mean)*inverse
			}
			for i, v := range src {
				dst[at+i] = float32(inverse * (float64(g[i])*float64(gamma[i]) - (sum+product*(float64(v)-mean)*inverse)/float64(n.Span)))
			}
		}
		clear(dst[x.channels:])
	})
}

func (c *compiler) layerNormWeightGrad(n *graph.Node, grad, x *value) {
	span := n.Of.Span
	sums, products := make([]float64, span), make([]float64, span)
	c.each(1, 0, func(worker, _ int) {
		clear(sums)
		clear(products)
		for row := range c.batch.Rows {
			for at := 0; at < x.channels; at += span {
				src := x.block(worker, row)[at:][:span]
				mean, inverse := spreadOf(src, n.Of.Amount)
				for i, g := range grad.block(worker, row)[at:][:span] {
					sums[i], products[i] = sums[i]+float64(g), products[i]+float64(g)*(float64(src[i])-mean)*inverse
				}
			}
		}
	})
	c.setGradient(n.Bias, func(i int) float64 { return sums[i] })
	c.setGradient(n.Weight, func(i int) float64 { return products[i] })
}
