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
		n, rows := 1+r.IntN(200), 1+r.IntN(50)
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
		windows := make([]Window, 1+r.IntN(4))
		for i := range windows {
			size := 1 + r.IntN(rows)
			windows[i] = Window{Start: r.IntN(rows - size + 1), Size: size, Offset: r.IntN(rows - size + 1)}
		}
		windows = guarded(t, windows)
		packed := source(rows * n)
		for _, k := range []struct {
			name string
			size int
			run  func(Set, []byte)
		}{
			{"Blend", len(windows) * n, func(s Set, dst []byte) { s.Blend(dst, packed, n, windows, weights) }},
			{"TransposeBytes", (n-1)*dstStep + rows, func(s Set, dst []byte) { s.TransposeBytes(dst, lines, rows, n, dstStep, srcStep) }},
			{"Upsample", 2 * n, func(s Set, dst []byte) { s.Upsample(dst, a, b, even, odd) }},
			{"UpsampleHeight", n, func(s Set, dst []byte) { s.UpsampleHeight(dst, a, b, even%4) }},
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

// The vector code has coefficients of 15 bits, which must round as the plain ones do.
func TestRGBOfEveryChroma(t *testing.T) {
	const n = 1 << 16
	cb, cr := make([]byte, n), make([]byte, n)
	for i := range n {
		cb[i], cr[i] = byte(i), byte(i>>8)
	}
	got, want := make([]byte, 3*n), make([]byte, 3*n)
	for _, luma := range []byte{0, 255} { // one of which leaves each colour unclamped
		y := bytes.Repeat([]byte{luma}, n)
		Portable.RGB(want, y, cb, cr)
		for _, s := range Offered() {
			s.RGB(got, y, cb, cr)
			if !bytes.Equal(got, want) {
				t.Errorf("%v differs at a luma of %d", s, luma)
			}
		}
	}
}
