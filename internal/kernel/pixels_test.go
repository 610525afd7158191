package kernel

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

// pixels are often black or white, where sums overflow.
func pixels(r *rand.Rand, n int) []byte {
	x := make([]byte, n)
	for i := range x {
		x[i] = byte(min(max(r.IntN(400)-70, 0), 255))
	}
	return x
}

func TestPixelKernels(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		source := func(n int) []byte { return guarded(t, pixels(r, n)) }
		n, rows := 1+r.IntN(100), 1+r.IntN(50)
		dstStep, srcStep := rows+r.IntN(4), n+r.IntN(4)
		a, b, c, lines := source(n), source(n), source(n), source((rows-1)*srcStep+n)
		even, odd, weights := uint16(r.IntN(16)), uint16(r.IntN(16)), make([]int32, rows)
		for i := range weights {
			weights[i] = r.Int32N(2 << WeightBits / int32(rows))
			if r.IntN(4) == 0 { // as in the bicubic filter
				weights[i] = -weights[i]
			}
		}
		weights = guarded(t, weights)
		for _, k := range []struct {
			name string
			size int
			run  func(Set, []byte)
		}{
			{"Blend", n, func(s Set, dst []byte) { s.Blend(dst, lines, srcStep, weights) }},
			{"TransposeBytes", (n-1)*dstStep + rows, func(s Set, dst []byte) { s.TransposeBytes(dst, lines, rows, n, dstStep, srcStep) }},
			{"Upsample", 2 * n, func(s Set, dst []byte) { s.Upsample(dst, a, b, even, odd) }},
			{"RGB", 3 * n, func(s Set, dst []byte) { s.RGB(dst, a, b, c) }},
		} {
			want := pixels(r, k.size)
			got := guarded(t, want)
			k.run(s, got)
			k.run(Portable, want)
			if !bytes.Equal(got, want) {
				t.Fatalf("%s: got %v, want %v", k.name, got, want)
			}
		}
	})
}
