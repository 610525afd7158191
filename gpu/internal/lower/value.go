package lower

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A value is the result of an operation in a program that is being recorded.
type value struct {
	b     *builder
	draft *draft // the stage that computes it
	op    compute.Value
	shape shapes.Shape
	spill *array // holds it for later stages, if any needs it
}

// value wraps the results of a call to the current stage, or panics with its error.
func (b *builder) value(op compute.Value, err error) *value {
	op = must(op, err)
	return &value{b: b, draft: b.current(), op: op, shape: must(b.current().Shape(op))}
}

func (b *builder) scalar(x float64) *value {
	return b.value(b.current().Constant([]float32{float32(x)}))
}

func (b *builder) scalarUint64(x uint64) *value { return b.value(b.current().Constant([]uint64{x})) }

func (b *builder) scalarInt64(x int) *value { return b.value(b.current().Constant([]int64{int64(x)})) }

func (b *builder) constant(t tensor.Tensor) *value {
	return b.value(b.current().Constant(flat(deviceTypes[t.DType()], t.Bytes()), t.Shape()...))
}

// join concatenates values along an axis.
func (b *builder) join(axis int, parts []*value) *value {
	var ops []compute.Value
	for _, v := range parts {
		ops = append(ops, v.operand())
	}
	return b.value(b.current().Concatenate(axis, ops...))
}

// iota returns the vector 0, 1, … n-1.
func (b *builder) iota(t dtypes.DType, n int) *value {
	return b.value(b.current().Iota(shapes.Make(t, n), 0))
}

func (v *value) dims() []int { return slices.Clone(v.shape.Dimensions) }

func (v *value) dim(axis int) int { return v.shape.Dimensions[axis] }

// broadcast repeats v to fill a shape, in which it runs along the given axes.
func (v *value) broadcast(dims []int, axes ...int) *value {
	return v.b.value(v.b.current().BroadcastInDim(v.operand(), shapes.Make(v.shape.DType, dims...), axes))
}

// broadcastLike is broadcast to the shape of another value.
func (v *value) broadcastLike(other *value, axes ...int) *value {
	return v.broadcast(other.dims(), axes...)
}

// stretch broadcasts v's first axis to the first of a shape, and its others to the last ones, as NumPy does.
func (v *value) stretch(dims []int) *value {
	if slices.Equal(dims, v.dims()) {
		return v
	}
	return v.broadcast(dims, slices.Insert(axesFrom(len(dims)-v.shape.Rank()+1, len(dims)), 0, 0)...)
}

// otherAxes returns all of v's axes but one.
func (v *value) otherAxes(but int) (axes []int) {
	for axis := range v.shape.Rank() {
		if axis != but {
			axes = append(axes, axis)
		}
	}
	return axes
}

// matrix reshapes v to rows of some width.
func (v *value) matrix(width int) *value { return v.reshape(v.shape.Size()/width, width) }

func (v *value) reshape(dims ...int) *value {
	if slices.Equal(dims, v.dims()) {
		return v
	}
	return v.b.value(v.b.current().Reshape(v.operand(), dims...))
}

func (v *value) transpose(axes ...int) *value {
	return v.b.value(v.b.current().Transpose(v.operand(), axes...))
}

func (v *value) convert(t dtypes.DType) *value {
	return v.b.value(v.b.current().ConvertDType(v.operand(), t))
}

// slice returns the part of a given shape that begins at starts.
func (v *value) slice(starts, dims []int) *value {
	if slices.Equal(dims, v.dims()) {
		return v
	}
	limits := slices.Clone(dims)
	for axis, start := range starts {
		limits[axis] += start
	}
	return v.b.value(v.b.current().Slice(v.operand(), starts, limits, slices.Repeat([]int{1}, len(dims))))
}

// crop returns the part of a given shape that begins at the first element.
func (v *value) crop(dims ...int) *value { return v.slice(make([]int, len(dims)), dims) }

// sum adds along some axes, which it removes. With none, it adds all elements.
func (v *value) sum(axes ...int) *value {
	return v.b.value(v.b.current().ReduceSum(v.operand(), axes...))
}

func (v *value) reduceMax(axis int) *value {
	return v.b.value(v.b.current().ReduceMax(v.operand(), axis))
}

// dot multiplies along an axis of each. The result has v's other axes, and then w's.
func (v *value) dot(axis int, w *value, wAxis int) *value {
	var config compute.DotGeneralConfig
	return v.b.value(v.b.current().DotGeneral(v.operand(), []int{axis}, nil, w.operand(), []int{wAxis}, nil, config))
}

// dotEach is dot for each pair of matrices, in two stacks along the first axis.
func (v *value) dotEach(axis int, w *value, wAxis int) *value {
	var config compute.DotGeneralConfig
	f, first := v.b.current(), []int{0}
	return v.b.value(f.DotGeneral(v.operand(), []int{axis}, first, w.operand(), []int{wAxis}, first, config))
}

// These are elementwise methods of compute.Function, such as Exp and Add.
type (
	unaryOp  func(compute.Function, compute.Value) (compute.Value, error)
	binaryOp func(compute.Function, compute.Value, compute.Value) (compute.Value, error)
)

func (v *value) unary(op unaryOp) *value {
	return v.b.value(op(v.b.current().Function, v.operand()))
}

// binary combines values of one shape, or a scalar and any other.
func (v *value) binary(op binaryOp, w *value) *value {
	return v.b.value(op(v.b.current().Function, v.operand(), w.operand()))
}

func (v *value) add(w *value) *value { return v.binary(compute.Function.Add, w) }
func (v *value) sub(w *value) *value { return v.binary(compute.Function.Sub, w) }
func (v *value) mul(w *value) *value { return v.binary(compute.Function.Mul, w) }
func (v *value) div(w *value) *value { return v.binary(compute.Function.Div, w) }

func (v *value) plus(x float64) *value    { return v.add(v.b.scalar(x)) }
func (v *value) times(x float64) *value   { return v.mul(v.b.scalar(x)) }
func (v *value) atLeast(x float64) *value { return v.binary(compute.Function.Max, v.b.scalar(x)) }
func (v *value) atMost(x float64) *value  { return v.binary(compute.Function.Min, v.b.scalar(x)) }

func (v *value) square() *value { return v.mul(v) }
func (v *value) exp() *value    { return v.unary(compute.Function.Exp) }
func (v *value) sqrt() *value   { return v.unary(compute.Function.Sqrt) }
func (v *value) rsqrt() *value  { return v.unary(compute.Function.Rsqrt) }

// where takes from yes if v is true, and from no elsewhere.
func (v *value) where(yes, no *value) *value {
	return v.b.value(v.b.current().Where(v.operand(), yes.operand(), no.operand()))
}

// masked is v where mask is true, and zero elsewhere, even where v is NaN.
func (v *value) masked(mask *value) *value { return mask.where(v, v.b.scalar(0).broadcastLike(v)) }
