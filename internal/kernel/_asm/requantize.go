package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// requantize emits Set.Requantize: a loop for each activation, which the first argument chooses.
//
// Arrays: sums, scale, bias, addend, dst, inverses. Sizes: rows, columns, SumStep, Step, and the flags below.
// Scalars: the activation's bounds, the addend's scale, and then as integers, the addend's zero point, and the result's
// twice in 16 bits.
func (s isa) requantize() {
	s.begin("requantize", "func(function int, operands *struct{})")
	function, operands := argument("function"), argument("operands")
	identity := func(_ routine, x vectors) vectors { return x }
	stack := AllocLocal(interleaved * s.bytes())
	for i, f := range slices.Insert(functions(), 0, identity) {
		r := requantizer{routine: routine{s, i, operands}, activate: f}
		if i >= firstCurved { // these need all the registers, and so take their argument from memory
			r.activate = func(r routine, x vectors) (places vectors) {
				for i := range x {
					places = append(places, stack.Offset(i*s.bytes()))
				}
				storeAll(x, places)
				return f(r, places)
			}
		}
		CMPQ(function, U8(i))
		JNE(LabelRef(r.label("other")))
		r.emit()
		end()
		Label(r.label("other"))
	}
	RET()
}

// firstCurved is the number of Sigmoid, which follows the functions that only clip.
const firstCurved = 3

// The flags, which match the kernel package's.
const (
	floatAddend = 1 << iota
	byteAddend
	byteResult
)

// A requantizer takes a few rows side by side, a vector of columns at a time.
type requantizer struct {
	routine
	activate func(routine, vectors) vectors

	rows    int          // side by side
	first   reg.Register // of those
	flags   reg.Register
	step    reg.Register // in elements
	element reg.Register // the index of the first row's vector, in the addend and the result
}

func (r *requantizer) emit() {
	r.first, r.flags, r.step = GP64(), loadWord(r.size(4)), loadWord(r.size(3))
	XORQ(r.first, r.first)
	left, sumStep := loadWord(r.size(0)), loadWord(r.size(2))
	arrays := r.arrays(0, 3)
	sums, scale, bias := arrays[0], arrays[1], arrays[2]
	for _, r.rows = range []int{interleaved, 1} {
		countDown(r.label(fmt.Sprint("rows", r.rows, "_")), left, r.rows, func() {
			loop(r.label(fmt.Sprint("column", r.rows, "_")), r.lanes, r.size(1), func(column reg.Register) {
				r.element = GP64()
				LEAQ(byteAt(r.first, column), r.element)
				var x vectors
				r.eachRow(sums, column, sumStep, 4, func(_ int, m Mem) { x = append(x, r.result(VCVTDQ2PS, m)) })
				r.update(VFMADD213PS, vectors{at(bias, column)}, vectors{r.load(at(scale, column))}, x)
				r.add(x)
				r.store(r.activate(r.routine, x), column)
			})
			r.when(byteResult, JEQ, func() { // the columns after these are usually next
				r.eachRow(r.arrayAt(4), r.element, r.step, 1, func(_ int, m Mem) { PREFETCHT1(m.Offset(64)) })
			})
			LEAQ(Mem{Base: r.first, Index: r.step, Scale: uint8(r.rows)}, r.first)
			for range r.rows {
				LEAQ(at(sums, sumStep), sums)
			}
		})
	}
}

// when emits body, and a jump over it, which is given a test of a flag.
func (r *requantizer) when(flag int, skip func(Op), body func()) {
	jumps++
	label := fmt.Sprint("skip", jumps)
	TESTQ(U32(flag), r.flags)
	skip(LabelRef(label))
	body()
	Label(label)
}

// jumps counts the labels that when has made.
var jumps int

// eachRow visits each row's vector in an array whose elements have some size.
func (r *requantizer) eachRow(array Op, index, step reg.Register, size uint8, visit func(row int, m Mem)) {
	p := GP64()
	MOVQ(array, p)
	LEAQ(Mem{Base: p, Index: index, Scale: size}, p)
	for row := range r.rows {
		switch row {
		case 0:
			visit(row, Mem{Base: p})
		case 2:
			LEAQ(Mem{Base: p, Index: step, Scale: 2 * size}, p)
			visit(row, Mem{Base: p})
		default:
			visit(row, Mem{Base: p, Index: step, Scale: size})
		}
	}
}

func (r *requantizer) add(x vectors) {
	r.when(floatAddend, JEQ, func() {
		r.eachRow(r.arrayAt(3), r.element, r.step, 4, func(row int, m Mem) { VADDPS(m, x[row], x[row]) })
	})
	r.when(byteAddend, JEQ, func() {
		scale, zero := r.scalar(2), r.scalar(3)
		r.eachRow(r.arrayAt(3), r.element, r.step, 1, func(row int, m Mem) {
			v := r.result(VPMOVZXBD, m)
			VPSUBD(zero, v, v)
			VCVTDQ2PS(v, v)
			VFMADD231PS(v, scale, x[row])
		})
	})
}

func (r *requantizer) store(x vectors, column reg.Register) {
	r.when(byteResult, JNE, func() {
		r.eachRow(r.arrayAt(4), r.element, r.step, 4, func(row int, m Mem) { VMOVUPS(x[row], m) })
	})
	r.when(byteResult, JEQ, func() {
		// What is too low for an int32, or NaN, converts to the least one. So only the top needs a bound.
		x := r.atMost(r.times(x, vectors{at(loadWord(r.arrayAt(5)), column)}), number(256))
		for _, v := range x {
			VCVTPS2DQ(v, v)
		}
		zero := r.scalar(4)
		words := func(a, b Op) Op { return r.result(VPADDSW, zero, r.result(VPACKSSDW, b, a)) }
		packed := r.result(VPACKUSWB, words(x.at(2), x.at(3)), words(x.at(0), x.at(1)))

		// Each segment now has four bytes of each row.
		order := make([]int32, r.lanes)
		for i := range order {
			order[i] = int32(i%r.segments()*4 + i/r.segments())
		}
		packed = r.result(VPERMD, packed, r.load(repeated(order...)))
		half := packed.AsX()
		r.eachRow(r.arrayAt(4), r.element, r.step, 1, func(row int, m Mem) {
			switch {
			case r.opmasks:
				r.storeSegment(packed, row, segmentBytes, m)
			case row%2 == 1:
				VMOVHPS(half, m)
			case row == 2:
				half = XMM()
				VEXTRACTI128(U8(1), packed, half)
				fallthrough
			default:
				VMOVQ(half, m)
			}
		})
	})
}
