package lower

import "github.com/gaggle-ml/gaggle/internal/engine/graph"

// spanRows reshapes x to a matrix with a row for each run of elements that a layer norm normalises together.
func spanRows(norm *graph.Node, x *value) *value {
	return x.matrix(graph.Size(norm.Shape[norm.Attr.(graph.Norm).Axis:]))
}

// rowMeans replaces each element of a matrix with the mean of its row.
func rowMeans(x *value) *value { return x.sum(1).times(1/float64(x.dim(1))).broadcastLike(x, 0) }

// standardised returns the span rows of a layer norm's input with a mean of 0 and a variance of 1, and their factors.
func (l *lowering) standardised(norm *graph.Node) (z, invStd *value) {
	x := spanRows(norm, l.spread(norm.In[0], norm))
	x = x.sub(rowMeans(x))
	invStd = rowMeans(x.square()).plus(norm.Attr.(graph.Norm).Eps).rsqrt()
	return x.mul(invStd), invStd
}

func (l *lowering) layerNorm(n *graph.Node) *value {
	z, _ := l.standardised(n)
	y := z.reshape(l.dimsOf(n)...).mul(l.spread(n.In[1], n))
	if n.Operand(2) == nil {
		return y
	}
	return y.add(l.spread(n.In[2], n))
}

func (l *lowering) layerNormGrad(n *graph.Node) *value {
	z, invStd := l.standardised(n.Of)
	g := spanRows(n.Of, l.valueOf(n.In[0]))
	l.addGradient(trainedBy(n).Weight, g.mul(z).sum(0))
	l.addGradient(trainedBy(n).Bias, g.sum(0))

	g = spanRows(n.Of, l.valueOf(n.In[0]).mul(l.spread(n.Of.In[1], n)))
	throughMean := rowMeans(g)
	throughVariance := z.mul(rowMeans(g.mul(z)))
	return g.sub(throughMean).sub(throughVariance).mul(invStd)
}
