package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// blend emits a routine that takes 32 bytes at a time. Its n is at least that, and it has at least one tap.
// Lines of pixels are short, so AVX-512 shares it.
func blend() {
	avx2.begin("blend", "func(dst, src *byte, n, step int, weights []int32)")
	dst, src, step := argument("dst"), argument("src"), argument("step")
	weights, taps := Load(Param("weights").Base(), GP64()), Load(Param("weights").Len(), GP64())
	half, order := avx2.constant(1<<21), table("packedOrder", 0, 4, 1, 5, 2, 6, 3, 7)
	cover("block", 32, argument("n"), func(i reg.Register) {
		var sums [4]reg.VecVirtual
		for v := range sums {
			sums[v] = YMM()
			VMOVDQA(half, sums[v])
		}
		line := GP64()
		LEAQ(byteAt(src, i), line)
		loop("tap", 1, taps, func(k reg.Register) {
			weight := avx2.broadcast(at(weights, k))
			for v, sum := range sums {
				x := YMM()
				VPMOVZXBD(Mem{Base: line, Disp: 8 * v}, x)
				VPMULLD(weight, x, x)
				VPADDD(x, sum, sum)
			}
			ADDQ(step, line)
		})
		for _, sum := range sums {
			VPSRAD(U8(22), sum, sum)
		}
		VPACKSSDW(sums[1], sums[0], sums[0])
		VPACKSSDW(sums[3], sums[2], sums[2])
		VPACKUSWB(sums[2], sums[0], sums[0])
		VPERMD(sums[0], order, sums[0])
		VMOVDQU(sums[0], byteAt(dst, i))
	})
	end()
}

// transposeBytes emits a routine that turns 16 rows of n ≥ 16 columns into n rows of 16.
func transposeBytes() {
	avx2.begin("transposeBytes", "func(dst, src *byte, n, dstStep, srcStep int)")
	dst, src := argument("dst"), argument("src")
	dstStep, srcStep := argument("dstStep"), argument("srcStep")
	cover("block", 16, argument("n"), func(i reg.Register) {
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

// cover runs body for i = 0, size, …, and last for n − size, where the block may overlap the one before.
func cover(label string, size int, n reg.Register, body func(i reg.Register)) {
	last := GP64()
	LEAQ(Mem{Base: n, Disp: -size}, last)
	loop(label, size, n, func(i reg.Register) {
		CMPQ(i, last)
		CMOVQGT(last, i)
		body(i)
	})
}

// table returns a vector of eight given lanes.
func table(name string, lanes ...uint32) reg.VecVirtual {
	data := GLOBL(name, RODATA|NOPTR)
	for i, x := range lanes {
		DATA(4*i, U32(x))
	}
	return avx2.load(data)
}
