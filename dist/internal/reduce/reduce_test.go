package reduce

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/tensor"
)

// checkPair reduces a and b as two ranks would.
func checkPair[T tensor.Element](t *testing.T, a, b T, want map[Op]T) {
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
	checkPair(t, 12, 5, map[Op]T{Sum: 17, Product: 60, Min: 5, Max: 12, Avg: 8, And: 4, Or: 13, Xor: 9})
}

func checkFloat[T tensor.Element](t *testing.T, of func(float32) T) {
	checkPair(t, of(-1.5), of(4), map[Op]T{Sum: of(2.5), Product: of(-6), Min: of(-1.5), Max: of(4), Avg: of(1.25)})
}

func TestKnownValues(t *testing.T) {
	for _, f := range []func(*testing.T){
		checkInteger[int8], checkInteger[int16], checkInteger[int32], checkInteger[int64],
		checkInteger[uint8], checkInteger[uint16], checkInteger[uint32], checkInteger[uint64],
	} {
		f(t)
	}
	checkPair(t, -128, 3, map[Op]int8{Sum: -125, Product: -128, Min: -128, Max: 3, Avg: -62, And: 0, Or: -125, Xor: -125})
	checkPair(t, 200, 100, map[Op]uint8{Sum: 44, Product: 32, Min: 100, Max: 200, Avg: 22, And: 64, Or: 236, Xor: 172})
	checkPair(t, true, false, map[Op]bool{Sum: true, Product: false, Min: false, Max: true, And: false, Or: true, Xor: true})
	checkPair(t, true, true, map[Op]bool{Sum: true, Product: true, Min: true, Max: true, And: true, Or: true, Xor: false})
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

// isNaN reports whether an element is a NaN, of which any will do for another.
func isNaN(dtype tensor.DType, b []byte) bool {
	switch dtype {
	case tensor.F16:
		return math.IsNaN(float64(elements[tensor.Float16](b)[0].Float32()))
	case tensor.BF16:
		return math.IsNaN(float64(elements[tensor.BFloat16](b)[0].Float32()))
	case tensor.F32:
		return math.IsNaN(float64(elements[float32](b)[0]))
	}
	return dtype == tensor.F64 && math.IsNaN(elements[float64](b)[0])
}

// Each set must give the plain bits, in place, on zeros, infinities and NaNs too, and write nothing else.
func TestVectorsMatchPlain(t *testing.T) {
	plain := plainKernels()
	for _, set := range kernel.Offered() {
		if err := check(set); err != nil {
			t.Errorf("%v: %v", set, err)
		}
		for i, kernels := range kernelsFor(set) {
			dtype := tensor.DType(i)
			t.Run(set.String()+"/"+dtype.String(), func(t *testing.T) {
				for op, k := range kernels {
					matchPlain(t, dtype, Op(op), k, plain[dtype][op])
				}
			})
		}
	}
}

func matchPlain(t *testing.T, dtype tensor.DType, op Op, k, plain Kernel) {
	random := rand.New(rand.NewPCG(uint64(dtype), uint64(op)))
	fill := func(n int) []byte {
		b, edgy := make([]byte, n), random.IntN(2) == 0
		for i := range b {
			if b[i] = byte(random.Uint32()); edgy {
				b[i] = []byte{0, 0, 0, 0, 0x80, 0x80, 0x7f, 0xff, 0x7c, 0xf0}[b[i]%10]
			}
		}
		return b
	}
	for count := 0; k.Combine != nil && count < 140; count++ {
		size, n := dtype.Size(), count*dtype.Size()
		a, b := fill(n+64), fill(n+64)
		got := [][]byte{a, b}[count%2]
		want := bytes.Clone(got)
		plain.Combine(want[:n], a[:n], b[:n])
		if k.Combine(got[:n], a[:n], b[:n]); k.Divide != nil {
			k.Divide(got[:n], 7)
			plain.Divide(want[:n], 7)
		}
		for at := 0; at < len(got); at += size {
			if g, w := got[at:at+size], want[at:at+size]; !bytes.Equal(g, w) && (!isNaN(dtype, g) || !isNaN(dtype, w)) {
				t.Fatalf("%v of %d has %x at byte %d, want %x", op, count, g, at, w)
			}
		}
	}
}
