package lower

import (
	"math"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

func sigmoid(x *value) *value { return x.unary(compute.Function.Logistic) }

func tanh(x *value) *value { return x.unary(compute.Function.Tanh) }

func oneMinus(x *value) *value { return x.b.scalar(1).sub(x) }

// normalCDF is the probability that a standard normal is below x.
func normalCDF(x *value) *value {
	return x.times(1 / math.Sqrt2).unary(compute.Function.Erf).plus(1).times(0.5)
}

// activations has each function but ReLU, with its derivative. Both take the function's input.
var activations = map[graph.Op]struct{ value, derivative func(x *value) *value }{
	graph.GELU: {
		value: func(x *value) *value { return x.mul(normalCDF(x)) },
		derivative: func(x *value) *value {
			scaled := x.mul(x.square().times(-0.5).exp()).times(1 / (math.Sqrt2 * math.SqrtPi)) // x times the density
			return normalCDF(x).add(scaled)
		},
	},
	graph.SiLU: {
		value: func(x *value) *value { return x.mul(sigmoid(x)) },
		derivative: func(x *value) *value {
			s := sigmoid(x)
			return s.mul(x.mul(oneMinus(s)).plus(1))
		},
	},
	graph.Sigmoid: {
		value: sigmoid,
		derivative: func(x *value) *value {
			s := sigmoid(x)
			return s.mul(oneMinus(s))
		},
	},
	graph.Tanh: {
		value:      tanh,
		derivative: func(x *value) *value { return oneMinus(tanh(x).square()) },
	},
}

// reluGrad passes the gradient where the result y is positive or NaN.
func reluGrad(grad, y *value) *value {
	zero := y.b.scalar(0)
	return y.binary(compute.Function.LessOrEqual, zero).where(zero.broadcastLike(grad), grad)
}

// dropout draws the same mask as the CPU does. It hashes each row's key, the node's Span, and the index in the row.
func (l *lowering) dropout(n *graph.Node, x *value) *value {
	if n.Amount == 1 {
		return l.scalar(0).broadcastLike(x)
	}
	dims := []int{l.maxRows, graph.Size(n.Shape)}

	// This is mix.Key(key, Span), for each row.
	keys := hash(l.read(l.plan.keys))
	keys = hash(keys.binary(compute.Function.BitwiseXor, l.scalarUint64(uint64(n.Span))))

	indices := l.iota(dtypes.Uint64, dims[1])
	draws := hash(keys.broadcast(dims, 0).add(indices.broadcast(dims, 1)))
	threshold := l.scalarUint64(uint64(n.Amount * (1 << 32)))
	kept := shiftRight(draws, 32).binary(compute.Function.GreaterOrEqual, threshold)
	return x.times(1 / (1 - n.Amount)).masked(kept.reshape(x.dims()...))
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
