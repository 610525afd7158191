package graph

import (
	"math"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

func TestQuantizeRoundsToEvenAndSaturates(t *testing.T) {
	x := tensor.Of([]float32{1, 3, -5, 1000, float32(math.Inf(-1)), float32(math.NaN())})
	y := testkit.Must((&Node{Op: Quantize}).evalOn(x, tensor.Scalar[float32](2), tensor.Scalar[int8](1)))
	if got, want := elements[int8](y), []int8{1, 3, -1, 127, -128, -128}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// The terms are the largest there are, and cancel but for 1. Partial sums in float32 would lose it.
func TestIntegerLayerSumsExactly(t *testing.T) {
	const half = MaxIntegerDepth/2 - 1
	x := append(slices.Repeat([]uint8{255}, 2*half), 1)
	weight := slices.Concat(slices.Repeat([]uint8{255}, half), slices.Repeat([]uint8{1}, half), []uint8{129})
	var b Builder
	in := []*Node{b.Input("x", tensor.U8, []int{len(x)}, nil), b.Const(tensor.Of(weight, 1, len(x)))}
	layer := Node{Op: Linear, In: in, DType: tensor.F32, Shape: []int{1}, Integer: &Integer{Scales: []float32{0.5}}}
	b.Output("y", b.Append(layer), nil)
	y := testkit.Must(b.Run(map[string]tensor.Tensor{"x": tensor.Of(x)}, nil))["y"]
	if got := elements[float32](y)[0]; got != 0.5 {
		t.Errorf("got %v, want 0.5", got)
	}
}
