package cpu_test

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

type node = *graph.Node

// operands makes those of one form of an operation. The first few depend on the input, and the rest are parameters.
type operands struct {
	*drawing
	x     node // of one element
	byRow int
}

// within returns an operand whose elements lie in a range, give or take a twentieth.
func (o *operands) within(lo, hi float32, shape ...int) node {
	p := o.param(graph.Vector, lo, hi, shape...)
	o.byRow--
	if o.byRow < 0 {
		return p
	}
	shift := o.Add(graph.Mul, nil, o.Add(graph.Reshape, true, o.x, o.Ints()), o.number(0.05))
	return o.Add(graph.Add, nil, p, shift)
}

func (o *operands) any(shape ...int) node { return o.within(-1, 1, shape...) }

func (o *operands) number(v float32) node { return o.Const(tensor.Scalar(v)) }

func (o *operands) indices(list []int, shape ...int) node {
	return o.Add(graph.Reshape, true, o.Ints(list...), o.Ints(shape...))
}

// A form draws one use of an operation, and returns it.
type form func(o *operands) node

func forms() []form { return slices.Concat(elementForms(), moveForms(), axisForms(), windowForms()) }

func elementForms() (all []form) {
	each := func(lo, hi float32, ops ...graph.Op) {
		for _, op := range ops {
			all = append(all, func(o *operands) node { return o.Add(op, nil, o.within(lo, hi, 1, 3, 5)) })
		}
	}
	each(-4, 4, graph.Neg, graph.Abs, graph.Sign, graph.Floor, graph.Ceil, graph.Round, graph.Exp, graph.Erf, graph.Sin,
		graph.Cos, graph.Atan, graph.Sinh, graph.Cosh, graph.Tanh, graph.Asinh, graph.Softplus, graph.ReLU,
		graph.Sigmoid, graph.SiLU, graph.GELU, graph.GELUTanh, graph.HardSigmoid, graph.HardSwish)
	each(-0.9, 0.9, graph.Tan, graph.Asin, graph.Acos, graph.Atanh)
	each(1.1, 3, graph.Sqrt, graph.Log, graph.Acosh)
	for _, op := range []graph.Op{
		graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Pow, graph.Mod, graph.FMod, graph.Min, graph.Max,
	} {
		all = append(all,
			func(o *operands) node { return o.Add(op, nil, o.within(0.5, 3, 1, 3, 5), o.within(0.5, 2, 5)) },
			func(o *operands) node { return o.Add(op, nil, o.within(0.5, 3, 2, 1, 4), o.within(0.5, 2, 3, 1)) })
	}
	return append(all,
		func(o *operands) node { return o.Add(graph.Clip, graph.Bounds{Min: -0.5, Max: 0.3}, o.any(1, 20)) },
		func(o *operands) node { return o.Add(graph.Dropout, graph.Drop{}, o.any(1, 20)) },
		func(o *operands) node { return o.Add(graph.Pow, nil, o.any(1, 9), o.number(3)) },
		func(o *operands) node {
			return o.Add(graph.Cast, tensor.F32, o.Add(graph.Sin, nil, o.Add(graph.Cast, tensor.F64, o.any(2, 3))))
		},
		func(o *operands) node {
			x := o.any(1, 4, 5)
			return o.Add(graph.Where, nil, o.Add(graph.Less, nil, x, o.number(0)), x, o.any(4, 1))
		})
}

func moveForms() (all []form) {
	for _, mode := range []string{"constant", "edge", "reflect", "wrap"} {
		all = append(all, func(o *operands) node {
			return o.Add(graph.Pad, mode, o.any(1, 4, 5), o.Ints(2, -1, 1, 3), o.any(), o.Ints(1, 2))
		})
	}
	for _, combine := range []graph.Op{"", graph.Add} {
		all = append(all, func(o *operands) node {
			scatter := graph.Scatter{Axis: 1, Combine: combine}
			return o.Add(graph.ScatterElements, scatter, o.any(2, 4), o.indices([]int{3, 0, 1, -2}, 2, 2), o.any(2, 2))
		}, func(o *operands) node {
			scatter := graph.Scatter{Combine: combine}
			return o.Add(graph.ScatterND, scatter, o.any(4, 3), o.indices([]int{3, 1}, 2, 1), o.any(2, 3))
		})
	}
	slice := func(o *operands, x node, start, end, axis, step int) node {
		return o.Add(graph.Slice, nil, x, o.Ints(start), o.Ints(end), o.Ints(axis), o.Ints(step))
	}
	return append(all,
		func(o *operands) node { return o.Add(graph.Reshape, true, o.any(1, 4, 6), o.Ints(2, 3, 4)) },
		func(o *operands) node { return o.Add(graph.Transpose, []int{2, 0, 1}, o.any(2, 3, 4)) },
		func(o *operands) node { return o.Add(graph.Concat, 1, o.any(1, 4, 3), o.any(1, 1, 3), o.any(1, 2, 3)) },
		func(o *operands) node { return o.Add(graph.Expand, nil, o.any(3, 1), o.Ints(2, 3, 4)) },
		func(o *operands) node { return o.Add(graph.Tile, nil, o.any(2, 3), o.Ints(2, 3)) },
		func(o *operands) node { return slice(o, o.any(2, 9), 7, 0, 1, -3) },
		func(o *operands) node {
			return o.Add(graph.Slice, nil, o.any(1, 5, 6), o.Ints(1, 2), o.Ints(3, 6), o.Ints(1, 2), o.Ints(1, 1))
		},
		func(o *operands) node { // slices that lie side by side, and one that overlaps them
			x := o.any(1, 3, 9)
			product := o.Add(graph.Mul, nil, slice(o, x, 6, 9, 2, 1), slice(o, x, 0, 3, 2, 1))
			return o.Add(graph.Add, nil, product, slice(o, x, 2, 5, 2, 1))
		},
		func(o *operands) node {
			return o.Add(graph.Gather, 1, o.any(2, 4, 3), o.indices([]int{3, 0, -1, 1}, 2, 2))
		},
		func(o *operands) node { // an embedding, whose indices differ by row
			ids := o.Add(graph.Cast, tensor.I64, o.Add(graph.Mul, nil, o.x, o.Const(tensor.Of([]float32{4, -3, 1, 4}))))
			return o.Add(graph.Gather, 0, o.any(5, 3), ids)
		},
		func(o *operands) node {
			return o.Add(graph.GatherElements, 1, o.any(2, 4), o.indices([]int{3, 3, -2}, 1, 3))
		},
		func(o *operands) node {
			return o.Add(graph.GatherND, 0, o.any(3, 2, 4), o.indices([]int{2, 1, 2, 1}, 2, 2))
		})
}

func axisForms() (all []form) {
	for i, op := range []graph.Op{graph.ReduceSum, graph.ReduceMean, graph.ReduceProd, graph.ReduceMin, graph.ReduceMax} {
		all = append(all, func(o *operands) node { return o.Add(op, i%2 == 0, o.any(2, 3, 2), o.Ints(0, -1)) })
	}
	products := [][2][]int{{{2, 3, 4}, {4, 5}}, {{3, 4}, {2, 4, 5}}, {{4}, {2, 4, 3}}, {{2, 3, 4}, {4}}, {{4}, {4}}}
	for _, p := range products {
		all = append(all, func(o *operands) node { return o.Add(graph.MatMul, nil, o.any(p[0]...), o.any(p[1]...)) })
	}
	attention := func(o *operands, mask func() []node) node {
		qkv := []node{o.any(1, 2, 3, 4), o.any(1, 2, 5, 4), o.any(1, 2, 5, 6)}
		return o.Add(graph.Attention, 0.7, append(qkv, mask()...)...)
	}
	squares := func(o *operands) node { // their sums along two lines, of which the first is all zeros
		x := o.Add(graph.Mul, nil, o.any(2, 3), o.Const(tensor.Of([]float32{0, 1}, 2, 1)))
		return o.Add(graph.ReduceSum, false, o.Add(graph.Mul, nil, x, x), o.Ints(1))
	}
	norm := func(axis int) graph.Norm { return graph.Norm{Eps: 0.1, Axis: axis} }
	hidden := float32(math.Inf(-1))
	return append(all,
		func(o *operands) node { // a product with one zero, and one with two
			mask := o.Const(tensor.Of([]float32{0, 1, 1, 0, 0, 1}, 2, 3))
			x := o.any(2, 3)
			return o.Add(graph.ReduceProd, false, o.Add(graph.Mul, nil, x, mask), o.Ints(1))
		},
		func(o *operands) node {
			return o.Add(graph.CumSum, graph.Scan{Exclusive: true}, o.any(2, 5), o.Const(tensor.Scalar(int64(1))))
		},
		func(o *operands) node { return o.Add(graph.Sqrt, nil, squares(o)) },
		func(o *operands) node { return o.Add(graph.Pow, nil, squares(o), o.number(0.5)) },
		func(o *operands) node { return o.Add(graph.Softmax, 1, o.any(2, 3, 4)) },
		func(o *operands) node { return o.Add(graph.LogSoftmax, -1, o.any(2, 3, 4)) },
		func(o *operands) node { return o.Add(graph.Linear, nil, o.any(1, 3, 4), o.any(5, 4), o.any(5)) },
		func(o *operands) node { // one weight, as a layer's and transposed
			weight := o.param(graph.Matrix, -1, 1, 5, 5)
			return o.Add(graph.MatMul, nil, o.Add(graph.Linear, nil, o.any(1, 5), weight), weight)
		},
		func(o *operands) node { return o.Add(graph.LayerNorm, norm(2), o.any(1, 3, 9), o.any(9), o.any(9)) },
		func(o *operands) node { return o.Add(graph.LayerNorm, norm(1), o.any(2, 3, 4), o.any(4)) },
		func(o *operands) node { // one weight, as the scale and the shift
			x, weight := o.any(1, 3, 9), o.any(9)
			return o.Add(graph.LayerNorm, norm(2), x, weight, weight)
		},
		func(o *operands) node {
			x, scale := o.any(1, 3, 2, 2), o.Add(graph.Exp, nil, o.any(3))
			mean, variance := o.param(graph.Running, -1, 1, 3), o.param(graph.Running, 0.5, 2, 3)
			return o.Add(graph.BatchNorm, graph.Norm{Eps: 0.1}, x, scale, o.any(3), mean, variance)
		},
		func(o *operands) node { return attention(o, func() []node { return nil }) },
		func(o *operands) node { return attention(o, func() []node { return []node{o.any(2, 1, 5)} }) },
		func(o *operands) node { // the second query has no key left
			return attention(o, func() []node { return []node{o.Const(tensor.Of([]float32{0, hidden, 1}, 3, 1))} })
		})
}

func windowForms() (all []form) {
	for _, space := range [][]int{{7}, {6, 5}, {4, 5, 4}} {
		each := func(v int) []int { return slices.Repeat([]int{v}, len(space)) }
		image := func(o *operands) node { return o.any(append([]int{1, 4}, space...)...) }
		for dilation := 1; dilation <= 2; dilation++ {
			w := graph.Window{Size: each(2), Stride: each(2), Dilation: each(dilation), Groups: 1}
			w.Before, w.After = each(1), each(0)
			filters := func(o *operands, out, in int) node { return o.any(append([]int{out, in}, w.Size...)...) }
			grouped, spread, overhanging := w, w, w
			grouped.Groups, spread.Groups, spread.Extra = 2, 2, each(1)
			overhanging.Ceil, overhanging.CountPad = true, true
			all = append(all,
				func(o *operands) node { return o.Add(graph.Conv, grouped, image(o), filters(o, 6, 2), o.any(6)) },
				func(o *operands) node {
					return o.Add(graph.ConvTranspose, spread, image(o), filters(o, 4, 3), o.any(6))
				},
				func(o *operands) node { return o.Add(graph.MaxPool, w, image(o)) },
				func(o *operands) node { return o.Add(graph.AvgPool, w, image(o)) },
				func(o *operands) node { return o.Add(graph.AvgPool, overhanging, image(o)) })
		}
		all = append(all, func(o *operands) node { return o.Add(graph.AdaptiveAvgPool, each(3), image(o)) })
	}
	for _, mode := range []string{"nearest", "linear", "cubic"} {
		sampling := graph.Sampling{Mode: mode, Coordinates: "half_pixel", Rounding: "floor", Axes: []int{2, 3}}
		sampling.CubicA = -0.75
		all = append(all, func(o *operands) node { return o.Add(graph.Resize, sampling, o.any(1, 2, 7, 3), o.Ints(4, 8)) })
	}
	return all
}
