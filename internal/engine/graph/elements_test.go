package graph

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

func vectorOf[T tensor.Element](values ...T) tensor.Tensor { return tensor.Of(values) }

// applied runs a graph of one operation, whose operands are all inputs.
func applied(op Op, attr any, operands ...tensor.Tensor) (tensor.Tensor, error) {
	var b Builder
	var in []*Node
	inputs := map[string]tensor.Tensor{}
	for i, t := range operands {
		inputs[fmt.Sprint(i)] = t
		in = append(in, b.Input(fmt.Sprint(i), t.DType(), t.Shape(), nil))
	}
	b.Output("y", b.Add(op, attr, in...), nil)
	if b.Err != nil {
		return tensor.Tensor{}, b.Err
	}
	outputs, err := b.Run(inputs, nil)
	return outputs["y"], err
}

// spelled gives a tensor's type, shape and elements: integers exactly, and floats to five digits.
func spelled(t tensor.Tensor) string {
	if slices.Contains(bitTypes.types, t.DType()) {
		return fmt.Sprint(t, intsOf(converted(t, tensor.I64)))
	}
	return fmt.Sprintf("%v %.5g", t, elements[float64](converted(t, tensor.F64)))
}

func TestElementsAndShapesByExample(t *testing.T) {
	const most, least = math.MaxInt64, math.MinInt64
	ints, reals, flags := vectorOf[int64], vectorOf[float32], vectorOf[bool]
	inf, nan := float32(math.Inf(1)), float32(math.NaN())
	grid := tensor.Of([]int64{1, 2, 3, 4, 5, 6}, 2, 3)
	type all = []tensor.Tensor
	for _, c := range []struct {
		op   Op
		attr any
		in   all
		want string
	}{
		{Round, nil, all{reals(0.5, 1.5, -2.5)}, "float32[3] [0 2 -2]"},
		{Softplus, nil, all{reals(-200, 0, 1000)}, "float32[3] [0 0.69315 1000]"},
		{GELU, nil, all{reals(-1, 2)}, "float32[2] [-0.15866 1.9545]"},
		{GELUTanh, nil, all{reals(-1, 2)}, "float32[2] [-0.15881 1.9546]"},
		{SiLU, nil, all{reals(-1, 1000)}, "float32[2] [-0.26894 1000]"},
		{HardSwish, nil, all{reals(-1, 4)}, "float32[2] [-0.33333 4]"},
		{Sign, nil, all{reals(-3, 0, inf, nan)}, "float32[4] [-1 0 1 NaN]"},
		{ReLU, nil, all{reals(-3, 2, nan)}, "float32[3] [0 2 NaN]"},
		{Abs, nil, all{ints(-most, 3)}, "int64[2] [9223372036854775807 3]"},
		{Clip, Bounds{0, math.Inf(1)}, all{reals(-1, inf, nan)}, "float32[3] [0 +Inf NaN]"},
		{Not, nil, all{flags(true, false)}, "bool[2] [0 1]"},
		{Not, nil, all{vectorOf[int16](5)}, "int16[1] [-6]"},
		{Cast, tensor.I8, all{ints(200, -1)}, "int8[2] [-56 -1]"},
		{Cast, tensor.I32, all{reals(-1.9, 2.9)}, "int32[2] [-1 2]"},
		{Cast, tensor.Bool, all{reals(0, 0.1, nan)}, "bool[3] [0 1 1]"},
		{Cast, tensor.F16, all{reals(0.1, 1e6)}, "float16[2] [0.099976 +Inf]"},

		{Add, nil, all{ints(most - 1), ints(1)}, "int64[1] [9223372036854775807]"},
		{Sub, nil, all{vectorOf[uint8](1), vectorOf[uint8](2)}, "uint8[1] [255]"},
		{Div, nil, all{ints(-7, 7, least), ints(2, 0, -1)}, "int64[3] [-3 0 -9223372036854775808]"},
		{Mod, nil, all{ints(-7, 7, 6, 1), ints(3, -3, -3, 0)}, "int64[4] [2 -2 0 0]"},
		{FMod, nil, all{ints(-7, 7), ints(3, -3)}, "int64[2] [-1 1]"},
		{Mod, nil, all{reals(-7.5, 7.5), reals(2, -2)}, "float32[2] [0.5 -0.5]"},
		{Pow, nil, all{ints(3, -1, 2, 0), ints(39, -3, -1, 0)}, "int64[4] [4052555153018976267 -1 0 1]"},
		{Max, nil, all{reals(1, nan), reals(2)}, "float32[2] [2 NaN]"},
		{ShiftLeft, nil, all{vectorOf[uint8](129), vectorOf[uint8](1, 200)}, "uint8[2] [2 0]"},
		{ShiftRight, nil, all{ints(-8), ints(1, -1)}, "int64[2] [-4 -1]"},
		{Xor, nil, all{flags(true, false), flags(true)}, "bool[2] [0 1]"},
		{Equal, nil, all{flags(true, false), flags(false)}, "bool[2] [0 1]"},
		{Less, nil, all{ints(most-1, most), ints(most)}, "bool[2] [1 0]"},
		{Less, nil, all{vectorOf[uint64](1, 1<<63), vectorOf[uint64](2)}, "bool[2] [1 0]"},
		{Where, nil, all{flags(true, false, true), grid, ints(0)}, "int64[2 3] [1 0 3 4 0 6]"},

		{Shape, nil, all{tensor.Scalar(true)}, "int64[0] []"},
		{Range, nil, all{ints(5), ints(0), ints(-2)}, "int64[3] [5 3 1]"},
		{Range, nil, all{ints(least), ints(0), ints(most)}, "int64[2] [-9223372036854775808 -1]"},
		{Range, nil, all{reals(0), reals(1), reals(0.4)}, "float32[3] [0 0.4 0.8]"},
		{Reshape, false, all{grid, ints(0, -1, 1)}, "int64[2 3 1] [1 2 3 4 5 6]"},
		{Reshape, true, all{ints(), ints(3, 0)}, "int64[3 0] []"},
		{Unsqueeze, nil, all{ints(7, 8), ints(-1, 0)}, "int64[1 2 1] [7 8]"},
		{Squeeze, nil, all{ints(7), ints(-1)}, "int64[] [7]"},
		{Transpose, []int{1, 0}, all{grid}, "int64[3 2] [1 4 2 5 3 6]"},
		{Concat, -1, all{grid, tensor.Of([]int64{8, 9}, 2, 1)}, "int64[2 4] [1 2 3 8 4 5 6 9]"},
		{Expand, nil, all{tensor.Of([]int64{8, 9}, 2, 1), ints(1, 1, 2)}, "int64[1 2 2] [8 8 9 9]"},
		{Tile, nil, all{grid, ints(1, 2)}, "int64[2 6] [1 2 3 1 2 3 4 5 6 4 5 6]"},
		{Slice, nil, all{grid, ints(most), ints(least), ints(-1), ints(-2)}, "int64[2 2] [3 1 6 4]"},
		{Slice, nil, all{grid, ints(1, -2), ints(most, 9), ints(0, 1), ints(most, 1)}, "int64[1 2] [5 6]"},
		{Slice, nil, all{ints(), ints(-1), ints(least), ints(0), ints(least)}, "int64[0] []"},
		{Pad, "constant", all{grid, ints(1, -1, -1, 1), ints(9), ints(0, 1)}, "int64[2 3] [9 9 9 2 3 9]"},
		{Pad, "edge", all{grid, ints(0, 1, 1, -1), ints(9), ints(0, 1)}, "int64[3 3] [1 1 2 4 4 5 4 4 5]"},
		{Pad, "reflect", all{ints(1, 2, 3), ints(5, 1), ints(9), ints(0)}, "int64[9] [2 1 2 3 2 1 2 3 2]"},
		{Pad, "wrap", all{ints(1, 2, 3), ints(4, 1), ints(9), ints(0)}, "int64[8] [3 1 2 3 1 2 3 1]"},
	} {
		if y, err := applied(c.op, c.attr, c.in...); err != nil || spelled(y) != c.want {
			t.Errorf("%s: expected %s, found %v, %v", c.op, c.want, err, spelled(y))
		}
	}

	for _, c := range []struct {
		op   Op
		attr any
		in   all
		want string
	}{
		{"Guess", nil, nil, "no such operation"},
		{Exp, nil, all{grid}, "expected float32 or float64, found int64"},
		{Add, nil, all{grid}, "expected 2 operands, found 1"},
		{Add, nil, all{grid, reals(1)}, "one type"},
		{Add, nil, all{grid, ints(1, 2)}, "do not broadcast"},
		{Range, nil, all{ints(0), ints(5), ints(0)}, "step"},
		{Range, nil, all{ints(0), ints(most), ints(1)}, "within"},
		{Reshape, false, all{grid, ints(4, -1)}, "cannot become"},
		{Reshape, false, all{grid, ints(-1, -1)}, "found -1"},
		{Squeeze, nil, all{grid, ints(0)}, "expected size 1"},
		{Transpose, []int{0, 0}, all{grid}, "twice"},
		{Expand, nil, all{ints(1), ints(1<<20, 1<<20)}, "at most"},
		{Tile, nil, all{grid, ints(1, 1<<28)}, "at most"},
		{Pad, "edge", all{ints(), ints(1, 0), ints(0), ints(0)}, "empty axis"},
	} {
		WantError(t, Err(applied(c.op, c.attr, c.in...)), string(c.op), c.want)
	}
}

// Random pairs of shapes are tried against the definition, place by place.
func TestBroadcastingReadsTheRightPlaces(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		shape := []int{1 + rng.IntN(3), 1 + rng.IntN(3), 1 + rng.IntN(3), []int{1, 2, 5, 1100}[rng.IntN(4)]}
		var in []tensor.Tensor
		for range 2 {
			own := fill(make([]int, 4), shape, func(d int) int { return []int{1, d}[rng.IntN(2)] })
			x := zeros(tensor.I64, own)
			fill(elements[int64](x), elements[int64](x), func(int64) int64 { return rng.Int64() })
			in = append(in, x)
		}
		y := Must(applied(Sub, nil, in...))
		ys, shapes := y.Shape(), [][]int{in[0].Shape(), in[1].Shape()}
		for i, found := range elements[int64](y) {
			var at [2]int
			for k, own := range shapes {
				for axis, d := range own {
					at[k] = at[k]*d + i/Size(ys[axis+1:])%ys[axis]%d
				}
			}
			if found != elements[int64](in[0])[at[0]]-elements[int64](in[1])[at[1]] {
				t.Fatalf("%v - %v is wrong at %d", in[0], in[1], i)
			}
		}
	}
}

func TestBuilderFindsTheSizesThatItCan(t *testing.T) {
	var b Builder
	x := b.Input("x", tensor.F32, []int{Unknown, 4, 6}, nil)
	size := func(axis int) *Node { return b.Add(Gather, 0, b.Add(Shape, nil, x), b.Ints(axis)) }
	half := b.Add(Div, nil, size(2), b.Ints(2))
	if values, _ := half.Ints(); !slices.Equal(values, []int{3}) {
		t.Errorf("half a known size is a %s", half.Op)
	}
	for want, n := range map[string]*Node{
		"[-1 8 3]":   b.Add(Reshape, false, x, b.Add(Concat, 0, size(0), b.Ints(8), half)),
		"[-1 24]":    b.Add(Reshape, false, x, b.Ints(0, -1)),
		"[5 -1 4 6]": b.Add(Expand, nil, x, b.Add(Concat, 0, b.Ints(5), size(0), b.Ints(1, 1))),
		"[-1 -1 3]":  b.Add(Slice, nil, x, b.Ints(0, 0), b.Add(Concat, 0, size(0), half), b.Ints(1, 2), b.Ints(1, 1)),
	} {
		if fmt.Sprint(n.Shape) != want {
			t.Errorf("%s: expected %s, found %v", n.Op, want, n.Shape)
		}
	}
	if large := b.Add(Expand, nil, b.Ints(1), b.Ints(1<<28)); large.Op != Expand {
		t.Errorf("a large value became a %s", large.Op)
	}
	OK(b.Err)
}

func TestRunChecksItsInputs(t *testing.T) {
	var b Builder
	b.Output("y", b.Input("x", tensor.F32, []int{Unknown, 2}, nil), nil)
	WantError(t, Err(b.Run(nil, nil)), "x", "found nothing")
	WantError(t, Err(b.Run(map[string]tensor.Tensor{"x": vectorOf[float32](1, 2)}, nil)), "found float32[2]")
}
