package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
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
	if !n.IsUsualLayerNorm() {
		return nil
	}
	x, eps := c.spans(n, n.In[0]), float32(n.Attr.(graph.Norm).Eps)
	scale, shift := c.weight(n.In[1]), c.weight(n.Operand(2))
	return unspanned(n, c.computed(n, x.layout, 4*moveCost, func(dst, _ []float32, lo, hi int) {
		c.set.LayerNorm(dst, x.pixelRange(lo, hi), scale.data[:x.channels], shift.values(), hi-lo, x.pitch, eps)
		x.clearPadding(dst)
	}, source{n.In[0], x}))
}

// layerNormGrad cuts the pixels into groups that only the shapes decide, each with its own sums for the weights.
func (c *compiler) layerNormGrad(n *graph.Node) *view {
	const leastPixels, mostGroups = 64, 128
	grad, x := c.spans(n.Of, n.In[0]), c.spans(n.Of, n.In[1])
	var addend *value
	if n.Fused.Addend != nil {
		addend = c.spans(n.Of, n.Fused.Addend)
	}
	out, scale := c.over(n, n.In[0], grad), c.weight(n.Of.In[1])
	groups := func(rows int) int { return min(ceilDiv(x.points(rows), leastPixels), mostGroups) }
	scaleSums, shiftSums := c.buffer(groups(c.MaxRows)*x.pitch), c.buffer(groups(c.MaxRows)*x.pitch)
	c.addUnits(groups, 8*moveCost*leastPixels*x.pitch, func(_, group int) {
		points, count := x.points(c.batch.Rows), groups(c.batch.Rows)
		lo, hi := group*points/count, (group+1)*points/count
		p := kernel.LayerNormGrad{
			Lines: hi - lo, Step: x.pitch, Eps: n.Of.Attr.(graph.Norm).Eps,
			Scale: scale.data[:x.channels], Addend: addend.pixelRange(lo, hi),
			ScaleSums: scaleSums.data[group*x.pitch:][:x.pitch], ShiftSums: shiftSums.data[group*x.pitch:][:x.pitch],
		}
		clear(p.ScaleSums)
		clear(p.ShiftSums)
		c.set.LayerNormGrad(out.pixelRange(lo, hi), grad.pixelRange(lo, hi), x.pixelRange(lo, hi), &p)
		out.clearPadding(out.pixelRange(lo, hi))
	})
	trained := n.Attr.(graph.Trained)
	if trained.Bias != nil {
		c.sumParts(trained.Bias, shiftSums, x.layout, groups)
	}
	if trained.Weight != nil {
		c.sumParts(trained.Weight, scaleSums, x.layout, groups)
	}
	return unspanned(n.Of, out)
}
