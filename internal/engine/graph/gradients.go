package graph

import (
	"iter"
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// gradients has the Gradient of each entry of the table that training can pass through. It leaves out those that give
// no floats, and Squeeze and Unsqueeze, which a program spells as Reshape. Each gradient_*.go file has a group.
var gradients = map[Op]func(b *Backward, n, grad *Node){
	Neg: slopeGradient, Abs: slopeGradient, Sqrt: slopeGradient, Exp: slopeGradient, Log: slopeGradient,
	Erf: slopeGradient, Softplus: slopeGradient, Sin: slopeGradient, Cos: slopeGradient, Tan: slopeGradient,
	Asin: slopeGradient, Acos: slopeGradient, Atan: slopeGradient, Sinh: slopeGradient, Cosh: slopeGradient,
	Asinh: slopeGradient, Acosh: slopeGradient, Atanh: slopeGradient,
	Sign: stepGradient, Floor: stepGradient, Ceil: stepGradient, Round: stepGradient, Cast: castGradient,

	ReLU: reluGradient, Sigmoid: activationGradient, Tanh: activationGradient, SiLU: activationGradient,
	GELU: activationGradient, GELUTanh: activationGradient, Clip: activationGradient,
	HardSigmoid: activationGradient, HardSwish: activationGradient, Dropout: dropoutGradient,

	Add: addGradient, Sub: subGradient, Mul: mulGradient, Div: divGradient, Pow: powGradient,
	Mod: modGradient, FMod: modGradient, Min: extremeGradient, Max: extremeGradient, Where: whereGradient,

	Reshape: reshapeGradient, Transpose: transposeGradient, Concat: concatGradient, Slice: sliceGradient,
	Expand: expandGradient, Tile: movedGradient, Pad: padGradient,
	Gather: gatherGradient, GatherElements: movedGradient, GatherND: movedGradient,
	ScatterElements: scatterGradient, ScatterND: scatterGradient,

	ReduceSum: reduceGradient, ReduceMean: reduceGradient, ReduceProd: reduceGradient,
	ReduceMin: reduceGradient, ReduceMax: reduceGradient, CumSum: cumSumGradient,
	Softmax: softmaxGradient, LogSoftmax: softmaxGradient,

	MatMul: matMulGradient, Linear: linearGradient, Attention: attentionGradient,
	Conv: convGradient, ConvTranspose: convTransposeGradient, Resize: resizeGradient,
	MaxPool: maxPoolGradient, AvgPool: avgPoolGradient, AdaptiveAvgPool: avgPoolGradient,
	BatchNorm: batchNormGradient, LayerNorm: layerNormGradient,
}

// Differentiable returns the operations that have a gradient.
func Differentiable() iter.Seq[Op] { return maps.Keys(gradients) }

// The rest of this file is shorthand, in which gradients read as formulas.

func (b *Backward) sub(x, y *Node) *Node { return b.Add(Sub, nil, x, y) }

func (b *Backward) mul(x, y *Node) *Node { return b.Add(Mul, nil, x, y) }

func (b *Backward) div(x, y *Node) *Node { return b.Add(Div, nil, x, y) }

func (b *Backward) matMul(x, y *Node) *Node { return b.Add(MatMul, nil, x, y) }

// plus returns x + y, or x if y is nil.
func (b *Backward) plus(x, y *Node) *Node {
	if y == nil {
		return x
	}
	return b.Add(Add, nil, x, y)
}

// number returns a scalar of another node's type.
func (b *Backward) number(like *Node, v float64) *Node {
	if b.Err != nil {
		return &Node{}
	}
	return b.Const(converted(tensor.Scalar(v), like.DType))
}

func (b *Backward) cast(x *Node, dtype tensor.DType) *Node {
	if x.DType == dtype {
		return x
	}
	return b.Add(Cast, dtype, x)
}

// equal returns 1 where x equals y and 0 elsewhere, in their type.
func (b *Backward) equal(x, y *Node) *Node { return b.cast(b.Add(Equal, nil, x, y), x.DType) }

func (b *Backward) reshape(x *Node, shape ...int) *Node {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.Add(Reshape, true, x, b.Ints(shape...))
}

func (b *Backward) slice(x *Node, axis, first, size int) *Node {
	return b.Add(Slice, nil, x, b.Ints(first), b.Ints(first+size), b.Ints(axis), b.Ints(1))
}

// swapLast transposes a stack of matrices.
func (b *Backward) swapLast(x *Node) *Node {
	if b.Err != nil {
		return x
	}
	order := count(len(x.Shape))
	slices.Reverse(order[len(order)-2:])
	return b.Add(Transpose, order, x)
}

// sumTo sums a gradient over the axes along which an operand of some shape was broadcast.
func (b *Backward) sumTo(shape []int, grad *Node) *Node {
	var axes []int
	added := len(grad.Shape) - len(shape)
	for axis, size := range grad.Shape {
		if size > 1 && (axis < added || shape[axis-added] == 1) {
			axes = append(axes, axis)
		}
	}
	if axes != nil {
		grad = b.Add(ReduceSum, true, grad, b.Ints(axes...))
	}
	return b.reshape(grad, shape...)
}

// count returns 0, 1, … n-1.
func count(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

// with returns a shape with another size along an axis.
func with(shape []int, axis, size int) []int {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}
