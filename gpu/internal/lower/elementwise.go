package lower

import (
	"math"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

func sigmoid(x *value) *value { return x.each(compute.Function.Logistic) }

func tanh(x *value) *value { return x.each(compute.Function.Tanh) }

func oneMinus(x *value) *value { return x.b.number(1).sub(x) }

// normalBelow is the chance that a standard normal is below x.
func normalBelow(x *value) *value {
	return x.times(1 / math.Sqrt2).each(compute.Function.Erf).plus(1).times(0.5)
}

var activations = map[graph.Op]struct{ value, slope func(x *value) *value }{
	graph.GELU: {
		func(x *value) *value { return x.mul(normalBelow(x)) },
		func(x *value) *value {
			return normalBelow(x).add(x.mul(x.square().times(-0.5).exp()).times(1 / (math.Sqrt2 * math.SqrtPi)))
		},
	},
	graph.SiLU: {
		func(x *value) *value { return x.mul(sigmoid(x)) },
		func(x *value) *value { s := sigmoid(x); return s.mul(x.mul(oneMinus(s)).plus(1)) },
	},
	graph.Sigmoid: {sigmoid, func(x *value) *value { s := sigmoid(x); return s.mul(oneMinus(s)) }},
	graph.Tanh:    {tanh, func(x *value) *value { return oneMinus(tanh(x).square()) }},
}

// reluGrad passes the gradient where the result y is positive or NaN.
func reluGrad(grad, y *value) *value {
	zero := y.b.number(0)
	return y.pair(compute.Function.LessOrEqual, zero).choose(zero.along(grad), grad)
}

// dropout draws the very mask that the CPU does, from each row's key, the layer, and the index in the row.
func (l *lowering) dropout(n *graph.Node, x *value) *value {
	if n.Amount == 1 {
		return l.number(0).along(x)
	}
	dims := []int{l.maxRows, graph.Size(n.Shape)}
	keys := hash(hash(l.read(l.plan.keys)).pair(compute.Function.BitwiseXor, l.word(uint64(n.Span))))
	draws := hash(keys.spread(dims, 0).add(l.indices(dtypes.Uint64, dims[1]).spread(dims, 1)))
	kept := shifted(draws, 32).pair(compute.Function.GreaterOrEqual, l.word(uint64(n.Amount*(1<<32))))
	return x.times(1 / (1 - n.Amount)).only(kept.reshape(x.dims()...))
}

// hash is mix.Hash.
func hash(x *value) *value {
	fold := func(x *value, bits uint64) *value { return x.pair(compute.Function.BitwiseXor, shifted(x, bits)) }
	x = x.add(x.b.word(0x9e3779b97f4a7c15))
	x = fold(x, 30).mul(x.b.word(0xbf58476d1ce4e5b9))
	x = fold(x, 27).mul(x.b.word(0x94d049bb133111eb))
	return fold(x, 31)
}

func shifted(x *value, bits uint64) *value {
	return x.pair(compute.Function.ShiftRightLogical, x.b.word(bits))
}
