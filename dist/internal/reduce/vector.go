package reduce

//go:generate go run -C ../../../internal/kernel/_asm . -reduce -out ../../../dist/internal/reduce/reduce_amd64.s -stubs ../../../dist/internal/reduce/reduce_amd64.go -pkg reduce

import (
	"bytes"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/tensor"
)

// routines are one reduction of whole vectors, for AVX2 and for AVX-512.
type routines [2]func(dst, a, b *byte, n int)

// kernelsFor returns kernels that give a set's vector routines the whole vectors, and the plain loops the rest.
// They give the plain ones' bits, but for which NaN they make.
func kernelsFor(set kernel.Set) *table {
	t := plainKernels()
	if set < kernel.AVX2 {
		return &t
	}
	whole := func(b []byte) int { return len(b) &^ (4*set.Width() - 1) }
	for dtype := range t {
		all := combiners[dtype]
		all[Avg], all[And], all[Or], all[Xor] = all[Sum], vectorAnd, vectorOr, vectorXor
		for op, k := range t[dtype] {
			if vector := all[op][set-kernel.AVX2]; vector != nil && k.Combine != nil {
				t[dtype][op].Combine = func(dst, a, b []byte) {
					n := whole(dst)
					if n > 0 {
						_, _ = a[n-1], b[n-1]
						vector(&dst[0], &a[0], &b[0], n)
					}
					if n < len(dst) {
						k.Combine(dst[n:], a[n:], b[n:])
					}
				}
			}
		}
		if vector, plain := dividers[dtype][set-kernel.AVX2], t[dtype][Avg].Divide; vector != nil {
			t[dtype][Avg].Divide = func(x []byte, ranks int) {
				n, divisor := whole(x), uint64(math.Float32bits(float32(ranks)))*(1<<32+1)
				if tensor.DType(dtype) == tensor.F64 {
					divisor = math.Float64bits(float64(ranks))
				}
				if n > 0 {
					vector(&x[0], n, divisor)
				}
				plain(x[n:], ranks)
			}
		}
	}
	return &t
}

// check compares a set's kernels with the plain ones.
func check(set kernel.Set) error {
	const n = 128
	a, b := make([]byte, n), make([]byte, n)
	for i := range a {
		a[i], b[i] = byte(i*37+11)&0xb7, byte(i*101+3)&0xb7 // never a NaN or an infinity
	}
	run := func(k Kernel) []byte {
		out := make([]byte, n)
		if k.Combine(out, a, b); k.Divide != nil {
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
