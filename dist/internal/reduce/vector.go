package reduce

//go:generate go run -C ../../../internal/kernel/_asm . -reduce -out ../../../dist/internal/reduce/reduce_amd64.s -stubs ../../../dist/internal/reduce/reduce_amd64.go -pkg reduce

import (
	"bytes"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A vectorCombine is a Func in assembly, on n bytes that fill whole vectors.
type vectorCombine func(dst, a, b *byte, n int)

// A vectorDivide divides n bytes of floats, which fill whole vectors. divisor holds the bits
// of one float64 for that type, and of two equal float32s for the others.
type vectorDivide func(x *byte, n int, divisor uint64)

// routines are one reduction for AVX2 and for AVX-512, in that order.
type routines [2]vectorCombine

// kernelsFor returns kernels that give the whole vectors of an array to a set's assembly, and the rest to the plain
// loops. Their results are the plain ones' to the bit, except for which NaN they make.
func kernelsFor(set kernel.Set) *table {
	t := plainKernels()
	if set < kernel.AVX2 {
		return &t
	}

	setIndex := set - kernel.AVX2
	vectorSize := 4 * set.Width() // in bytes
	for dtype := range t {
		// The bitwise routines serve every type that has those reductions.
		byOp := combiners[dtype]
		byOp[Avg] = byOp[Sum]
		byOp[And] = vectorAnd
		byOp[Or] = vectorOr
		byOp[Xor] = vectorXor

		for op, plain := range t[dtype] {
			if vector := byOp[op][setIndex]; vector != nil && plain.Combine != nil {
				t[dtype][op].Combine = combineWithTail(vector, plain.Combine, vectorSize)
			}
		}
		if vector := dividers[dtype][setIndex]; vector != nil {
			avg := &t[dtype][Avg]
			avg.Divide = divideWithTail(vector, avg.Divide, vectorSize, tensor.DType(dtype))
		}
	}
	return &t
}

// combineWithTail returns a Func that runs vector on the whole vectors, and plain on what is left.
func combineWithTail(vector vectorCombine, plain Func, vectorSize int) Func {
	return func(dst, a, b []byte) {
		n := len(dst) &^ (vectorSize - 1)
		if n > 0 {
			_, _ = a[n-1], b[n-1] // the assembly checks no bounds
			vector(&dst[0], &a[0], &b[0], n)
		}
		if n < len(dst) {
			plain(dst[n:], a[n:], b[n:])
		}
	}
}

// divideWithTail is combineWithTail for [Kernel.Divide].
func divideWithTail(vector vectorDivide, plain divideFunc, vectorSize int, dtype tensor.DType) divideFunc {
	return func(x []byte, ranks int) {
		n := len(x) &^ (vectorSize - 1)
		if n > 0 {
			vector(&x[0], n, divisorBits(dtype, ranks))
		}
		plain(x[n:], ranks)
	}
}

// divisorBits returns the divisor of a vectorDivide.
func divisorBits(dtype tensor.DType, ranks int) uint64 {
	if dtype == tensor.F64 {
		return math.Float64bits(float64(ranks))
	}
	bits := uint64(math.Float32bits(float32(ranks)))
	return bits<<32 | bits
}

// check compares a set's kernels with the plain ones, on a few vectors of fixed bytes.
func check(set kernel.Set) error {
	const n = 128
	// The mask clears a bit of every float type's exponent, so that no element is a NaN or an infinity.
	const finite = 0xb7
	a, b := make([]byte, n), make([]byte, n)
	for i := range a {
		a[i] = byte(i*37+11) & finite
		b[i] = byte(i*101+3) & finite
	}
	run := func(k Kernel) []byte {
		out := make([]byte, n)
		k.Combine(out, a, b)
		if k.Divide != nil {
			k.Divide(out, 3)
		}
		return out
	}

	plain := plainKernels()
	for dtype, kernels := range kernelsFor(set) {
		for op, k := range kernels {
			if k.Combine != nil && !bytes.Equal(run(k), run(plain[dtype][op])) {
				return fmt.Errorf("its %v of %v gave a wrong result", Op(op), tensor.DType(dtype))
			}
		}
	}
	return nil
}
