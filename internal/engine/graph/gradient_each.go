package graph

import "math"

// Operations on each element, and on each pair.

func reluGradient(b *Backward, n, grad *Node) { b.back(n, ReLUGrad, grad, n) }

func activationGradient(b *Backward, n, grad *Node) { b.back(n, ActivationGrad, grad, n.In[0]) }

// stepGradient passes nothing back, since the function is flat between its steps.
func stepGradient(*Backward, *Node, *Node) {}

func castGradient(b *Backward, n, grad *Node) { b.flow(n.In[0], b.cast(grad, n.In[0].DType)) }

func slopeGradient(b *Backward, n, grad *Node) { b.flow(n.In[0], b.mul(grad, b.slope(n, n.In[0]))) }

// slope returns the derivative of y, which is a function of x alone.
func (b *Backward) slope(y, x *Node) *Node {
	number := func(v float64) *Node { return b.number(x, v) }
	of := func(op Op, x *Node) *Node { return b.Add(op, nil, x) }
	quadratic := func(a, c float64) *Node { return b.plus(b.mul(b.mul(x, x), number(a)), number(c)) } // ax² + c
	switch y.Op {
	case Neg:
		return number(-1)
	case Abs:
		return of(Sign, x)
	case Sqrt: // zero at zero, so that a norm of zeros has the gradient that PyTorch gives it, and not NaNs
		return b.Add(Where, nil, b.Add(Equal, nil, y, number(0)), number(0), b.div(number(0.5), y))
	case Exp:
		return y
	case Log:
		return b.div(number(1), x)
	case Erf:
		return b.mul(of(Exp, quadratic(-1, 0)), number(2/math.SqrtPi))
	case Softplus:
		return of(Sigmoid, x)
	case Sin:
		return of(Cos, x)
	case Cos:
		return of(Neg, of(Sin, x))
	case Tan:
		return b.plus(b.mul(y, y), number(1))
	case Asin:
		return b.div(number(1), of(Sqrt, quadratic(-1, 1)))
	case Acos:
		return b.div(number(-1), of(Sqrt, quadratic(-1, 1)))
	case Atan:
		return b.div(number(1), quadratic(1, 1))
	case Sinh:
		return of(Cosh, x)
	case Cosh:
		return of(Sinh, x)
	case Asinh:
		return b.div(number(1), of(Sqrt, quadratic(1, 1)))
	case Acosh:
		return b.div(number(1), of(Sqrt, quadratic(1, -1)))
	default: // Atanh
		return b.div(number(1), quadratic(-1, 1))
	}
}

func addGradient(b *Backward, n, grad *Node) {
	for _, in := range n.In {
		b.pass(in, func() *Node { return grad })
	}
}

func subGradient(b *Backward, n, grad *Node) {
	b.pass(n.In[0], func() *Node { return grad })
	b.pass(n.In[1], func() *Node { return b.negated(grad) })
}

// negated multiplies, since executors have a kernel for that.
func (b *Backward) negated(x *Node) *Node { return b.mul(x, b.number(x, -1)) }

func mulGradient(b *Backward, n, grad *Node) {
	for i, in := range n.In {
		b.pass(in, func() *Node { return b.mul(grad, n.In[1-i]) })
	}
}

func divGradient(b *Backward, n, grad *Node) {
	x, y := n.In[0], n.In[1]
	quotient := b.div(grad, y)
	b.pass(x, func() *Node { return quotient })
	b.pass(y, func() *Node { return b.negated(b.mul(quotient, n)) })
}

// powGradient gives zeros where the formulas are not finite at an x of zero, as for a Sqrt.
func powGradient(b *Backward, n, grad *Node) {
	x, y := n.In[0], n.In[1]
	zero, one := b.number(n, 0), b.number(n, 1)
	atZero := b.Add(Equal, nil, x, zero)
	b.pass(x, func() *Node {
		slope := b.mul(y, b.Add(Pow, nil, x, b.sub(y, one)))
		undefined := b.Add(And, nil, atZero, b.Add(Less, nil, y, one))
		return b.mul(grad, b.Add(Where, nil, undefined, zero, slope))
	})
	b.pass(y, func() *Node {
		slope := b.mul(n, b.Add(Log, nil, x))
		return b.mul(grad, b.Add(Where, nil, atZero, zero, slope))
	})
}

// modGradient takes the result for x - k×y, where k is a whole number.
func modGradient(b *Backward, n, grad *Node) {
	x, y := n.In[0], n.In[1]
	b.pass(x, func() *Node { return grad })
	b.pass(y, func() *Node { return b.mul(grad, b.div(b.sub(n, x), y)) })
}

// extremeGradient passes the gradient to the operand that a Min or a Max chose. A tie halves it.
func extremeGradient(b *Backward, n, grad *Node) {
	share := b.div(grad, b.plus(b.equal(n.In[0], n.In[1]), b.number(n, 1)))
	for _, in := range n.In {
		b.pass(in, func() *Node { return b.mul(share, b.equal(in, n)) })
	}
}

func whereGradient(b *Backward, n, grad *Node) {
	b.pass(n.In[1], func() *Node { return b.Add(Where, nil, n.In[0], grad, b.number(n, 0)) })
	b.pass(n.In[2], func() *Node { return b.Add(Where, nil, n.In[0], b.number(n, 0), grad) })
}
