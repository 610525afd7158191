package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// An isa holds all that differs between the x86 instruction sets. Its methods emit code for that set.
// A method that returns a register emits the instructions that fill it.
type isa struct {
	name        string
	lanes       int // float32s in a vector
	vec         func() reg.VecVirtual
	opmasks     bool  // comparisons write mask registers, not vectors
	maxTileRows []int // the most rows in a tile that is 1, 2, … vectors wide
}

// A tile's rows are bounded by the vector registers, and by the general ones, since each row has a pointer.
var (
	avx2   = isa{name: "AVX2", lanes: 8, vec: YMM, maxTileRows: []int{9, 6, 4}}
	avx512 = isa{name: "AVX512", lanes: 16, vec: ZMM, opmasks: true, maxTileRows: []int{9, 9, 8, 6}}
)

// bytes returns the size of a vector.
func (s isa) bytes() int { return 4 * s.lanes }

// begin starts a function, whose name it ends with the set's.
func (s isa) begin(name, signature string) {
	TEXT(name+s.name, NOSPLIT, signature)
	Pragma("noescape")
}

// end returns from a function. It clears the upper halves of the registers, which would slow later SSE code.
func end() {
	VZEROUPPER()
	RET()
}

// argument loads an integer or pointer argument into a register.
func argument(name string) reg.Register { return Load(Param(name), GP64()) }

func (s isa) zero(v reg.VecVirtual) reg.VecVirtual {
	if s.opmasks {
		VPXORD(v, v, v)
	} else {
		VXORPS(v, v, v)
	}
	return v
}

func (s isa) load(m Mem) reg.VecVirtual {
	v := s.vec()
	VMOVUPS(m, v)
	return v
}

func (s isa) broadcast(m Mem) reg.VecVirtual {
	v := s.vec()
	VBROADCASTSS(m, v)
	return v
}

// constants holds the data symbols emitted so far, by their bits.
var constants = map[uint32]Mem{}

// constant returns a vector with the same bits in each lane.
func (s isa) constant(bits uint32) reg.VecVirtual {
	if _, ok := constants[bits]; !ok {
		constants[bits] = ConstData(fmt.Sprintf("bits%08x", bits), U32(bits))
	}
	return s.broadcast(constants[bits])
}

func (s isa) broadcastArgument(name string) reg.VecVirtual { return s.broadcast(argumentAddress(name)) }

func argumentAddress(name string) Mem {
	p, err := Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return p.Addr
}

// A predicate is an immediate operand of VCMPPS.
type predicate = U8

const (
	unordered      predicate = 0x03
	notLessOrEqual predicate = 0x16 // greater, or either is NaN
	greater        predicate = 0x1e
)

// mask allocates a register for the result of a comparison.
func (s isa) mask() reg.Register {
	if s.opmasks {
		return K()
	}
	return s.vec()
}

// compare marks the lanes in which "a p b" holds.
func (s isa) compare(a reg.Register, p predicate, b reg.Register) reg.Register {
	mask := s.mask()
	VCMPPS(p, b, a, mask)
	return mask
}

// sameBits marks the lanes in which a and b are equal as integers.
func (s isa) sameBits(a, b reg.Register) reg.Register {
	mask := s.mask()
	VPCMPEQD(b, a, mask)
	return mask
}

// masked returns the marked lanes of v, and zero in the others.
func (s isa) masked(v, mask reg.Register) reg.VecVirtual {
	kept := s.vec()
	if s.opmasks {
		VMOVAPS_Z(v, mask, kept)
	} else {
		VANDPS(v, mask, kept)
	}
	return kept
}

// maskedMove copies the marked lanes of src to dst.
func (s isa) maskedMove(dst, mask, src reg.Register) {
	if s.opmasks {
		VMOVAPS(src, mask, dst)
	} else {
		VBLENDVPS(mask, src, dst, dst)
	}
}

// propagateNaN makes dst NaN wherever src is.
func (s isa) propagateNaN(dst, src reg.Register) {
	mask := s.compare(src, unordered, src)
	if s.opmasks {
		s.maskedMove(dst, mask, src)
	} else {
		VORPS(mask, dst, dst) // all ones is a NaN, and this is cheaper than a blend
	}
}

// loop runs body for i = 0, step, … below limit, and at least once.
func loop(label string, step int, limit Op, body func(i reg.Register)) {
	i := GP64()
	XORQ(i, i)
	Label(label)
	body(i)
	ADDQ(U8(step), i)
	CMPQ(i, limit)
	JLT(LabelRef(label))
}

// at addresses element i of an array of 4-byte elements.
func at(base, i reg.Register) Mem { return Mem{Base: base, Index: i, Scale: 4} }

// element returns the address of a 4-byte element of the array at base. Its index is an int32 in memory.
func element(base Op, index Mem) reg.Register {
	p := GP64()
	MOVLQSX(index, p)
	SHLQ(U8(2), p)
	ADDQ(base, p)
	return p
}

// byteAt addresses element i of an array of bytes.
func byteAt(base, i reg.Register) Mem { return Mem{Base: base, Index: i, Scale: 1} }
