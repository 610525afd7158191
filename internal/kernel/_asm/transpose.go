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
