package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// byteRoutines emits the entry point of the routines on quantized bytes, in the order of the kernel package's.
// A zero point among their scalars is an integer: in 32 bits for an operand, and twice in 16 for a result.
func (s isa) byteRoutines() {
	s.entryPoint("byteRoutines", []func(routine){
		routine.quantize,
		routine.quantizeRGB,
		routine.dequantize,
		routine.gate,
		routine.sumBytes,
		routine.maxPoolBytes,
		routine.pairPixels,
		routine.sumPairs,
	})
}

// inStretches runs body for the vectors of a line of some length: interleaved at a time, and then singly.
func (r routine) inStretches(length Mem, body func(stretch)) {
	index, left := GP64(), loadWord(length)
	XORQ(index, index)
	for _, n := range []int{interleaved, 1} {
		countDown(r.label(fmt.Sprint("stretch", n, "_")), left, n*r.lanes, func() {
			body(stretch{isa: r.isa, index: index, n: n})
			ADDQ(U8(n*r.lanes), index)
		})
	}
}

// widened returns the stretch's part of a line of bytes, as int32s.
func (s stretch) widened(line reg.Register) (v vectors) {
	for i := range s.n {
		v = append(v, s.result(VPMOVZXBD, byteAt(line, s.index).Offset(i*s.lanes)))
	}
	return v
}

// centred returns some int32s less a zero point, as floats.
func (s isa) centred(v vectors, zero Op) vectors {
	for _, x := range v {
		VPSUBD(zero, x, x)
		VCVTDQ2PS(x, x)
	}
	return v
}

// packed rounds four vectors, adds a zero point, and saturates them to bytes. Each segment has four bytes of each.
// What is too low for an int32, or NaN, converts to the least one, so only the top needs a bound.
func (s isa) packed(x vectors, ceiling, zero Op) reg.VecVirtual {
	x = s.atMost(x, vectors{ceiling})
	for _, v := range x {
		VCVTPS2DQ(v, v)
	}
	words := func(a, b Op) Op { return s.result(VPADDSW, zero, s.result(VPACKSSDW, b, a)) }
	low := words(x.at(0), x.at(1))
	if len(x) == 1 {
		return s.result(VPACKUSWB, low, low)
	}
	return s.result(VPACKUSWB, words(x.at(2), x.at(3)), low)
}

// unpacking returns the permutation that puts the bytes of packed in the order of its vectors.
func (s isa) unpacking() Mem {
	order := make([]int32, s.lanes)
	for i := range order {
		order[i] = int32(i%s.segments()*4 + i/s.segments())
	}
	return repeated(order...)
}

// byteWriter returns a function that quantizes a stretch, which is already scaled, into a line of bytes.
func (s isa) byteWriter(zero Op) func(part stretch, x vectors, line reg.Register) {
	ceiling, inOrder := s.loadAll(number(256))[0], s.load(s.unpacking())
	return func(part stretch, x vectors, line reg.Register) {
		v := s.result(VPERMD, s.packed(x, ceiling, zero), inOrder)
		if part.n == 1 {
			s.storeSegment(v, 0, s.lanes, byteAt(line, part.index))
		} else {
			VMOVUPS(v, byteAt(line, part.index))
		}
	}
}

// quantize emits Set.Quantize. Arrays: dst, x. Size: their length. Scalars: the scale and the zero point.
func (r routine) quantize() {
	arrays, scale, write := r.arrays(0, 2), vectors{r.scalar(0)}, r.byteWriter(r.scalar(1))
	r.inStretches(r.size(0), func(s stretch) { write(s, r.over(s.of(arrays[1]), scale), arrays[0]) })
}

// quantizeRGB emits Set.QuantizeRGB. Arrays: dst and three planes. Size: pixels. Scalars: as those of quantize.
func (r routine) quantizeRGB() {
	dst, planes := loadWord(r.arrayAt(0)), r.arrays(1, 3)
	scale, zero, ceiling := vectors{r.scalar(0)}, r.scalar(1), r.loadAll(number(256))[0]
	byPixel := r.load(shuffle(func(i int) int { return i%3*4 + i/3 }))
	loop(r.label("next"), r.lanes, r.size(0), func(i reg.Register) {
		x := r.over(vectors{at(planes[0], i), at(planes[1], i), at(planes[2], i)}, scale)
		pixels := r.result(VPSHUFB, byPixel, r.packed(x, ceiling, zero))
		rest := r.result(VPUNPCKHQDQ, pixels, pixels)
		for segment := range r.segments() { // of four pixels
			r.storeSegment(pixels, segment, 8, Mem{Base: dst, Disp: 12 * segment})
			r.storeSegment(rest, segment, 4, Mem{Base: dst, Disp: 12*segment + 8})
		}
		ADDQ(U8(3*r.lanes), dst)
	})
}

// dequantize emits Set.Dequantize. Arrays: dst, x. Size: their length. Scalars: the scale and the zero point.
func (r routine) dequantize() {
	arrays, scale, zero := r.arrays(0, 2), vectors{r.scalar(0)}, r.scalar(1)
	r.inStretches(r.size(0), func(s stretch) {
		s.store(r.times(r.centred(s.widened(arrays[1]), zero), scale), arrays[0])
	})
}

// gate emits Set.Gate. Arrays: dst, x, factors. Sizes: pixels, channels. Scalars: the zero points of x and dst.
func (r routine) gate() {
	arrays, zero, write := r.arrays(0, 3), r.scalar(0), r.byteWriter(r.scalar(1))
	loop(r.label("pixel"), 1, r.size(0), func(reg.Register) {
		r.inStretches(r.size(1), func(s stretch) {
			write(s, r.times(r.centred(s.widened(arrays[1]), zero), s.of(arrays[2])), arrays[0])
		})
		ADDQ(r.size(1), arrays[0])
		ADDQ(r.size(1), arrays[1])
	})
}

// sumBytes emits Set.SumBytes. Arrays: dst, x. Sizes: pixels, channels. Scalar: the zero point times the pixels.
func (r routine) sumBytes() {
	arrays, step, zeros := r.arrays(0, 2), loadWord(r.size(1)), r.scalar(0)
	r.inStretches(r.size(1), func(s stretch) {
		sums, pixel := r.copies(number(0), s.n), copyWord(arrays[1])
		countDown(r.label(fmt.Sprint("pixel", s.n, "_")), loadWord(r.size(0)), 1, func() {
			r.update(VPADDD, s.widened(pixel), sums, sums)
			ADDQ(step, pixel)
		})
		s.store(r.centred(sums, zeros), arrays[0])
	})
}

// maxPoolBytes emits Set.MaxPoolBytes. Arrays: pooled, image, corners, taps. Sizes: windows, channels, taps.
// It takes whole vectors of bytes, and then eight at a time.
func (r routine) maxPoolBytes() {
	arrays := r.arrays(0, 4)
	pooled, image, corners, taps := arrays[0], arrays[1], arrays[2], arrays[3]
	loop(r.label("window"), 1, r.size(0), func(w reg.Register) {
		corner, left := GP64(), loadWord(r.size(1))
		MOVLQSX(at(corners, w), corner)
		ADDQ(image, corner)
		for _, size := range []int{r.bytes(), 8} {
			countDown(r.label(fmt.Sprint("channels", size, "_")), left, size, func() {
				best := r.zero(r.vec())
				loop(r.label(fmt.Sprint("tap", size, "_")), 1, r.size(2), func(t reg.Register) {
					offset := GP64()
					MOVLQSX(at(taps, t), offset)
					if size == 8 {
						VPMAXUB(r.result(VPBROADCASTQ, byteAt(corner, offset)), best, best)
					} else {
						VPMAXUB(byteAt(corner, offset), best, best)
					}
				})
				if size == 8 {
					r.storeSegment(best, 0, size, Mem{Base: pooled})
				} else {
					VMOVUPS(best, Mem{Base: pooled})
				}
				ADDQ(U8(size), pooled)
				ADDQ(U8(size), corner)
			})
		}
	})
}
