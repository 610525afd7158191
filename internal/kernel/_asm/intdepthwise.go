package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pixelPairBytes is the size of the kernel package's pixelPair: two offsets and a mask.
const pixelPairBytes = 12

// pairPixels emits IntDepthwise.pairLine. Arrays: the line in the ring, that of the image, the pairs.
// Sizes: pairs, channels, and the bytes from one of the ring's planes to the next. Scalar: the zero point, twice.
func (r routine) pairPixels() {
	arrays, zero, step := r.arrays(0, 3), r.scalar(0), loadWord(r.size(2))
	ring, line, pair := arrays[0], arrays[1], arrays[2]

	// Every segment holds all of a vector's channels, so a shuffle can take byte i to either half of lane i.
	var low, high [64]byte
	for i := range low {
		low[i], high[i] = 0x80, 0x80
	}
	for lane := range avx512.lanes {
		low[4*lane], high[4*lane+2] = byte(lane), byte(lane)
	}
	halves := []Op{r.load(repeated(low[:]...)), r.load(repeated(high[:]...))}
	spread := func(m Mem, half int) Op {
		if r.opmasks {
			return r.result(VPSHUFB, halves[half], r.loadSegments(m, 0))
		}
		return r.result(VPSHUFB, halves[half], r.result(VPBROADCASTQ, m))
	}

	countDown(r.label("pair"), loadWord(r.size(0)), 1, func() {
		pixels := []reg.Register{GP64(), GP64()}
		for i, p := range pixels {
			MOVLQSX(Mem{Base: pair, Disp: 4 * i}, p)
			ADDQ(line, p)
		}
		mask, dst := r.broadcast(Mem{Base: pair, Disp: 8}), copyWord(ring)
		r.inStretches(r.size(1), func(s stretch) {
			for i := range s.n {
				first := spread(byteAt(pixels[0], s.index).Offset(i*r.lanes), 0)
				second := spread(byteAt(pixels[1], s.index).Offset(i*r.lanes), 1)
				centred := r.result(VPSUBW, zero, r.result(VORPS, first, second))
				VMOVUPS(r.result(VANDPS, mask, centred), Mem{Base: dst})
				ADDQ(step, dst)
			}
		})
		ADDQ(U8(pixelPairBytes), pair)
		ADDQ(U8(r.bytes()), ring)
	})
}

// sumPairs emits IntDepthwise.sumLine. Arrays: sums, ring, weights, taps. Sizes: outputs, channels, taps, and the
// bytes from one vector of channels to the next in the ring and in the weights.
func (r routine) sumPairs() {
	arrays, channels := r.arrays(0, 4), loadWord(r.size(1))
	sums, plane, weights, taps := arrays[0], arrays[1], arrays[2], arrays[3]
	loop(r.label("vector"), r.lanes, channels, func(c reg.Register) {
		dst, src, left := address(at(sums, c)), copyWord(plane), loadWord(r.size(0))
		for n := dwTile; n >= 1; n-- {
			countDown(r.label(fmt.Sprint("tile", n, "_")), left, n, func() {
				for _, sum := range r.sumTile(n, src, weights, taps) {
					VMOVUPS(sum, Mem{Base: dst})
					LEAQ(at(dst, channels), dst)
				}
				ADDQ(U32(n*r.bytes()), src)
			})
			TESTQ(left, left)
			JZ(LabelRef(r.label("summed")))
		}
		Label(r.label("summed"))
		ADDQ(r.size(3), plane)
		ADDQ(r.size(4), weights)
	})
}

// sumTile returns the sums of n neighbouring outputs, for one vector of channels.
func (r routine) sumTile(n int, src, weights, taps reg.Register) (sums vectors) {
	weight, tap, left := copyWord(weights), copyWord(taps), loadWord(r.size(2))
	products := func(visit func(i int, product Op)) {
		pairs := GP64()
		MOVLQSX(Mem{Base: tap}, pairs)
		LEAQ(at(src, pairs), pairs)
		w := r.load(Mem{Base: weight})
		for i := range n {
			visit(i, r.result(VPMADDWD, Mem{Base: pairs, Disp: i * r.bytes()}, w))
		}
		ADDQ(U8(4), tap)
		ADDQ(U8(r.bytes()), weight)
		DECQ(left)
	}
	next, done := r.label(fmt.Sprint("tap", n, "_")), r.label(fmt.Sprint("taps", n, "_"))
	products(func(_ int, product Op) { sums = append(sums, product) })
	JZ(LabelRef(done))
	Label(next)
	products(func(i int, product Op) { VPADDD(product, sums[i], sums[i]) })
	JNZ(LabelRef(next))
	Label(done)
	return sums
}
