package cpu

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// spans returns an operand of a layer norm, with the axes that it normalises joined into the channels.
func (c *compiler) spans(layer, n *graph.Node) *value {
	axis := layer.Attr.(graph.Norm).Axis
	if axis == len(n.Shape)-1 {
		return c.lines(n)
	}
	return c.arranged(c.reshaped(c.view(n), spanShape(layer)), axis)
}

func spanShape(layer *graph.Node) []int {
	axis := layer.Attr.(graph.Norm).Axis
	return slices.Concat(layer.Shape[:axis], []int{graph.Size(layer.Shape[axis:])})
}

// unspanned is the inverse of spans.
func unspanned(layer *graph.Node, v *value) *view {
	return v.view(spanShape(layer), layer.Attr.(graph.Norm).Axis).reshaped(layer.Shape)
}

func (c *compiler) layerNorm(n *graph.Node) *view {
	norm := n.Attr.(graph.Norm)
	for _, weight := range n.In[1:] {
		if !weight.Shared || !slices.Equal(weight.Shape, n.Shape[norm.Axis:]) {
			return nil
		}
	}
	x := c.spans(n, n.In[0])
	out := c.over(n, n.In[0], x)
	scale, shift := c.weight(n.In[1]), c.weight(n.Operand(2))
	c.addPixels(x.layout, 4*moveCost, func(lo, hi int) {
		c.set.LayerNorm(out.pixelRange(lo, hi), x.pixelRange(lo, hi), scale.data[:x.channels], shift.values(),
			hi-lo, x.pitch, float32(norm.Eps))
		out.clearPadding(out.pixelRange(lo, hi))
	})
	return unspanned(n, out)
}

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

func (c *compiler) layerNormInputGrad(n *graph.Node) *view {
	grad, x := c.spans(n.Of, n.In[0]), c.spans(n.Of, n.In[1])
	scale, eps := c.weight(n.Of.In[1]), n.Of.Attr.(graph.Norm).Eps
	return unspanned(n.Of, c.byPixel(x.layout, func(dst []float32, pixel int) {
		src, g := x.pixel(pixel), grad.pixel(pixel)
		mean, inverse := spreadOf(src, eps)
		var sum, product float64
		for i, v := range src {
			scaled := float64(g[i]) * float64(scale.data[i])
			sum += scaled
			product += scaled * (float64(v) - mean) * inverse
		}
		for i, v := range src {
			common := (sum + product*(float64(v)-mean)*inverse) / float64(len(src))
			dst[i] = float32(inverse * (float64(g[i])*float64(scale.data[i]) - common))
		}
	}))
}

func (c *compiler) layerNormWeightGrad(n *graph.Node) {
	grad, x := c.spans(n.Of, n.In[0]), c.spans(n.Of, n.In[1])
	sums, products := make([]float64, x.channels), make([]float64, x.channels)
	c.each(1, 0, func(_, _ int) {
		clear(sums)
		clear(products)
		for pixel := range x.points(c.batch.Rows) {
			src := x.pixel(pixel)
			mean, inverse := spreadOf(src, n.Of.Attr.(graph.Norm).Eps)
			for i, g := range grad.pixel(pixel) {
				sums[i] += float64(g)
				products[i] += float64(g) * (float64(src[i]) - mean) * inverse
			}
		}
	})
	trained := n.Attr.(graph.Trained)
	c.setGradient(trained.Bias, func(i int) float64 { return sums[i] })
	c.setGradient(trained.Weight, func(i int) float64 { return products[i] })
}
