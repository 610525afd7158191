package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Lines of pixels are short, so AVX-512 shares these routines.

// blend emits Set.Blend for n ≥ 32 bytes and at least one weight.
func blend() {
	avx2.begin("blend", "func(dst, src *byte, n, step int, weights []int32)")
	dst, src, step := argument("dst"), argument("src"), argument("step")
	weights, taps := Load(Param("weights").Base(), GP64()), Load(Param("weights").Len(), GP64())
	half := avx2.constant(1 << 21)                        // in fixed point, to round to nearest
	order := table("packedOrder", 0, 4, 1, 5, 2, 6, 3, 7) // undoes the interleaving of halves that packing leaves
	overlappingLoop("block", 32, argument("n"), func(i reg.Register) {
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

// upsample emits Set.Upsample for n ≥ 16 inner samples: it reads one more on each side.
func upsample() {
	avx2.begin("upsample", "func(dst, near, far *byte, n int, even, odd uint16)")
	dst, near, far := argument("dst"), argument("near"), argument("far")
	even, odd, three := YMM(), YMM(), avx2.constant(3<<16|3)
	VPBROADCASTW(argumentAddress("even"), even)
	VPBROADCASTW(argumentAddress("odd"), odd)
	overlappingLoop("block", 16, argument("n"), func(i reg.Register) {
		column := func(offset int) reg.VecVirtual {
			a, b := YMM(), YMM()
			VPMOVZXBW(byteAt(near, i).Offset(offset), a)
			VPMOVZXBW(byteAt(far, i).Offset(offset), b)
			VPMULLW(three, a, a)
			VPADDW(b, a, a)
			return a
		}
		centre := column(0)
		VPMULLW(three, centre, centre)
		mix := func(side, bias reg.VecVirtual) reg.VecVirtual {
			VPADDW(centre, side, side)
			VPADDW(bias, side, side)
			VPSRLW(U8(4), side, side)
			return side
		}
		left, right := mix(column(-1), even), mix(column(1), odd)
		VPSLLW(U8(8), right, right)
		VPOR(right, left, left)
		VMOVDQU(left, Mem{Base: dst, Index: i, Scale: 2})
	})
	end()
}

// rgb emits Set.RGB for n ≥ 8 pixels.
func rgb() {
	avx2.begin("rgb", "func(dst, y, cb, cr *byte, n int)")
	dst, y, cb, cr := argument("dst"), argument("y"), argument("cb"), argument("cr")
	signed := func(x int32) reg.VecVirtual { return avx2.constant(uint32(x)) }
	middle, half := signed(128), signed(1<<15)
	crToR, cbToG, crToG, cbToB := signed(91881), signed(-22554), signed(-46802), signed(116130)
	// Each half of a vector ends up with the reds, greens and blues of four pixels.
	// byPixel interleaves them into 12 bytes, and closed removes the gap between the halves.
	byPixel := table("byPixel", 0x01080400, 0x06020905, 0x0b07030a, 0, 0x01080400, 0x06020905, 0x0b07030a, 0)
	closed := table("closed", 0, 1, 2, 4, 5, 6, 0, 0)
	overlappingLoop("block", 8, argument("n"), func(i reg.Register) {
		luma, blue, red := YMM(), YMM(), YMM()
		VPMOVZXBD(byteAt(y, i), luma)
		VPMOVZXBD(byteAt(cb, i), blue)
		VPMOVZXBD(byteAt(cr, i), red)
		VPSUBD(middle, blue, blue)
		VPSUBD(middle, red, red)
		times := func(a, b reg.VecVirtual) reg.VecVirtual {
			product := YMM()
			VPMULLD(a, b, product)
			return product
		}
		r, g, b := times(red, crToR), times(blue, cbToG), times(blue, cbToB)
		VPADDD(times(red, crToG), g, g)
		for _, v := range []reg.VecVirtual{r, g, b} {
			VPADDD(half, v, v)
			VPSRAD(U8(16), v, v)
			VPADDD(luma, v, v)
		}
		VPACKSSDW(g, r, r)
		VPACKSSDW(b, b, b)
		VPACKUSWB(b, r, r)
		VPSHUFB(byPixel, r, r)
		VPERMD(r, closed, r)
		to, rest := GP64(), XMM()
		LEAQ(Mem{Base: i, Index: i, Scale: 2}, to)
		VEXTRACTI128(U8(1), r, rest)
		VMOVDQU(r.AsX(), byteAt(dst, to))
		VMOVQ(rest, byteAt(dst, to).Offset(16))
	})
	end()
}

// overlappingLoop runs body for i = 0, size, …, and last for n − size, so the last block may overlap the one before.
func overlappingLoop(label string, size int, n reg.Register, body func(i reg.Register)) {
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
