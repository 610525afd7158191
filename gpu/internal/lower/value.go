package lower

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
)

// A value is the result of an operation in a program that is being recorded.
type value struct {
	b       *builder
	draft   *draft
	op      compute.Value
	shape   shapes.Shape
	carrier *array // that takes it to later stages, if any needs it
}

func (b *builder) value(op compute.Value, err error) *value {
	return &value{b: b, draft: b.f(), op: op, shape: must(b.f().Shape(must(op, err)))}
}

func (b *builder) number(x float64) *value { return b.value(b.f().Constant([]float32{float32(x)})) }

func (b *builder) word(x uint64) *value { return b.value(b.f().Constant([]uint64{x})) }

// indices returns the vector 0, 1, … n-1.
func (b *builder) indices(t dtypes.DType, n int) *value {
	return b.value(b.f().Iota(shapes.Make(t, n), 0))
}

func (v *value) dims() []int { return slices.Clone(v.shape.Dimensions) }

func (v *value) dim(axis int) int { return v.shape.Dimensions[axis] }

// spread repeats v to fill a shape, in which it runs along the given axes.
func (v *value) spread(dims []int, axes ...int) *value {
	return v.b.value(v.b.f().BroadcastInDim(v.here(), shapes.Make(v.shape.DType, dims...), axes))
}

// along is spread to the shape of another value.
func (v *value) along(other *value, axes ...int) *value { return v.spread(other.dims(), axes...) }

// otherAxes returns all of v's axes but one.
func (v *value) otherAxes(but int) (axes []int) {
	for axis := range v.shape.Rank() {
		if axis != but {
			axes = append(axes, axis)
		}
	}
	return axes
}

func (v *value) reshape(dims ...int) *value { return v.b.value(v.b.f().Reshape(v.here(), dims...)) }

func (v *value) transpose(axes ...int) *value { return v.b.value(v.b.f().Transpose(v.here(), axes...)) }

func (v *value) convert(t dtypes.DType) *value { return v.b.value(v.b.f().ConvertDType(v.here(), t)) }

// slice returns the part of a given shape that begins at starts.
func (v *value) slice(starts, dims []int) *value {
	if slices.Equal(dims, v.dims()) {
		return v
	}
	limits := slices.Clone(dims)
	for axis, start := range starts {
		limits[axis] += start
	}
	return v.b.value(v.b.f().Slice(v.here(), starts, limits, slices.Repeat([]int{1}, len(dims))))
}

// corner returns the part of a given shape that begins at the first element.
func (v *value) corner(dims ...int) *value { return v.slice(make([]int, len(dims)), dims) }

// sum adds along some axes, which it removes. With none, it adds all elements.
func (v *value) sum(axes ...int) *value { return v.b.value(v.b.f().ReduceSum(v.here(), axes...)) }

func (v *value) greatest(axis int) *value { return v.b.value(v.b.f().ReduceMax(v.here(), axis)) }

// dot multiplies along an axis of each. The result has v's other axes, and then w's.
func (v *value) dot(axis int, w *value, wAxis int) *value {
	return v.b.value(v.b.f().DotGeneral(v.here(), []int{axis}, nil, w.here(), []int{wAxis}, nil, compute.DotGeneralConfig{}))
}

func (v *value) each(op func(compute.Function, compute.Value) (compute.Value, error)) *value {
	return v.b.value(op(v.b.f().Function, v.here()))
}

// pair combines values of one shape, or a scalar and any other.
func (v *value) pair(op func(compute.Function, compute.Value, compute.Value) (compute.Value, error), w *value) *value {
	return v.b.value(op(v.b.f().Function, v.here(), w.here()))
}

func (v *value) add(w *value) *value { return v.pair(compute.Function.Add, w) }
func (v *value) sub(w *value) *value { return v.pair(compute.Function.Sub, w) }
func (v *value) mul(w *value) *value { return v.pair(compute.Function.Mul, w) }
func (v *value) div(w *value) *value { return v.pair(compute.Function.Div, w) }

func (v *value) plus(x float64) *value    { return v.add(v.b.number(x)) }
func (v *value) times(x float64) *value   { return v.mul(v.b.number(x)) }
func (v *value) atLeast(x float64) *value { return v.pair(compute.Function.Max, v.b.number(x)) }

func (v *value) square() *value { return v.mul(v) }
func (v *value) exp() *value    { return v.each(compute.Function.Exp) }
func (v *value) sqrt() *value   { return v.each(compute.Function.Sqrt) }
func (v *value) rsqrt() *value  { return v.each(compute.Function.Rsqrt) }

// choose takes from yes where v is true, and from no elsewhere.
func (v *value) choose(yes, no *value) *value {
	return v.b.value(v.b.f().Where(v.here(), yes.here(), no.here()))
}

// only is zero where a condition is false, whatever v holds there.
func (v *value) only(where *value) *value { return where.choose(v, v.b.number(0).along(v)) }
