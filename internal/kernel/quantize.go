package kernel

import (
	"math"
	"unsafe"
)

// The kernels on quantized bytes give the same bits on every set.

// A byteRoutine numbers one of the vector kernels behind [Set.runBytes]. _asm/bytes.go lists them in the same order.
type byteRoutine int

const (
	quantize byteRoutine = iota
	quantizeRGB
	dequantize
	gate
	sumBytes
	maxPoolBytes
	pairPixels
	sumPairs
)

// integer returns a scalar operand whose bits are an int32.
func integer(n int) float32 { return math.Float32frombits(uint32(n)) }

// twice returns a scalar operand that has a zero point in both its halves.
func twice(zero uint8) float32 { return integer(int(zero) * 0x10001) }

// level rounds x to even, adds a zero point, and saturates. NaN gives 0.
func level(x float32, zero uint8) uint8 {
	if q := math.RoundToEven(float64(x)) + float64(zero); q > 0 {
		return uint8(min(q, math.MaxUint8))
	}
	return 0
}

// Quantize sets each byte of dst to x / Scale, rounded to even, plus Zero, and saturated. NaN gives 0.
func (s Set) Quantize(dst []byte, x []float32, q Quantization) {
	n := s.vectorPart(len(dst))
	if n > 0 {
		o := operands{sizes: [maxSizes]int{n}, scalars: [maxScalars]float32{q.Scale, twice(q.Zero)}}
		o.arrays[0], o.arrays[1] = span(dst, 0, n), span(x, 0, n)
		s.runBytes(quantize, &o)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = level(x[i]/q.Scale, q.Zero)
	}
}

// QuantizeRGB is Quantize from three planes that lie step apart, to pixels of three bytes.
func (s Set) QuantizeRGB(dst []byte, planes []float32, step int, q Quantization) {
	n := s.vectorPart(len(dst) / 3)
	if n > 0 {
		o := operands{sizes: [maxSizes]int{n}, scalars: [maxScalars]float32{q.Scale, twice(q.Zero)}}
		o.arrays = [maxArrays]unsafe.Pointer{
			span(dst, 0, 3*n), span(planes, 0, n), span(planes, step, n), span(planes, 2*step, n),
		}
		s.runBytes(quantizeRGB, &o)
	}
	for i := 3 * n; i < len(dst); i++ {
		dst[i] = level(planes[i%3*step+i/3]/q.Scale, q.Zero)
	}
}

// Dequantize sets each element of dst to (x − Zero) × Scale.
func (s Set) Dequantize(dst []float32, x []byte, q Quantization) {
	n := s.vectorPart(len(dst))
	if n > 0 {
		o := operands{sizes: [maxSizes]int{n}, scalars: [maxScalars]float32{q.Scale, integer(int(q.Zero))}}
		o.arrays[0], o.arrays[1] = span(dst, 0, n), span(x, 0, n)
		s.runBytes(dequantize, &o)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = (float32(x[i]) - float32(q.Zero)) * q.Scale
	}
}

// Gate multiplies each channel of some pixels by a factor, and quantizes them again, from one zero point to another.
// dst gives the length, which is whole pixels, and may be x.
func (s Set) Gate(dst, x []byte, factors []float32, from, to uint8) {
	channels := len(factors)
	s = s.widestDividing(channels)
	if s >= AVX2 && len(dst) > 0 {
		o := operands{sizes: [maxSizes]int{len(dst) / channels, channels}}
		o.arrays = [maxArrays]unsafe.Pointer{span(dst, 0, len(dst)), span(x, 0, len(dst)), span(factors, 0, channels)}
		o.scalars = [maxScalars]float32{integer(int(from)), twice(to)}
		s.runBytes(gate, &o)
		return
	}
	for at := 0; at < len(dst); at += channels {
		for c, factor := range factors {
			dst[at+c] = level((float32(x[at+c])-float32(from))*factor, to)
		}
	}
}

// SumBytes sets each channel of dst to the sum of x − zero over the pixels of x. Up to 65,536 of those, it is exact.
func (s Set) SumBytes(dst []float32, x []byte, zero uint8) {
	channels := len(dst)
	s = s.widestDividing(channels)
	if s >= AVX2 && len(x) > 0 {
		pixels := len(x) / channels
		o := operands{sizes: [maxSizes]int{pixels, channels}, scalars: [maxScalars]float32{integer(pixels * int(zero))}}
		o.arrays[0], o.arrays[1] = span(dst, 0, channels), span(x, 0, len(x))
		s.runBytes(sumBytes, &o)
		return
	}
	for c := range dst {
		var sum int32
		for i := c; i < len(x); i += channels {
			sum += int32(x[i]) - int32(zero)
		}
		dst[c] = float32(sum)
	}
}

// MaxPoolBytes sets pooled to the greatest byte of each channel in each window.
func (s Set) MaxPoolBytes(pooled, image []byte, p *Pool) {
	windows, taps := len(p.Corners), len(p.Taps)
	if s >= AVX2 && p.Channels%Lanes == 0 && windows*p.Channels > 0 {
		o := operands{sizes: [maxSizes]int{windows, p.Channels, taps}}
		o.arrays = [maxArrays]unsafe.Pointer{
			span(pooled, 0, windows*p.Channels), span(image, 0, int(p.Corners[windows-1]+p.Taps[taps-1])+p.Channels),
			span(p.Corners, 0, windows), span(p.Taps, 0, taps),
		}
		s.runBytes(maxPoolBytes, &o)
		return
	}
	for w, corner := range p.Corners {
		best := pooled[w*p.Channels:][:p.Channels]
		clear(best)
		for _, tap := range p.Taps {
			for c, v := range image[corner+tap:][:len(best)] {
				best[c] = max(best[c], v)
			}
		}
	}
}
