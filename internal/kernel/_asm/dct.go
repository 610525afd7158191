package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// dctWeights holds the weights of the kernel package's inverseLine, by the side of the result: for each sample in the
// first half of a line, one for each frequency.
var dctWeights = map[int][][8]int{
	8: {
		{8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
		{8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
		{8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
		{8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363},
	},
	4: {
		{16384, 20995, 15137, 7373, 0, -4926, -6270, -4176},
		{16384, 8697, -15137, -17799, 0, 11893, 6270, -1730},
	},
	2: {
		{32768, 29692, 0, -10426, 0, 6967, 0, -5906},
	},
}

// frequencyPairs are the coefficients that VPMADDWD multiplies together: the even ones, and then the odd.
var frequencyPairs = [4][2]int{{0, 4}, {2, 6}, {1, 3}, {5, 7}}

// inverseDCT emits Set.InverseDCT for one side, and at least as many blocks as a vector has segments.
// Each segment holds a row of another block.
func (s isa) inverseDCT(side int) {
	s.begin(fmt.Sprintf("inverseDCT%dx%[1]d", side), "func(dst *byte, stride int, blocks, quant *int16, n int)")
	dst, stride, blocks, quant := argument("dst"), argument("stride"), argument("blocks"), argument("quant")
	const blockBytes = 8 * segmentBytes
	weights, extraBits := dctWeights[side], map[int]int{8: 0, 4: 1, 2: 2}[side]

	overlappingLoop("blocks", s.segments(), argument("n"), func(i reg.Register) {
		first := byteAt(blocks, product(i, blockBytes))
		row := func(y int) reg.VecVirtual {
			coefficients := s.loadSegments(first.Offset(y*segmentBytes), blockBytes)
			return s.result(VPMULLW, s.loadSegments(Mem{Base: quant, Disp: y * segmentBytes}, 0), coefficients)
		}
		var left, right [4]reg.VecVirtual // four columns each, by pair of frequencies
		for p, pair := range frequencyPairs {
			halves := s.interleave(row(pair[0]), row(pair[1]))
			left[p], right[p] = halves[0], halves[1]
		}

		corner := GP64()
		LEAQ(Mem{Base: dst, Index: i, Scale: uint8(side)}, corner)
		for y := range weights {
			upperLeft, lowerLeft := s.mirrored(left, weights[y:y+1], 11+extraBits)
			upperRight, lowerRight := s.mirrored(right, weights[y:y+1], 11+extraBits)
			upper := s.inverseRow(s.result(VPACKSSDW, upperRight, upperLeft), weights, 18+extraBits)
			lower := s.inverseRow(s.result(VPACKSSDW, lowerRight, lowerLeft), weights, 18+extraBits)
			s.storeRows(upper, lower, side, byteAt(corner, product(stride, y)), byteAt(corner, product(stride, side-1-y)))
		}
	})
	end()
}

// mirrored returns a sample from the first half of a line in each lane, and that at the mirrored place.
// The lanes take their turns at the given rows of weights.
func (s isa) mirrored(pairs [4]reg.VecVirtual, weights [][8]int, bits int) (first, last reg.VecVirtual) {
	term := func(p, sign int) reg.VecVirtual {
		var words []int16
		for _, w := range weights {
			words = append(words, int16(sign*w[frequencyPairs[p][0]]), int16(sign*w[frequencyPairs[p][1]]))
		}
		return s.result(VPMADDWD, repeated(words...), pairs[p])
	}
	even := s.result(VPADDD, repeated(int32(1)<<(bits-1)), term(1, +1))
	VPSUBD(term(0, -1), even, even) // since a word holds −32768, but not 32768
	odd := s.result(VPADDD, term(2, +1), term(3, +1))
	first = s.result(VPSRAD, U8(bits), s.result(VPADDD, odd, even))
	last = s.result(VPSRAD, U8(bits), s.result(VPSUBD, odd, even))
	return first, last
}

// inverseRow transforms the eight words of each segment. The first half of the samples begins at word 0, and the
// second, backwards, at word 4. Every lane gets a copy of the row and other weights, so nothing need be transposed.
func (s isa) inverseRow(row reg.VecVirtual, weights [][8]int, bits int) reg.VecVirtual {
	var pairs [4]reg.VecVirtual
	for p, pair := range frequencyPairs {
		pairs[p] = s.result(VPSHUFB, shuffle(func(i int) int { return 2*pair[i/2%2] + i%2 }), row)
	}
	first, last := s.mirrored(pairs, weights, bits)
	return s.result(VPACKSSDW, last, first)
}

// storeRows stores two results of inverseRow as pixels.
func (s isa) storeRows(upper, lower reg.VecVirtual, side int, lines ...Mem) {
	pixels := s.result(VPACKSSWB, lower, upper)
	VPADDB(repeated[byte](128), pixels, pixels)

	// Gather the upper rows in the first half of the vector, two blocks to a segment.
	var order []int32
	for row := range int32(2) {
		for block := range int32(s.segments()) {
			order = append(order, 4*block+2*row, 4*block+2*row+1)
		}
	}
	VPERMD(pixels, s.load(repeated(order...)), pixels)
	VPSHUFB(shuffle(func(i int) int {
		block, x := i/side%2, i%side
		if x < side/2 {
			return 8*block + x
		}
		return 8*block + 4 + (side - 1 - x)
	}), pixels, pixels)

	perLine := s.segments() / 2
	for i := range s.segments() {
		s.storeSegment(pixels, i, 2*side, lines[i/perLine].Offset(i%perLine*2*side))
	}
}
