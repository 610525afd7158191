package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// transpose emits a routine that turns 8 rows of n columns into n rows of 8. Steps are in bytes.
// Memory bounds it, so AVX-512 shares it.
func transpose() {
	avx2.begin("transpose", "func(dst, src *float32, n, dstStep, srcStep int)")
	dst, src := argument("dst"), argument("src")
	dstStep, srcStep := argument("dstStep"), argument("srcStep")
	loop("block", 8, argument("n"), func(i reg.Register) {
		var v [8]reg.VecVirtual
		row := GP64()
		LEAQ(at(src, i), row)
		for r := range v {
			v[r] = avx2.load(Mem{Base: row})
			ADDQ(srcStep, row)
		}
		// exchange shuffles together each pair of rows that lie a distance apart.
		exchange := func(distance int, shuffle func(a, b, low, high Op)) {
			for r := range v {
				if r&distance == 0 {
					low, high := YMM(), YMM()
					shuffle(v[r], v[r+distance], low, high)
					v[r], v[r+distance] = low, high
				}
			}
		}
		exchange(1, func(a, b, low, high Op) { // single elements
			VUNPCKLPS(b, a, low)
			VUNPCKHPS(b, a, high)
		})
		exchange(2, func(a, b, low, high Op) { // pairs
			VUNPCKLPD(b, a, low)
			VUNPCKHPD(b, a, high)
		})
		exchange(4, func(a, b, low, high Op) { // halves
			VPERM2F128(U8(0x20), b, a, low)
			VPERM2F128(U8(0x31), b, a, high)
		})
		for _, r := range []int{0, 2, 1, 3, 4, 6, 5, 7} { // the order in which the exchanges leave the columns
			VMOVUPS(v[r], Mem{Base: dst})
			ADDQ(dstStep, dst)
		}
	})
	end()
}

// transposeBytes emits a routine that turns 16 rows of n ≥ 16 columns into n rows of 16.
// Its stores bound it, so AVX-512 shares it.
func transposeBytes() {
	avx2.begin("transposeBytes", "func(dst, src *byte, n, dstStep, srcStep int)")
	dst, src := argument("dst"), argument("src")
	dstStep, srcStep := argument("dstStep"), argument("srcStep")
	overlappingLoop("block", 16, argument("n"), func(i reg.Register) {
		var v [8]reg.VecVirtual // rows r and r+8
		row := GP64()
		LEAQ(byteAt(src, i), row)
		for r := range v {
			v[r] = YMM()
			VBROADCASTI128(Mem{Base: row}, v[r])
			VINSERTI128(U8(1), Mem{Base: row, Index: srcStep, Scale: 8}, v[r], v[r])
			ADDQ(srcStep, row)
		}
		for range 3 { // after three perfect shuffles, each half of a vector holds 8 rows of two columns
			var next [8]reg.VecVirtual
			for r := range 4 {
				next[2*r], next[2*r+1] = YMM(), YMM()
				VPUNPCKLBW(v[r+4], v[r], next[2*r])
				VPUNPCKHBW(v[r+4], v[r], next[2*r+1])
			}
			v = next
		}
		MOVQ(i, row)
		IMULQ(dstStep, row)
		ADDQ(dst, row)
		for _, pair := range v {
			VPERMQ(U8(0xd8), pair, pair)
			VMOVDQU(pair.AsX(), Mem{Base: row})
			VEXTRACTI128(U8(1), pair, byteAt(row, dstStep))
			LEAQ(Mem{Base: row, Index: dstStep, Scale: 2}, row)
		}
	})
	end()
}
