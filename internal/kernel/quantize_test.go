package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// levels returns bytes of which many are 0 or 255.
func levels(r *rand.Rand, n int) []byte {
	x := make([]byte, n)
	for i := range x {
		x[i] = uint8(min(max(r.IntN(400)-72, 0), 255))
	}
	return x
}

func identical[T comparable](t *rapid.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestQuantizeRoundsToEvenAndSaturates(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	x := slices.Repeat([]float32{1, 3, 5, -1, -3, -21, 490, 492, 1e20, -1e20, inf, -inf, nan}, 7)
	want := slices.Repeat([]byte{10, 12, 12, 10, 8, 0, 255, 255, 255, 0, 255, 0, 0}, 7)
	for _, s := range Offered() {
		got := make([]byte, len(x))
		s.Quantize(got, x, Quantization{Scale: 2, Zero: 10})
		if !slices.Equal(got, want) {
			t.Errorf("%v: got %v, want %v", s, got, want)
		}
	}
}

func TestByteKernels(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		channels, pixels := []int{1, 5, 8, 16, 24, 40, 64, 80, 136}[r.IntN(9)], 1+r.IntN(6)
		n, q := channels*pixels, Quantization{Scale: []float32{2, 0.03, r.Float32() / 9}[r.IntN(3)], Zero: levels(r, 1)[0]}
		x, floats, to := guarded(t, levels(r, n)), guarded(t, awkward(r, 3*n+2)), levels(r, 1)[0]
		factors := guarded(t, awkward(r, channels))
		s.Combine(Mul, factors, factors, []float32{0.1})
		pool := Pool{Channels: channels}
		for i := range pixels {
			pool.Corners, pool.Taps = append(pool.Corners, int32(2*i)), append(pool.Taps, int32(i*channels))
		}
		image := guarded(t, levels(r, n+2*pixels-2))

		toBytes := func(what string, n int, run func(s Set, dst []byte)) {
			got, want := guarded(t, levels(r, n)), levels(r, n)
			run(s, got)
			run(Portable, want)
			identical(t, what, got, want)
		}
		toBytes("Quantize", n, func(s Set, dst []byte) { s.Quantize(dst, floats[2*n+2:], q) })
		toBytes("QuantizeRGB", 3*n, func(s Set, dst []byte) { s.QuantizeRGB(dst, floats, n+1, q) })
		toBytes("Gate", n, func(s Set, dst []byte) { s.Gate(dst, x, factors, q.Zero, to) })
		toBytes("MaxPoolBytes", n, func(s Set, dst []byte) { s.MaxPoolBytes(dst, image, &pool) })
		likePlain(t, s, "Dequantize", several(r, 1, n), func(s Set, a [][]float32) { s.Dequantize(a[0], x, q) })
		likePlain(t, s, "SumBytes", several(r, 1, channels), func(s Set, a [][]float32) { s.SumBytes(a[0], x, q.Zero) })
	})
}

func TestIntDepthwise(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		slide := func(most int) Slide {
			a := Slide{In: 1 + r.IntN(most), Size: 1 + r.IntN(7), Stride: 1 + r.IntN(3), Dilation: max(1, r.IntN(6)-2)}
			a.Before = r.IntN(a.extent() + 1)
			a.Out = max(0, a.In+a.Before+r.IntN(a.extent()+1)-a.extent())/a.Stride + 1
			return a
		}
		y, x, pitch, zero := slide(7), slide(20), Lanes*(1+r.IntN(12)), levels(r, 1)[0]
		image, weights := guarded(t, levels(r, y.In*x.In*pitch)), make([]int16, pitch*y.Size*x.Size)
		for i, w := range levels(r, len(weights)) {
			weights[i] = 2*int16(w) - 255
		}
		sum := func(line, column, c int) (sum int32) {
			for tap, w := range weights[c*y.Size*x.Size:][:y.Size*x.Size] {
				i := line*y.Stride - y.Before + tap/x.Size*y.Dilation
				j := column*x.Stride - x.Before + tap%x.Size*x.Dilation
				if i >= 0 && i < y.In && j >= 0 && j < x.In {
					sum += (int32(image[(i*x.In+j)*pitch+c]) - int32(zero)) * int32(w)
				}
			}
			return sum
		}

		d := s.NewIntDepthwise(y, x, pitch, zero, weights)
		ring, first, start := guarded(t, make([]int32, d.RingSize())), 16*r.IntN(ceilDiv(pitch, 16)), r.IntN(y.Out)
		channels, lines := min(d.Strip, pitch-first), 1+r.IntN(3)
		for top := start; top < y.Out; top += lines {
			bottom := min(top+lines, y.Out)
			want := make([]int32, (bottom-top)*x.Out*channels)
			got := guarded(t, slices.Repeat([]int32{-1}, len(want)))
			for i := range want {
				want[i] = sum(top+i/channels/x.Out, i/channels%x.Out, first+i%channels)
			}
			d.Sums(got, ring, image, first, channels, top, bottom, top > start)
			identical(t, "sums", got, want)
		}
	})
}
