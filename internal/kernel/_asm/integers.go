package main

import (
	endian "encoding/binary"
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Shuffles and packs of small integers stay within a segment: 16 bytes of a vector. So a kernel on pixels describes
// the work of one segment, and the sets differ only in how many they have.
const segmentBytes = 16

func (s isa) segments() int { return s.bytes() / segmentBytes }

// result emits an instruction, with operands in the assembler's order, into a new register.
func (s isa) result(instruction binary, operands ...Op) reg.VecVirtual {
	v := s.vec()
	instruction(append(operands, v)...)
	return v
}

// tables holds the vectors that repeated has emitted, by their bytes.
var tables = map[string]Mem{}

// repeated returns a vector in memory that is filled with some elements, over and over.
func repeated[T byte | int16 | int32](elements ...T) Mem {
	var data []byte
	for len(data) < avx512.bytes() {
		data, _ = endian.Append(data, endian.LittleEndian, elements)
	}
	if _, ok := tables[string(data)]; !ok {
		tables[string(data)] = GLOBL(fmt.Sprint("table", len(tables)), RODATA|NOPTR)
		for i := 0; i < len(data); i += 8 {
			DATA(i, U64(endian.LittleEndian.Uint64(data[i:])))
		}
	}
	return tables[string(data)]
}

// none is the index for which a shuffle gives a zero.
const none = -1

// shuffle returns the operand with which VPSHUFB takes byte i of each segment from byte source(i).
func shuffle(source func(i int) int) Mem {
	var indexes [segmentBytes]byte
	for i := range indexes {
		indexes[i] = byte(source(i))
	}
	return repeated(indexes[:]...)
}

// interleave returns, for the low and the high half of each segment, the words of a and b by turns.
func (s isa) interleave(a, b Op) [2]reg.VecVirtual {
	return [2]reg.VecVirtual{s.result(VPUNPCKLWD, b, a), s.result(VPUNPCKHWD, b, a)}
}

// widen returns, for the low and the high half of each segment, its bytes as words.
func (s isa) widen(v, zero Op) [2]reg.VecVirtual {
	return [2]reg.VecVirtual{s.result(VPUNPCKLBW, zero, v), s.result(VPUNPCKHBW, zero, v)}
}

// broadcastWord returns a vector with a 16-bit argument in each word.
func (s isa) broadcastWord(name string) reg.VecVirtual {
	return s.result(VPBROADCASTW, argumentAddress(name))
}

// loadSegments returns a vector whose segments lie step bytes apart in memory. A step of 0 repeats the first.
func (s isa) loadSegments(m Mem, step int) reg.VecVirtual {
	v := s.vec()
	if s.opmasks {
		VBROADCASTI32X4(m, v)
	} else {
		VBROADCASTI128(m, v)
	}
	for i := 1; i < s.segments() && step != 0; i++ {
		if s.opmasks {
			VINSERTI32X4(U8(i), m.Offset(i*step), v, v)
		} else {
			VINSERTI128(U8(i), m.Offset(i*step), v, v)
		}
	}
	return v
}

// storeSegment stores the first 4, 8 or 16 bytes of segment i.
func (s isa) storeSegment(v reg.VecVirtual, i, size int, m Mem) {
	segment := v.AsX()
	if i > 0 {
		segment = XMM()
		if s.opmasks {
			VEXTRACTI32X4(U8(i), v, segment)
		} else {
			VEXTRACTI128(U8(i), v, segment)
		}
	}
	switch size {
	case 4:
		VMOVD(segment, m)
	case 8:
		VMOVQ(segment, m)
	default:
		VMOVUPS(segment, m)
	}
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

// product returns a general register that holds i × factor.
func product(i reg.Register, factor int) reg.Register {
	p := GP64()
	IMUL3Q(U32(factor), i, p)
	return p
}
