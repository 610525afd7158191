package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// In each of these routines, n is at least the number of bytes in a vector.

// blend emits Set.Blend, for at least one window.
func (s isa) blend() {
	s.begin("blend", "func(dst, src *byte, n int, windows *struct{}, count int, weights *int32)")
	dst, src, n := argument("dst"), argument("src"), argument("n")
	window, allWeights := argument("windows"), argument("weights")
	const start, size, offset, windowBytes = 0, 8, 16, 24 // the layout of a Window
	half := s.constant(1 << 21)                           // in fixed point, to round to nearest
	var quarters [4]reg.VecVirtual                        // each widens four bytes of a segment to a lane each
	for q := range quarters {
		quarters[q] = s.load(shuffle(func(i int) int { return []int{4*q + i/4, none, none, none}[i%4] }))
	}

	loop("window", 1, argument("count"), func(reg.Register) {
		first, taps := loadWord(Mem{Base: window, Disp: start}), loadWord(Mem{Base: window, Disp: size})
		IMULQ(n, first)
		ADDQ(src, first)
		weights := loadWord(Mem{Base: window, Disp: offset})
		LEAQ(at(allWeights, weights), weights)

		overlappingLoop("block", s.bytes(), n, func(i reg.Register) {
			sums, line := s.copies(vectors{half}, len(quarters)), GP64()
			LEAQ(byteAt(first, i), line)
			loop("tap", 1, taps, func(k reg.Register) {
				weight, pixels := s.broadcast(at(weights, k)), s.load(Mem{Base: line})
				for q, sum := range sums {
					VPADDD(s.result(VPMULLD, weight, s.result(VPSHUFB, quarters[q], pixels)), sum, sum)
				}
				ADDQ(n, line)
			})
			for _, sum := range sums {
				VPSRAD(U8(22), sum, sum)
			}
			low, high := s.result(VPACKSSDW, sums[1], sums[0]), s.result(VPACKSSDW, sums[3], sums[2])
			VMOVUPS(s.result(VPACKUSWB, high, low), byteAt(dst, i))
		})
		ADDQ(n, dst)
		ADDQ(U8(windowBytes), window)
	})
	end()
}

// upsample emits Set.Upsample for n inner samples: it reads one more on each side. Here half a vector's bytes will do.
func (s isa) upsample() {
	s.begin("upsample", "func(dst, near, far *byte, n int, even, odd uint16)")
	dst, near, far := argument("dst"), argument("near"), argument("far")
	even, odd, three := s.broadcastWord("even"), s.broadcastWord("odd"), s.load(repeated[int16](3))
	overlappingLoop("block", s.bytes()/2, argument("n"), func(i reg.Register) {
		column := func(offset int) reg.VecVirtual {
			a, b := s.result(VPMOVZXBW, byteAt(near, i).Offset(offset)), s.result(VPMOVZXBW, byteAt(far, i).Offset(offset))
			return s.result(VPADDW, b, s.result(VPMULLW, three, a))
		}
		centre := s.result(VPMULLW, three, column(0))
		mix := func(side, bias reg.VecVirtual) reg.VecVirtual {
			VPADDW(centre, side, side)
			VPADDW(bias, side, side)
			return s.result(VPSRLW, U8(4), side)
		}
		left, right := mix(column(-1), even), mix(column(1), odd)
		VPSLLW(U8(8), right, right)
		VMOVUPS(s.result(VORPS, right, left), Mem{Base: dst, Index: i, Scale: 2})
	})
	end()
}

// upsampleHeight emits Set.UpsampleHeight.
func (s isa) upsampleHeight() {
	s.begin("upsampleHeight", "func(dst, near, far *byte, n int, bias uint16)")
	dst, near, far := argument("dst"), argument("near"), argument("far")
	bias, three, zero := s.broadcastWord("bias"), s.load(repeated[int16](3)), s.zero(s.vec())
	overlappingLoop("block", s.bytes(), argument("n"), func(i reg.Register) {
		mixes, others := s.widen(s.load(byteAt(near, i)), zero), s.widen(s.load(byteAt(far, i)), zero)
		for half, mix := range mixes {
			VPMULLW(three, mix, mix)
			VPADDW(others[half], mix, mix)
			VPADDW(bias, mix, mix)
			VPSRLW(U8(2), mix, mix)
		}
		VMOVUPS(s.result(VPACKUSWB, mixes[1], mixes[0]), byteAt(dst, i))
	})
	end()
}

// rgb emits Set.RGB.
func (s isa) rgb() {
	s.begin("rgb", "func(dst, y, cb, cr *byte, n int)")
	dst, y, cb, cr := argument("dst"), argument("y"), argument("cb"), argument("cr")
	zero := s.zero(s.vec())
	overlappingLoop("block", s.bytes(), argument("n"), func(i reg.Register) {
		words := func(plane reg.Register) [2]reg.VecVirtual { return s.widen(s.load(byteAt(plane, i)), zero) }
		luma, blue, red := words(y), words(cb), words(cr)
		low, high := s.colours(luma[0], blue[0], red[0]), s.colours(luma[1], blue[1], red[1])
		var channels [3]reg.VecVirtual
		for c := range channels {
			channels[c] = s.result(VPACKUSWB, high[c], low[c])
		}

		// The pixels of a segment fill three in memory.
		pixels := byteAt(dst, product(i, 3))
		for third := range 3 {
			var parts vectors
			for c, channel := range channels {
				parts = append(parts, s.result(VPSHUFB, shuffle(func(i int) int {
					place := third*segmentBytes + i
					if place%3 != c {
						return none
					}
					return place / 3
				}), channel))
			}
			merged := s.result(VORPS, parts[2], s.result(VORPS, parts[1], parts[0]))
			for segment := range s.segments() {
				s.storeSegment(merged, segment, segmentBytes, pixels.Offset((3*segment+third)*segmentBytes))
			}
		}
	})
	end()
}

// colours converts words of YCbCr to red, green and blue, not yet clamped.
//
// Its coefficients are those of Set.RGB with 15 fractional bits, less any whole part. Only that of red is not exact,
// and it rounds to the same result for all 256 inputs.
func (s isa) colours(luma, blue, red reg.VecVirtual) [3]reg.VecVirtual {
	VPSUBW(repeated[int16](128), blue, blue)
	VPSUBW(repeated[int16](128), red, red)
	greens := s.interleave(blue, red)
	for _, g := range greens {
		VPMADDWD(repeated[int16](-22554/2, -46802/2), g, g)
		VPADDD(repeated[int32](1<<14), g, g)
		VPSRAD(U8(15), g, g)
	}
	green := s.result(VPACKSSDW, greens[1], greens[0])
	VPADDW(s.result(VPMULHRSW, repeated[int16]((91881-1<<16)/2), red), red, red)
	VPADDW(s.result(VPMULHRSW, repeated[int16]((116130-1<<16)/2), blue), blue, blue)
	return [3]reg.VecVirtual{s.result(VPADDW, luma, red), s.result(VPADDW, luma, green), s.result(VPADDW, luma, blue)}
}
