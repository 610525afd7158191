package cpu

import (
	"math"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
	"github.com/gaggle-ml/gaggle/internal/mix"
)

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// normalBelow is the chance that a standard normal is below x.
func normalBelow(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

var activations = map[graph.Op]struct{ value, slope func(x float64) float64 }{
	graph.GELU: {
		func(x float64) float64 { return x * normalBelow(x) },
		func(x float64) float64 { return normalBelow(x) + x*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi) },
	},
	graph.SiLU: {
		func(x float64) float64 { return x * sigmoid(x) },
		func(x float64) float64 { s := sigmoid(x); return s * (1 + x*(1-s)) },
	},
	graph.Sigmoid: {sigmoid, func(x float64) float64 { s := sigmoid(x); return s * (1 - s) }},
	graph.Tanh:    {math.Tanh, func(x float64) float64 { t := math.Tanh(x); return 1 - t*t }},
}

// elementwise lowers the operations that treat each element alone. If there is one input, y is x.
func (c *compiler) elementwise(n *graph.Node, x, y *value) *value {
	out, cost := c.over(n, 0), moveCost
	var apply func(dst, x, y []float32)
	// plain leaves a pixel's padding as zeros.
	plain := func(f func(x, y float64) float64) {
		cost, apply = expCost, func(dst, x, y []float32) {
			for at := 0; at < len(dst); at += out.pitch {
				for i := at; i < at+out.channels; i++ {
					dst[i] = float32(f(float64(x[i]), float64(y[i])))
				}
				clear(dst[at+out.channels : at+out.pitch])
			}
		}
	}
	switch n.Op {
	case graph.ReLU:
		apply = func(dst, x, _ []float32) { c.set.ReLU(dst, x) }
	case graph.ReLUGrad:
		apply = c.set.ReLUGrad
	case graph.Add:
		apply = c.set.Add
	case graph.Mul:
		apply = multiplyEach
	case graph.ActivationGrad:
		slope := activations[n.Of.Op].slope
		plain(func(grad, x float64) float64 { return grad * slope(x) })
	default:
		value := activations[n.Op].value
		plain(func(x, _ float64) float64 { return value(x) })
	}
	c.add(step{
		size: func(rows int) (int, int) { return out.count(rows) * out.pixels(), cost * out.pitch },
		run:  func(_, lo, hi int) { apply(out.pixelRange(lo, hi), x.pixelRange(lo, hi), y.pixelRange(lo, hi)) },
	})
	return out
}

func multiplyEach(dst, x, y []float32) {
	for i := range dst {
		dst[i] = x[i] * y[i]
	}
}

// dropout draws each element's fate from its row's key, its layer and its index in PyTorch's order. So the backward
// pass can draw it again.
func (c *compiler) dropout(n *graph.Node, x *value) *value {
	out, scale, threshold := c.over(n, 0), float32(1/(1-n.Amount)), uint64(n.Amount*(1<<32))
	c.addBlocks(x.layout, plainCost*x.size(), func(worker, row int) {
		dst, src, key := out.block(worker, row), x.block(worker, row), mix.Key(c.batch.Keys[row], uint64(n.Span))
		for pixel := range x.pixels() {
			for channel := range x.pitch {
				if at := pixel*x.pitch + channel; mix.Hash(key+uint64(channel*x.pixels()+pixel))>>32 >= threshold {
					dst[at] = src[at] * scale
				} else {
					dst[at] = 0
				}
			}
		}
	})
	return out
}
