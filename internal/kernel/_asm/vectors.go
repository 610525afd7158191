package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// vectors are a few operands that go through the same instructions side by side, which hides their latency.
// Among longer lists, a list of one stands for that operand in every place.
type vectors []Op

func (v vectors) at(i int) Op { return v[i%len(v)] }

// interleaved is the most vectors that go side by side. Each may have three values in AVX2's registers at once.
const interleaved = 4

// numbers holds the vectors of data emitted so far, by the bits of their lanes.
var numbers = map[uint32]Mem{}

// number returns a vector in memory that has x in each lane.
func number(x float64) vectors { return pattern(math.Float32bits(float32(x))) }

func pattern(bits uint32) vectors {
	if _, ok := numbers[bits]; !ok {
		numbers[bits] = GLOBL(fmt.Sprintf("lanes%08x", bits), RODATA|NOPTR)
		for i := range avx512.lanes / 2 {
			DATA(8*i, U64(uint64(bits)<<32|uint64(bits)))
		}
	}
	return vectors{numbers[bits]}
}

// shared loads a vector that n instructions will read, since loads are scarcer than registers.
func (s isa) shared(v vectors, n int) vectors {
	m, inMemory := v[0].(Mem)
	if inMemory && len(v) < n {
		return vectors{s.load(m)}
	}
	return v
}

// apply emits an instruction for each vector, with operands in the assembler's order, and returns the results.
// Only a may stay in memory: b is loaded if it is there.
func (s isa) apply(instruction binary, a, b vectors) (results vectors) {
	n := max(len(a), len(b))
	a, b = s.shared(a, n), s.shared(b, n)
	for i := range n {
		second, result := b.at(i), s.vec()
		if m, inMemory := second.(Mem); inMemory {
			VMOVUPS(m, result)
			second = result
		}
		instruction(a.at(i), second, result)
		results = append(results, result)
	}
	return results
}

// update emits an instruction that overwrites each of dst, such as a fused multiply-add.
func (s isa) update(instruction binary, a, b, dst vectors) vectors {
	a = s.shared(a, len(dst))
	for i := range dst {
		instruction(a.at(i), b.at(i), dst[i])
	}
	return dst
}

// copies returns n registers that hold v.
func (s isa) copies(v vectors, n int) (results vectors) {
	for i := range n {
		results = append(results, s.vec())
		VMOVUPS(v.at(i), results[i])
	}
	return results
}

func (s isa) loadAll(places vectors) vectors { return s.copies(places, len(places)) }

func storeAll(v, places vectors) {
	for i := range v {
		VMOVUPS(v[i], places[i])
	}
}

// atLeast and atMost keep a NaN in x, since these instructions give their first operand if either is one.
func (s isa) atLeast(x, floor vectors) vectors  { return s.apply(VMAXPS, x, floor) }
func (s isa) atMost(x, ceiling vectors) vectors { return s.apply(VMINPS, x, ceiling) }

func (s isa) clip(x vectors, lo, hi float64) vectors {
	return s.atMost(s.atLeast(x, number(lo)), number(hi))
}

func (s isa) times(a, b vectors) vectors { return s.apply(VMULPS, b, a) }
func (s isa) over(a, b vectors) vectors  { return s.apply(VDIVPS, b, a) }
func (s isa) minus(a, b vectors) vectors { return s.apply(VSUBPS, b, a) }

// polynomial returns c[0] + c[1] x + c[2] x² + …, by Horner's rule.
func (s isa) polynomial(x vectors, c ...float64) vectors {
	sum := s.copies(number(c[len(c)-1]), len(x))
	for i := len(c) - 2; i >= 0; i-- {
		s.update(VFMADD213PS, number(c[i]), x, sum)
	}
	return sum
}

// fold combines some vectors, lane by lane, into one.
func (s isa) fold(instruction binary, v vectors) vectors {
	for len(v) > 1 {
		v = s.apply(instruction, v[:len(v)/2], v[len(v)/2:])
	}
	return v
}

// foldLanes combines all lanes of some vectors, and returns the result in every lane.
func (s isa) foldLanes(instruction binary, v vectors) vectors {
	const swapPairs, swapNeighbours = U8(0x4e), U8(0xb1)
	x, other := s.fold(instruction, v)[0], s.vec()
	if s.opmasks {
		VSHUFF32X4(swapPairs, x, x, other)
		instruction(other, x, x)
		VSHUFF32X4(swapNeighbours, x, x, other)
	} else {
		VPERM2F128(U8(1), x, x, other)
	}
	for _, swap := range []U8{swapPairs, swapNeighbours} {
		instruction(other, x, x)
		VPERMILPS(swap, x, other)
	}
	return s.update(instruction, vectors{other}, vectors{x}, vectors{x})
}

// strided runs body over count vectors that lie step bytes apart in each of some arrays: interleaved at a time, and
// then singly. It is given their places in each array.
func (r routine) strided(name string, count Mem, step reg.Register, arrays []reg.Register, body func(...vectors)) {
	left, triple := loadWord(count), GP64()
	LEAQ(Mem{Base: step, Index: step, Scale: 2}, triple)
	var pointers []reg.Register
	for _, a := range arrays {
		pointers = append(pointers, copyWord(a))
	}
	for _, n := range []int{interleaved, 1} {
		countDown(r.label(fmt.Sprint(name, n, "_")), left, n, func() {
			var places []vectors
			for _, p := range pointers {
				places = append(places, vectors{
					Mem{Base: p}, byteAt(p, step), Mem{Base: p, Index: step, Scale: 2}, byteAt(p, triple),
				}[:n])
			}
			body(places...)
			for _, p := range pointers {
				LEAQ(Mem{Base: p, Index: step, Scale: uint8(n)}, p)
			}
		})
	}
}

// countDown runs body, and takes n from left, for as long as that much is left.
func countDown(label string, left reg.Register, n int, body func()) {
	CMPQ(left, U8(n))
	JLT(LabelRef(label + "done"))
	Label(label)
	body()
	SUBQ(U8(n), left)
	CMPQ(left, U8(n))
	JGE(LabelRef(label))
	Label(label + "done")
}

func copyWord(w reg.Register) reg.Register {
	c := GP64()
	MOVQ(w, c)
	return c
}
