package graph

import "slices"

// Operations that sum along axes.

func reduceGradient(b *Backward, n, grad *Node) {
	x, axes := n.In[0], n.In[1]
	kept := slices.Clone(x.Shape)
	for _, axis := range sketch(axes) {
		kept[axis] = 1
	}
	grad = b.reshape(grad, kept...)
	total := func(x *Node) *Node { return b.Add(ReduceSum, true, x, axes) }
	switch n.Op {
	case ReduceSum:
		grad = b.Add(Expand, nil, grad, b.Ints(x.Shape...))
	case ReduceMean:
		grad = b.mul(grad, b.number(n, float64(Size(kept))/float64(Size(x.Shape))))
		grad = b.Add(Expand, nil, grad, b.Ints(x.Shape...))
	case ReduceProd: // an element's slope is the product of the others, which a zero among those makes zero
		isZero := b.equal(x, b.number(n, 0))
		factors := b.plus(x, isZero)
		others := b.div(b.Add(ReduceProd, true, factors, axes), factors)
		grad = b.mul(grad, b.mul(others, b.equal(total(isZero), isZero)))
	default: // the least or the greatest elements share it
		chosen := b.equal(x, b.reshape(n, kept...))
		grad = b.mul(b.div(grad, total(chosen)), chosen)
	}
	b.flow(x, grad)
}

func cumSumGradient(b *Backward, n, grad *Node) {
	scan := n.Attr.(Scan)
	scan.Reverse = !scan.Reverse
	b.flow(n.In[0], b.Add(CumSum, scan, grad, n.In[1]))
}

func matMulGradient(b *Backward, n, grad *Node) {
	xShape, yShape := factors(n)
	xStack, rows, _ := matrices(xShape)
	yStack, _, columns := matrices(yShape)
	grad = b.reshape(grad, slices.Concat(n.Shape[:max(len(xStack), len(yStack))], []int{rows, columns})...)
	x, y := n.In[0], n.In[1]
	b.pass(x, func() *Node {
		return b.reshape(b.sumTo(xShape, b.matMul(grad, b.swapLast(b.reshape(y, yShape...)))), x.Shape...)
	})
	b.pass(y, func() *Node {
		return b.reshape(b.sumTo(yShape, b.matMul(b.swapLast(b.reshape(x, xShape...)), grad)), y.Shape...)
	})
}
