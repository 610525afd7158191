package lower

import graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"

// spanRows reshapes x to a matrix with a row for each run of Span elements, which a layer norm normalises together.
func spanRows(n *graph.Node, x *value) *value { return x.reshape(x.shape.Size()/n.Span, n.Span) }

// rowMeans replaces each element of a matrix with the mean of its row.
func rowMeans(x *value) *value { return x.sum(1).times(1/float64(x.dim(1))).broadcastLike(x, 0) }

// standardised returns the span rows of x with a mean of 0 and a variance of 1, and what they were scaled by.
func standardised(n *graph.Node, x *value) (z, invStd *value) {
	x = spanRows(n, x)
	x = x.sub(rowMeans(x))
	invStd = rowMeans(x.square()).plus(n.Amount).rsqrt()
	return x.mul(invStd), invStd
}

// broadcastParam repeats a weight or a bias for each span row of z.
func (l *lowering) broadcastParam(p *graph.Param, z *value) *value {
	return l.weight(p).reshape(z.dim(1)).broadcastLike(z, 1)
}

func (l *lowering) layerNorm(n *graph.Node, x *value) *value {
	z, _ := standardised(n, x)
	return z.mul(l.broadcastParam(n.Weight, z)).add(l.broadcastParam(n.Bias, z)).reshape(x.dims()...)
}

func (l *lowering) layerNormInputGrad(of *graph.Node, grad, x *value) *value {
	z, invStd := standardised(of, x)
	g := spanRows(of, grad).mul(l.broadcastParam(of.Weight, z))
	throughMean := rowMeans(g)
	throughVariance := z.mul(rowMeans(g.mul(z)))
	return g.sub(throughMean).sub(throughVariance).mul(invStd).reshape(x.dims()...)
}

func (l *lowering) layerNormWeightGrad(n *graph.Node, grad, x *value) {
	z, _ := standardised(n.Of, x)
	g := spanRows(n.Of, grad)
	l.addGradient(n.Weight, g.mul(z).sum(0))
	l.addGradient(n.Bias, g.sum(0))
}
