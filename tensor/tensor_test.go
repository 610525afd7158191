package tensor_test

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

func TestTensorsShareTheirElements(t *testing.T) {
	data := []int16{1, 2, 3, 4, 5, 6}
	x := tensor.Of(data, 2, 3)
	Must(tensor.Values[int16](x))[4] = 50
	x.Shape()[0] = 9
	if data[4] != 50 || x.String() != "int16[2 3]" || x.Len() != 6 || len(x.Bytes()) != 12 {
		t.Errorf("got %v over %v", x, data)
	}
	WantError(t, Err(tensor.Values[tensor.Float16](x)), "expected float16, found int16")
	WantError(t, Err(tensor.Values[bool](tensor.Tensor{})), "expected bool")
}

func TestFromBytes(t *testing.T) {
	misaligned := append(make([]byte, 1, 16), 1, 0, 0, 0, 2, 0, 0, 0)[1:]
	if got := Must(tensor.Values[uint32](Must(tensor.FromBytes(tensor.U32, []int{2}, misaligned)))); !slices.Equal(got, []uint32{1, 2}) {
		t.Errorf("got %v", got)
	}
	WantError(t, Err(tensor.FromBytes(tensor.F32, []int{3}, misaligned)), "takes 12 bytes, found 8")
	WantError(t, Err(tensor.FromBytes(tensor.F32, []int{-1, -2}, misaligned)), "negative")
	WantError(t, Err(tensor.FromBytes(tensor.F32, []int{math.MaxInt/2 + 1, 4}, nil)), "too large")
	WantError(t, Err(tensor.FromBytes(200, nil, nil)), "dtype(200)")
}

func TestEveryHalfSurvivesARoundTrip(t *testing.T) {
	for bits := range 1 << 16 {
		h, b := tensor.Float16(bits), tensor.BFloat16(bits)
		if f, back := h.Float32(), tensor.ToFloat16(h.Float32()); f == f && back != h || f != f && back.Float32() == back.Float32() {
			t.Fatalf("float16 %#x is %v, which gives %#x", bits, f, back)
		}
		if f, back := b.Float32(), tensor.ToBFloat16(b.Float32()); f == f && back != b || f != f && back.Float32() == back.Float32() {
			t.Fatalf("bfloat16 %#x is %v, which gives %#x", bits, f, back)
		}
	}
}

func TestFloat16RoundsToNearestEven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := tensor.Float16(rapid.IntRange(0, 0x7bfe).Draw(t, "bits"))
		middle := (low.Float32() + (low + 1).Float32()) / 2
		below, above := math.Nextafter32(middle, 0), math.Nextafter32(middle, 1e9)
		got := []tensor.Float16{tensor.ToFloat16(below), tensor.ToFloat16(middle), tensor.ToFloat16(above)}
		if want := []tensor.Float16{low, low + low&1, low + 1}; !slices.Equal(got, want) {
			t.Fatalf("around %v: got %#x, want %#x", middle, got, want)
		}
	})
	if got := tensor.ToFloat16(65520).Float32(); !math.IsInf(float64(got), 1) {
		t.Errorf("65520 gives %v, want infinity", got)
	}
}
