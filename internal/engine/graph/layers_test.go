package graph

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// layer infers and evaluates one operation.
func layer(op Op, attr any, in ...tensor.Tensor) (tensor.Tensor, error) {
	var b Builder
	n := Node{Op: op, Attr: attr}
	for _, t := range in {
		n.In = append(n.In, b.Const(t))
	}
	if err := n.Infer(); err != nil {
		return tensor.Tensor{}, err
	}
	return n.Eval(in)
}

func noise(r *rand.Rand, shape ...int) tensor.Tensor {
	t := zeros(tensor.F64, shape)
	fill(elements[float64](t), elements[float64](t), func(float64) float64 { return r.NormFloat64() })
	return t
}

func wantNear(t *testing.T, got, want tensor.Tensor, what any) {
	t.Helper()
	a, b := elements[float64](converted(got, tensor.F64)), elements[float64](converted(want, tensor.F64))
	near := func(a, b float64) bool { return a == b || math.Abs(a-b) < 2e-5 || isNaN(a) && isNaN(b) }
	if got.String() != want.String() || !slices.EqualFunc(a, b, near) {
		t.Fatalf("%+v: got %v %v, want %v %v", what, got, a, want, b)
	}
}

type (
	f32s     = []float32
	i64s     = []int64
	operands = []tensor.Tensor
)

func TestLayersByHand(t *testing.T) {
	inf, nan := float32(math.Inf(1)), float32(math.NaN())
	x, ramp := tensor.Of(f32s{1, 5, 5, 4, 2, 0}, 2, 3), tensor.Of(f32s{0, 1, 4, 9}, 1, 1, 4)
	list := func(values ...int64) tensor.Tensor { return tensor.Of(values) }
	vector := func(values ...float32) tensor.Tensor { return tensor.Of(values) }
	line := func(values ...float32) tensor.Tensor { return tensor.Of(values, 1, 1, len(values)) }
	sampling := func(mode, coordinates string) Sampling {
		return Sampling{
			Mode: mode, Coordinates: coordinates, Rounding: "floor", Axes: []int{-1}, CubicA: -0.75, Outside: 7,
		}
	}
	smooth, fitted := sampling("linear", "half_pixel"), sampling("nearest", "asymmetric")
	smooth.Antialias, smooth.ExcludeOutside = true, true
	fitted.Aspect, fitted.Axes = "not_larger", nil
	for _, c := range []struct {
		op   Op
		attr any
		in   operands
		want tensor.Tensor
	}{
		{MatMul, nil, operands{x, vector(1, 0, 2)}, vector(11, 4)},
		{MatMul, nil, operands{list(1, 2), tensor.Of(i64s{1, 2, 3, 4}, 2, 2, 1)}, tensor.Of(i64s{5, 11}, 2, 1)},
		{Linear, nil, operands{vector(1, 0, 2), x, vector(10, 20)}, vector(21, 24)},
		{BatchNorm, Norm{Eps: 1}, operands{ramp, vector(4), vector(1), vector(2), vector(3)}, line(-3, -1, 5, 15)},
		{LayerNorm, Norm{Axis: -1, Eps: 3}, operands{vector(1, 3), vector(2, 4), vector(1)}, vector(0, 3)},
		{Softmax, 0, operands{tensor.Of(f32s{1000, 0, 1000, -inf}, 2, 2)}, tensor.Of(f32s{0.5, 1, 0.5, 0}, 2, 2)},
		{LogSoftmax, -1, operands{vector(1000, 1000)}, vector(-math.Ln2, -math.Ln2)},
		{Attention, 100.0, operands{x, x, x, tensor.Of(f32s{-inf, -math.MaxFloat32}, 2, 1)},
			tensor.Of(f32s{0, 0, 0, 2.5, 3.5, 2.5}, 2, 3)},
		{AdaptiveAvgPool, []int{3}, operands{ramp}, line(0.5, 2.5, 6.5)},

		{Resize, sampling("nearest", "asymmetric"), operands{list(3, 8), vector(2.5)}, list(3, 3, 3, 8, 8)},
		{Resize, sampling("linear", "half_pixel"), operands{vector(0, 4), list(4)}, vector(0, 1, 3, 4)},
		{Resize, sampling("linear", "align_corners"), operands{ramp, list(3)}, line(0, 2.5, 9)},
		{Resize, sampling("linear", "pytorch_half_pixel"), operands{ramp, list(1)}, line(0)},
		{Resize, sampling("cubic", "half_pixel"), operands{ramp, list(2)}, line(0.21875, 6.78125)},
		{Resize, sampling("linear", cropping), operands{ramp, list(3), vector(0.5, 1.5)}, line(2.5, 9, 7)},
		{Resize, smooth, operands{ramp, list(2)}, line(1, 40.0/7)},
		{Resize, fitted, operands{x, list(1, 9)}, tensor.Of(f32s{1, 5}, 1, 2)},

		{ReduceSum, false, operands{x, list(0)}, vector(5, 7, 5)},
		{ReduceSum, false, operands{x, list()}, x},
		{ReduceMean, true, operands{ramp, list(-1, 0)}, line(3.5)},
		{ReduceProd, false, operands{x, list(1)}, vector(25, 0)},
		{ReduceMax, false, operands{vector(1, nan, 2), list(0)}, tensor.Scalar(nan)},
		{ReduceMax, false, operands{tensor.Of([]int8{}), list(0)}, tensor.Scalar[int8](-128)},
		{ReduceMin, false, operands{tensor.Of([]bool{true, false}), list(0)}, tensor.Scalar(false)},
		{ArgMax, Arg{Axis: 1}, operands{x}, list(1, 0)},
		{ArgMax, Arg{Axis: -1, Last: true}, operands{x}, list(2, 0)},
		{ArgMin, Arg{Keep: true}, operands{x}, tensor.Of(i64s{0, 1, 1}, 1, 3)},
		{TopK, Top{}, operands{vector(1, 5, nan, 5), list(3)}, list(2, 1, 3)},
		{TopK, Top{Smallest: true}, operands{x, list(1)}, tensor.Of(i64s{0, 1, 1}, 1, 3)},
		{CumSum, Scan{}, operands{x, list(0)}, tensor.Of(f32s{1, 5, 5, 5, 7, 5}, 2, 3)},
		{CumSum, Scan{Exclusive: true, Reverse: true}, operands{ramp, list(-1)}, line(14, 13, 9, 0)},

		{Gather, 1, operands{x, list(-1, 0)}, tensor.Of(f32s{5, 1, 0, 4}, 2, 2)},
		{GatherElements, 0, operands{x, tensor.Of(i64s{1, 0}, 1, 2)}, tensor.Of(f32s{4, 5}, 1, 2)},
		{GatherND, 0, operands{x, tensor.Of(i64s{1, 1, 0, -1}, 2, 2)}, vector(2, 5)},
		{GatherND, 1, operands{x, tensor.Of(i64s{0, 1}, 2, 1)}, vector(1, 2)},
		{ScatterElements, Scatter{Combine: Add}, operands{list(1, 2), list(1, -1), list(10, 20)}, list(1, 32)},
		{ScatterND, Scatter{}, operands{x, list(1), vector(7, 8, 9)}, tensor.Of(f32s{1, 5, 5, 7, 8, 9}, 2, 3)},
	} {
		wantNear(t, Must(layer(c.op, c.attr, c.in...)), c.want, []any{c.op, c.attr})
	}
}

func TestIndexOutOfRange(t *testing.T) {
	x, index := tensor.Of(f32s{1, 2, 3}), tensor.Of(i64s{-4})
	for _, err := range []error{
		Err(layer(Gather, 0, x, index)),
		Err(layer(GatherElements, 0, x, index)),
		Err(layer(GatherND, 0, x, index)),
		Err(layer(ScatterElements, Scatter{}, x, index, tensor.Of(f32s{0}))),
		Err(layer(ScatterND, Scatter{}, x, index, tensor.Scalar[float32](0))),
	} {
		WantError(t, err, "-4", "size 3")
		if !errors.Is(err, ErrIndex) {
			t.Errorf("%v is no ErrIndex", err)
		}
	}
}

func TestLayersRefuse(t *testing.T) {
	image, long := zeros(tensor.F32, []int{1, 2, 5}), zeros(tensor.U8, []int{1, 1, 1 << 20})
	window := func(size, pad int) Window {
		one := []int{1}
		return Window{Size: []int{size}, Stride: one, Dilation: one, Before: []int{pad}, After: []int{pad}, Groups: 1}
	}
	corners := Sampling{Mode: "linear", Coordinates: "align_corners"}
	WantError(t, Err(layer(Conv, window(5, 0), image, zeros(tensor.F32, []int{1, 3, 5}))), "expected 3 channels")
	WantError(t, Err(layer(MaxPool, window(6, 0), image)), "too small")
	WantError(t, Err(layer(MaxPool, window(2, -1), image)), "padding before", "from 0")
	WantError(t, Err(layer(MaxPool, window(1<<20, 1<<19), long)), "reads more than")
	WantError(t, Err(layer(MatMul, nil, image, image)), "[1 2 5] and [1 2 5]")
	WantError(t, Err(layer(Resize, corners, image, tensor.Of(f32s{1, 1, 0.5}))), "turns 5 into 2.5")
	WantError(t, Err(layer(Resize, corners, image, tensor.Of(f32s{1, 1e6, 1e6}))), "at most")
}

// Whatever the operands and settings, there is an error or a result. What is inferred from less agrees with the result.
func TestLayersOnAnything(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	counts := map[Op]int{
		MatMul: 2, Linear: 2, Conv: 2, ConvTranspose: 2, MaxPool: 1, AvgPool: 1, AdaptiveAvgPool: 1, Resize: 2,
		BatchNorm: 5, LayerNorm: 2, Attention: 3, Softmax: 1, LogSoftmax: 1, ReduceMean: 2, ReduceMin: 2, ArgMax: 1,
		TopK: 2, CumSum: 2, Gather: 2, GatherElements: 2, GatherND: 2, ScatterElements: 3, ScatterND: 3,
	}
	for _, op := range slices.Sorted(maps.Keys(counts)) {
		results := 0
		for range 3000 {
			attr, in := wildAttr(r, op), wildOperands(r, op, counts[op]+r.IntN(5)/4)
			got, err := layer(op, attr, in...)
			vague := Node{Op: op, Attr: attr}
			for _, x := range in {
				shape := x.Shape()
				if op != GatherND && op != ScatterND && len(shape) > 1 {
					shape[r.IntN(len(shape))] = Unknown
				}
				vague.In = append(vague.In, &Node{Op: Input, DType: x.DType(), Shape: shape})
			}
			vagueErr := vague.Infer()
			if err != nil {
				continue
			}
			results++
			if vagueErr != nil || !vague.Fits(got.Shape()) {
				t.Fatalf("%s %+v of %v is %v, but was inferred as %v: %v", op, attr, in, got, vague.Shape, vagueErr)
			}
		}
		if results < 10 {
			t.Errorf("%s gave only %d results", op, results)
		}
	}
}

func anyOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// wildInt returns a number that is mostly the usual one.
func wildInt(r *rand.Rand, usual int) int {
	if r.IntN(8) > 0 {
		return usual
	}
	return anyOf(r, 0, 1, 2, 3, -1, -2, 1000, MaxElements+1, math.MaxInt, math.MinInt)
}

func wildAttr(r *rand.Rand, op Op) any {
	flag, axis := r.IntN(2) == 0, wildInt(r, 0)
	list := func(usual int) []int { return slices.Repeat([]int{wildInt(r, usual)}, 1+r.IntN(12)/11) }
	if r.IntN(50) == 0 {
		return nil
	}
	switch op {
	case Conv, ConvTranspose, MaxPool, AvgPool:
		return Window{
			Size: list(2), Stride: list(1), Dilation: list(1), Before: list(1), After: list(0), Extra: list(0),
			Same: anyOf(r, "", "", "upper", "lower"), Groups: wildInt(r, 1), Ceil: flag, CountPad: r.IntN(2) == 0,
		}
	case Resize:
		return Sampling{
			Mode: anyOf(r, "nearest", "linear", "cubic"), Rounding: "ceil",
			Coordinates: anyOf(r, slices.Sorted(maps.Keys(coordinates))...),
			Aspect:      anyOf(r, "", "not_larger", "not_smaller"), Axes: anyOf(r, nil, []int{axis, -1}),
			Antialias: flag, ExcludeOutside: r.IntN(2) == 0,
		}
	case AdaptiveAvgPool:
		return list(2)
	case BatchNorm, LayerNorm:
		return Norm{Axis: axis}
	case Attention:
		return 1.0
	case ReduceMean, ReduceMin:
		return flag
	case ArgMax:
		return Arg{Axis: axis, Keep: flag}
	case TopK:
		return Top{Axis: axis}
	case CumSum:
		return Scan{Reverse: flag}
	case ScatterElements, ScatterND:
		return Scatter{Axis: axis, Combine: anyOf(r, "", Max, Sub)}
	}
	return axis
}

func wildOperands(r *rand.Rand, op Op, count int) operands {
	in, rank := make(operands, count), 1+r.IntN(3)
	for i := range in {
		if r.IntN(3) == 0 {
			rank = r.IntN(4)
		}
		if op == BatchNorm && i > 0 && r.IntN(9) > 0 {
			rank = 1
		}
		shape := make([]int, rank)
		for k := range shape {
			shape[k] = anyOf(r, 2, 2, 2, 2, 2, 2, 1, 1, 0, 3)
		}
		values := make(i64s, Size(shape))
		for k := range values {
			values[k] = int64(wildInt(r, k%2))
		}
		dtype := anyOf(r, append(slices.Repeat([]tensor.DType{tensor.F32}, 16), tensor.I8, tensor.Bool, tensor.F16)...)
		if i == 1 && r.IntN(2) == 0 {
			dtype = tensor.I64
		}
		in[i] = converted(Must(tensor.FromBytes(tensor.I64, shape, tensor.Of(values).Bytes())), dtype)
	}
	return in
}
