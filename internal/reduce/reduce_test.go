package reduce

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gaggle-ml/gaggle/tensor"
)

// check reduces a and b as two ranks would.
func check[T tensor.Element](t *testing.T, a, b T, want map[Op]T) {
	t.Helper()
	for op := range numOps + 1 {
		k, got := For(tensor.DTypeOf[T](), op), make([]T, 1)
		if _, defined := want[op]; defined != (k != nil) {
			t.Errorf("%v of %T: defined is %v", op, a, !defined)
		}
		if k == nil {
			continue
		}
		dst := tensor.Of(got).Bytes()
		if k.Combine(dst, tensor.Of([]T{a}).Bytes(), tensor.Of([]T{b}).Bytes()); k.Divide != nil {
			k.Divide(dst, 2)
		}
		if got[0] != want[op] {
			t.Errorf("%v of %T %v and %v is %v, want %v", op, a, a, b, got[0], want[op])
		}
	}
}

func checkInteger[T integer](t *testing.T) {
	check(t, 12, 5, map[Op]T{Sum: 17, Product: 60, Min: 5, Max: 12, Avg: 8, And: 4, Or: 13, Xor: 9})
}

func checkFloat[T tensor.Element](t *testing.T, of func(float32) T) {
	check(t, of(-1.5), of(4), map[Op]T{Sum: of(2.5), Product: of(-6), Min: of(-1.5), Max: of(4), Avg: of(1.25)})
}

func TestKnownValues(t *testing.T) {
	for _, f := range []func(*testing.T){
		checkInteger[int8], checkInteger[int16], checkInteger[int32], checkInteger[int64],
		checkInteger[uint8], checkInteger[uint16], checkInteger[uint32], checkInteger[uint64],
	} {
		f(t)
	}
	check(t, -128, 3, map[Op]int8{Sum: -125, Product: -128, Min: -128, Max: 3, Avg: -62, And: 0, Or: -125, Xor: -125})
	check(t, 200, 100, map[Op]uint8{Sum: 44, Product: 32, Min: 100, Max: 200, Avg: 22, And: 64, Or: 236, Xor: 172})
	check(t, true, false, map[Op]bool{Sum: true, Product: false, Min: false, Max: true, And: false, Or: true, Xor: true})
	check(t, true, true, map[Op]bool{Sum: true, Product: true, Min: true, Max: true, And: true, Or: true, Xor: false})
	checkFloat(t, func(f float32) float32 { return f })
	checkFloat(t, func(f float32) float64 { return float64(f) })
	checkFloat(t, tensor.ToFloat16)
	checkFloat(t, tensor.ToBFloat16)
}

func TestNaNWins(t *testing.T) {
	for _, op := range []Op{Min, Max} {
		a, b := []float64{math.NaN(), 1}, []float64{1, math.NaN()}
		For(tensor.F64, op).Combine(tensor.Of(a).Bytes(), tensor.Of(a).Bytes(), tensor.Of(b).Bytes())
		if !math.IsNaN(a[0]) || !math.IsNaN(a[1]) {
			t.Errorf("%v gives %v", op, a)
		}
	}
}

func TestAverageOverMoreRanksThanTheTypeHolds(t *testing.T) {
	x := []byte{255}
	if For(tensor.U8, Avg).Divide(x, 256); x[0] != 0 {
		t.Errorf("got %d", x[0])
	}
}

// Whichever kernels are in use must give the plain ones' bits, in place, and write nothing else.
func TestKernelsMatchPlainInPlace(t *testing.T) {
	random, plain := rand.New(rand.NewPCG(1, 2)), plainKernels()
	for dtype := tensor.Bool; dtype <= tensor.F64; dtype++ {
		for op := range numOps {
			k := For(dtype, op)
			for n := 0; k != nil && n < 70*dtype.Size(); n += dtype.Size() {
				a, b := make([]byte, n+64), make([]byte, n+64)
				for i := range a {
					a[i], b[i] = byte(random.Uint32())&0xb7, byte(random.Uint32())&0xb7 // never a NaN
				}
				for _, second := range []bool{false, true} {
					x, y := bytes.Clone(a), bytes.Clone(b)
					got := x
					if second {
						got = y
					}
					want := bytes.Clone(got)
					plain[dtype][op].Combine(want[:n], a[:n], b[:n])
					if k.Combine(got[:n], x[:n], y[:n]); !bytes.Equal(got, want) {
						t.Fatalf("%v of %d bytes of %v differs", op, n, dtype)
					}
				}
			}
		}
	}
}
