package lower

import (
	"math"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

func init() {
	for op := range activations {
		rules[op] = func(l *lowering, n *graph.Node) *value { return activate(n, l.valueOf(n.In[0])) }
	}
	rules[graph.Clip] = rules[graph.ReLU]
	for op, method := range pairs {
		rules[op] = func(l *lowering, n *graph.Node) *value {
			return l.spread(n.In[0], n).binary(method, l.spread(n.In[1], n))
		}
	}
}

// pairs has the operations on each pair of elements.
var pairs = map[graph.Op]binaryOp{
	graph.Add: compute.Function.Add, graph.Sub: compute.Function.Sub,
	graph.Mul: compute.Function.Mul, graph.Div: compute.Function.Div, graph.Pow: compute.Function.Pow,
	graph.Min: compute.Function.Min, graph.Max: compute.Function.Max,

	graph.And: compute.Function.LogicalAnd, graph.Or: compute.Function.LogicalOr,
	graph.Xor:   compute.Function.LogicalXor,
	graph.Equal: compute.Function.Equal, graph.Less: compute.Function.LessThan,
	graph.LessEqual: compute.Function.LessOrEqual,
}

// activations has the operations on each element that have no settings.
var activations = map[graph.Op]func(x *value) *value{
	graph.Neg: builtIn(compute.Function.Neg), graph.Abs: builtIn(compute.Function.Abs),
	graph.Floor: builtIn(compute.Function.Floor), graph.Ceil: builtIn(compute.Function.Ceil),
	graph.Exp: builtIn(compute.Function.Exp), graph.Log: builtIn(compute.Function.Log),
	graph.Sin: builtIn(compute.Function.Sin), graph.Cos: builtIn(compute.Function.Cos),
	graph.Sqrt: builtIn(compute.Function.Sqrt), graph.Erf: builtIn(compute.Function.Erf),
	graph.Sign: builtIn(compute.Function.Sign), graph.Not: builtIn(compute.Function.LogicalNot),

	graph.Sigmoid:     sigmoid,
	graph.Tanh:        tanh,
	graph.HardSigmoid: hardSigmoid,
	graph.ReLU:        func(x *value) *value { return x.atLeast(0) },
	graph.SiLU:        func(x *value) *value { return x.mul(sigmoid(x)) },
	graph.HardSwish:   func(x *value) *value { return x.mul(hardSigmoid(x)) },
	graph.GELU:        func(x *value) *value { return x.mul(normalCDF(x)) },
	graph.GELUTanh: func(x *value) *value {
		inner := x.mul(x.square().times(0.044715).plus(1)).times(math.Sqrt2 / math.SqrtPi)
		return x.mul(tanh(inner).plus(1)).times(0.5)
	},
}

// derivatives has those of the activations that ActivationGrad passes through. Each takes the function's input.
var derivatives = map[graph.Op]func(x *value) *value{
	graph.GELU: func(x *value) *value {
		scaled := x.mul(x.square().times(-0.5).exp()).times(1 / (math.Sqrt2 * math.SqrtPi)) // x times the density
		return normalCDF(x).add(scaled)
	},
	graph.SiLU: func(x *value) *value {
		s := sigmoid(x)
		return s.mul(x.mul(oneMinus(s)).plus(1))
	},
	graph.Sigmoid: func(x *value) *value {
		s := sigmoid(x)
		return s.mul(oneMinus(s))
	},
	graph.Tanh: func(x *value) *value { return oneMinus(tanh(x).square()) },
	graph.GELUTanh: func(x *value) *value {
		const scale = math.Sqrt2 / math.SqrtPi
		t := tanh(x.mul(x.square().times(0.044715).plus(1)).times(scale))
		inner := x.square().times(3 * 0.044715).plus(1).times(scale)
		return t.plus(1).add(x.mul(oneMinus(t.square())).mul(inner)).times(0.5)
	},
	graph.HardSigmoid: func(x *value) *value { return between(x, -3, 3).times(1.0 / 6) },
	graph.HardSwish:   func(x *value) *value { return hardSigmoid(x).add(x.mul(between(x, -3, 3)).times(1.0 / 6)) },
}

// between is 1 where x lies strictly between two numbers, and else 0.
func between(x *value, low, high float64) *value {
	above := x.binary(compute.Function.GreaterThan, x.b.scalar(low))
	below := x.binary(compute.Function.LessThan, x.b.scalar(high))
	return above.binary(compute.Function.LogicalAnd, below).convert(dtypes.Float32)
}

func builtIn(method unaryOp) func(*value) *value {
	return func(x *value) *value { return x.unary(method) }
}

func sigmoid(x *value) *value { return x.unary(compute.Function.Logistic) }

func tanh(x *value) *value { return x.unary(compute.Function.Tanh) }

func hardSigmoid(x *value) *value { return x.times(1.0 / 6).plus(0.5).atLeast(0).atMost(1) }

func oneMinus(x *value) *value { return x.b.scalar(1).sub(x) }

// normalCDF is the probability that a standard normal is below x.
func normalCDF(x *value) *value {
	return x.times(1 / math.Sqrt2).unary(compute.Function.Erf).plus(1).times(0.5)
}

// activate applies to x the operation of n: a Clip, or one of the activations.
func activate(n *graph.Node, x *value) *value {
	if bounds, ok := n.Attr.(graph.Bounds); ok {
		return x.atLeast(bounds.Min).atMost(bounds.Max)
	}
	return activations[n.Op](x)
}

func (l *lowering) activationGrad(n *graph.Node) *value {
	grad, x := l.valueOf(n.In[0]), l.valueOf(n.In[1])
	if n.Of.Op == graph.Clip {
		return grad.masked(activate(n.Of, x).binary(compute.Function.Equal, x))
	}
	return grad.mul(derivatives[n.Of.Op](x))
}

func (l *lowering) reluGrad(n *graph.Node) *value {
	return throughReLU(l.valueOf(n.In[0]), l.valueOf(n.In[1]))
}

// throughReLU passes the gradient where the result y is positive or NaN.
func throughReLU(grad, y *value) *value {
	zero := y.b.scalar(0)
	return y.binary(compute.Function.LessOrEqual, zero).where(zero.broadcastLike(grad), grad)
}

func (l *lowering) cast(n *graph.Node) *value {
	return l.valueOf(n.In[0]).convert(deviceTypes[n.DType])
}

func (l *lowering) where(n *graph.Node) *value {
	return l.spread(n.In[0], n).where(l.spread(n.In[1], n), l.spread(n.In[2], n))
}

// dropout draws the same mask as the CPU does. It hashes each row's key, the stream, and the index in the row.
func (l *lowering) dropout(n *graph.Node) *value {
	x, drop := l.valueOf(n.In[0]), n.Attr.(graph.Drop)
	if l.plan == nil || n.Shared {
		return x
	}
	if drop.Share == 1 {
		return l.scalar(0).broadcastLike(x)
	}
	dims := []int{l.maxRows, graph.Size(n.Shape)}

	// This is mix.Key(key, stream), for each row.
	keys := hash(l.read(l.plan.keys))
	keys = hash(keys.binary(compute.Function.BitwiseXor, l.scalarUint64(uint64(drop.Stream))))

	indices := l.iota(dtypes.Uint64, dims[1])
	draws := hash(keys.broadcast(dims, 0).add(indices.broadcast(dims, 1)))
	threshold := l.scalarUint64(uint64(drop.Share * (1 << 32)))
	kept := shiftRight(draws, 32).binary(compute.Function.GreaterOrEqual, threshold)
	return x.times(1 / (1 - drop.Share)).masked(kept.reshape(x.dims()...))
}

// hash is mix.Hash, of each element.
func hash(x *value) *value {
	xorShift := func(x *value, bits uint64) *value {
		return x.binary(compute.Function.BitwiseXor, shiftRight(x, bits))
	}
	x = x.add(x.b.scalarUint64(0x9e3779b97f4a7c15))
	x = xorShift(x, 30).mul(x.b.scalarUint64(0xbf58476d1ce4e5b9))
	x = xorShift(x, 27).mul(x.b.scalarUint64(0x94d049bb133111eb))
	return xorShift(x, 31)
}

func shiftRight(x *value, bits uint64) *value {
	return x.binary(compute.Function.ShiftRightLogical, x.b.scalarUint64(bits))
}
