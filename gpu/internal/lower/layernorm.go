package lower

import "github.com/gaggle-ml/gaggle/internal/engine/graph"

// spans gives each span of a layer norm's input a row of its own.
func spans(n *graph.Node, x *value) *value { return x.reshape(x.shape.Size()/n.Span, n.Span) }

// rowMeans replaces each element of a matrix with the mean of its row.
func rowMeans(x *value) *value { return x.sum(1).times(1/float64(x.dim(1))).along(x, 0) }

// standardised returns the spans of x with a mean of 0 and a variance of 1, and what they were scaled by.
func standardised(n *graph.Node, x *value) (z, inverse *value) {
	x = spans(n, x)
	x = x.sub(rowMeans(x))
	inverse = rowMeans(x.square()).plus(n.Amount).rsqrt()
	return x.mul(inverse), inverse
}

func (l *lowering) overSpans(p *graph.Param, z *value) *value {
	return l.weight(p).reshape(z.dim(1)).along(z, 1)
}

func (l *lowering) layerNorm(n *graph.Node, x *value) *value {
	z, _ := standardised(n, x)
	return z.mul(l.overSpans(n.Weight, z)).add(l.overSpans(n.Bias, z)).reshape(x.dims()...)
}

func (l *lowering) layerNormInputGrad(of *graph.Node, grad, x *value) *value {
	z, inverse := standardised(of, x)
	g := spans(of, grad).mul(l.overSpans(of.Weight, z))
	return g.sub(rowMeans(g)).sub(z.mul(rowMeans(g.mul(z)))).mul(inverse).reshape(x.dims()...)
}

func (l *lowering) layerNormWeightGrad(n *graph.Node, grad, x *value) {
	z, _ := standardised(n.Of, x)
	g := spans(n.Of, grad)
	l.addGradient(n.Weight, g.mul(z).sum(0))
	l.addGradient(n.Bias, g.sum(0))
}
