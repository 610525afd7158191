package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A binary is an instruction that sets its last operand from the other two.
type binary func(...Op)

// An operation emits any setup that belongs before the loop. It returns a function that emits the loop's work on two
// vectors, and leaves the result in a.
type operation func() func(a, b reg.VecVirtual)

// plain is the operation of a single instruction.
func plain(instruction binary) operation {
	return func() func(a, b reg.VecVirtual) { return func(a, b reg.VecVirtual) { instruction(b, a, a) } }
}

// minimum is Go's min, from VMINPS or VMINPD. Those return their second operand if either is NaN or both are zeros.
// So it takes both orders and ORs them, which keeps a NaN or a minus sign.
func (s isa) minimum(instruction binary) operation {
	return func() func(a, b reg.VecVirtual) {
		return func(a, b reg.VecVirtual) {
			other := s.vec()
			instruction(a, b, other)
			instruction(b, a, a)
			VORPS(other, a, a)
		}
	}
}

// maximum is Go's max, as −min(−a, −b). If wide is set, the elements are float64.
func (s isa) maximum(instruction binary, wide bool) operation {
	return func() func(a, b reg.VecVirtual) {
		sign, minimum := s.constant(1<<31), s.minimum(instruction)()
		if wide {
			VPSLLQ(U8(32), sign, sign)
		}
		return func(a, b reg.VecVirtual) {
			VXORPS(sign, a, a)
			VXORPS(sign, b, b)
			minimum(a, b)
			VXORPS(sign, a, a)
		}
	}
}

// A format moves elements between memory and the lanes of a vector. Like an operation, store has two stages.
type format struct {
	step  int // in bytes
	load  func(Mem) reg.VecVirtual
	store func() func(reg.VecVirtual, Mem)
}

// fullWidth is the format of elements that need no conversion.
func (s isa) fullWidth() format {
	return format{
		step: s.bytes(),
		load: s.load,
		store: func() func(reg.VecVirtual, Mem) {
			return func(v reg.VecVirtual, m Mem) { VMOVUPS(v, m) }
		},
	}
}

func (s isa) float16() format {
	const nearestEven = U8(0)
	return format{
		step: s.bytes() / 2,
		load: func(m Mem) reg.VecVirtual {
			v := s.vec()
			VCVTPH2PS(m, v)
			return v
		},
		store: func() func(reg.VecVirtual, Mem) {
			return func(v reg.VecVirtual, m Mem) { VCVTPS2PH(nearestEven, v, m) }
		},
	}
}

func (s isa) bfloat16() format {
	return format{
		step: s.bytes() / 2,
		load: func(m Mem) reg.VecVirtual {
			v := s.vec()
			VPMOVZXWD(m, v)
			VPSLLD(U8(16), v, v)
			return v
		},
		store: func() func(reg.VecVirtual, Mem) {
			one, almostHalf := s.constant(1), s.constant(0x7fff)
			return func(v reg.VecVirtual, m Mem) {
				// Round to nearest, with ties to even. The low half of a NaN is zero here, so it stays a NaN.
				odd := s.vec()
				VPSRLD(U8(16), v, odd)
				VANDPS(one, odd, odd)
				VPADDD(almostHalf, v, v)
				VPADDD(odd, v, v)
				VPSRLD(U8(16), v, v)
				if s.opmasks {
					VPMOVDW(v, m)
					return
				}
				high := XMM()
				VEXTRACTI128(U8(1), v, high)
				VPACKUSDW(high, v.AsX(), high)
				VMOVUPS(high, m)
			}
		},
	}
}

// reductions emits package reduce's kernels, for each type and operation.
func (s isa) reductions() {
	for _, t := range []struct {
		name                   string
		format                 format
		add, mul, div, minimum binary
	}{
		{"F32", s.fullWidth(), VADDPS, VMULPS, VDIVPS, VMINPS},
		{"F64", s.fullWidth(), VADDPD, VMULPD, VDIVPD, VMINPD},
		{"F16", s.float16(), VADDPS, VMULPS, VDIVPS, VMINPS},
		{"BF16", s.bfloat16(), VADDPS, VMULPS, VDIVPS, VMINPS},
	} {
		s.reduction("sum"+t.name, t.format, plain(t.add))
		s.reduction("product"+t.name, t.format, plain(t.mul))
		s.reduction("min"+t.name, t.format, s.minimum(t.minimum))
		s.reduction("max"+t.name, t.format, s.maximum(t.minimum, t.name == "F64"))
		s.divide("divide"+t.name, t.format, t.div)
	}
	for _, k := range []struct {
		name        string
		instruction binary
	}{
		{"and", VANDPS}, {"or", VORPS}, {"xor", VXORPS},
		{"sum8", VPADDB}, {"sum16", VPADDW}, {"sum32", VPADDD}, {"sum64", VPADDQ},
		{"product16", VPMULLW}, {"product32", VPMULLD},
		{"minI8", VPMINSB}, {"minI16", VPMINSW}, {"minI32", VPMINSD},
		{"minU8", VPMINUB}, {"minU16", VPMINUW}, {"minU32", VPMINUD},
		{"maxI8", VPMAXSB}, {"maxI16", VPMAXSW}, {"maxI32", VPMAXSD},
		{"maxU8", VPMAXUB}, {"maxU16", VPMAXUW}, {"maxU32", VPMAXUD},
	} {
		s.reduction(k.name, s.fullWidth(), plain(k.instruction))
	}
}

// reduction emits a function that sets dst to op(a, b), over n bytes, which is a positive multiple of a vector's.
func (s isa) reduction(name string, f format, op operation) {
	s.begin(name, "func(dst, a, b *byte, n int)")
	dst, a, b := argument("dst"), argument("a"), argument("b")
	combine, store := op(), f.store()
	loop("next", f.step, argument("n"), func(i reg.Register) {
		v := f.load(byteAt(a, i))
		combine(v, f.load(byteAt(b, i)))
		store(v, byteAt(dst, i))
	})
	end()
}

// divide emits a function that divides n bytes of x in place.
// The divisor is 8 bytes that are repeated across a vector: one float64, or a float32 twice.
func (s isa) divide(name string, f format, instruction binary) {
	s.begin(name, "func(x *byte, n int, divisor uint64)")
	x, divisor, store := argument("x"), s.vec(), f.store()
	VBROADCASTSD(argumentAddress("divisor"), divisor)
	loop("next", f.step, argument("n"), func(i reg.Register) {
		v := f.load(byteAt(x, i))
		instruction(divisor, v, v)
		store(v, byteAt(x, i))
	})
	end()
}
