package main

import (
	"fmt"
	"math"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// requantize emits Set.Requantize: a loop for each activation, which the first argument chooses. After the kernel
// package's functions come its rough ones.
//
// Arrays: sums, scale, bias, addend, dst, inverses. Sizes: rows, columns, SumStep, Step, and the flags below.
// Scalars: the activation's bounds, the addend's scale, and then as integers, the addend's zero point, and the result's
// twice in 16 bits.
func (s isa) requantize() {
	s.begin("requantize", "func(function int, operands *struct{})")
	function, operands := argument("function"), argument("operands")
	stack := AllocLocal(mostRows * s.bytes())
	spill := func(x vectors) (places vectors) {
		for i := range x {
			places = append(places, stack.Offset(i*s.bytes()))
		}
		storeAll(x, places)
		return places
	}

	list := []requantizer{{most: mostRows, activate: func(_ routine, x vectors) vectors { return x }}}
	for _, f := range functions() {
		switch {
		case len(list) < firstCurved:
			list = append(list, requantizer{most: mostRows, activate: f})
		case len(list) == hardSwish:
			list = append(list, requantizer{most: mostRows, activate: routine.leanHardSwish})
		default: // it needs all the registers, and so takes its argument from memory
			activate := func(r routine, x vectors) vectors { return f(r, spill(x)) }
			list = append(list, requantizer{most: interleaved, activate: activate})
		}
	}
	for _, f := range roughGates {
		activate := func(r routine, x vectors) vectors { return f.of(r.isa, x, spill) }
		list = append(list, requantizer{most: mostRows, activate: activate})
	}

	for i, r := range list {
		r.routine = routine{s, i, operands}
		CMPQ(function, U8(i))
		JNE(LabelRef(r.label("other")))
		r.emit()
		end()
		Label(r.label("other"))
	}
	RET()
}

// mostRows go side by side where the registers allow. The chain from a sum to its byte is so long that fewer would
// leave the processor waiting.
const mostRows = 2 * interleaved

// The numbers of Sigmoid, which follows the functions that only clip, and of HardSwish.
const firstCurved, hardSwish = 3, 9

// inPlace is update without a register for an operand that all share.
func inPlace(instruction binary, a, b, dst vectors) {
	for i := range dst {
		instruction(a.at(i), b[i], dst[i])
	}
}

// leanHardSwish gives the bits of hardSwish, with two registers for each of x and no others.
func (r routine) leanHardSwish(x vectors) vectors {
	x = r.atLeast(x, number(-math.MaxFloat32))
	y := r.copies(number(1.0/6), len(x))
	inPlace(VFMADD213PS, number(0.5), x, y)
	inPlace(VPMAXSD, number(0), y, y)
	inPlace(VPMINSD, number(1), y, y)
	inPlace(VMULPS, x, y, y)
	return y
}

// A roughGate is a function x g(x) whose gate has g(x) + g(−x) = 1, and so is max(x, 0) − |x| g(−|x|).
// A polynomial stands for the eighth root of g(−a), up to a limit past which the second term is negligible.
type roughGate struct {
	limit float64
	root  []float64
}

// roughGates are SiLU, GELU and GELUTanh. The kernel package has their errors.
var roughGates = []roughGate{
	{12, []float64{0.916874769, -0.0557668243, -0.0159890912, 0.00377712406, -0.000335743811, 1.09806751e-05}},
	{5, []float64{0.91700345, -0.0914909733, -0.0317216555, -0.00110813306, 0.00193963133, -0.00019094269}},
	{5, []float64{0.916944381, -0.0909665176, -0.0331434126, 0.000552665511, 0.00126578563, -0.000128167014}},
}

// of takes two registers for each of x, and no others, so its constants stay in memory.
func (g roughGate) of(s isa, x vectors, spill func(vectors) vectors) vectors {
	var positive vectors
	for _, v := range x {
		positive = append(positive, s.result(VPMAXSD, number(0)[0], v))
	}
	positive = spill(positive)
	inPlace(VANDPS, pattern(1<<31-1), x, x)
	inPlace(VPMINSD, number(g.limit), x, x)

	y := s.copies(number(g.root[len(g.root)-1]), len(x))
	for _, c := range slices.Backward(g.root[:len(g.root)-1]) {
		inPlace(VFMADD213PS, number(c), x, y)
	}
	for range 3 {
		inPlace(VMULPS, y, y, y)
	}
	inPlace(VFNMADD213PS, positive, x, y)
	return y
}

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
	most     int // rows side by side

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
	for _, r.rows = range slices.Compact([]int{r.most, interleaved, 1}) {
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
			LEAQ(at(sums, product(sumStep, r.rows)), sums)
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
		switch {
		case row == 0:
			visit(row, Mem{Base: p})
		case row%2 == 0:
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
		x := r.times(x, vectors{at(loadWord(r.arrayAt(5)), column)})
		ceiling, zero := r.loadAll(number(256))[0], r.scalar(4)
		var fours []func(row int, m Mem)
		for part := range slices.Chunk(x, 4) {
			fours = append(fours, r.rowWriter(r.packed(part, ceiling, zero)))
		}
		r.eachRow(r.arrayAt(4), r.element, r.step, 1, func(row int, m Mem) { fours[row/4](row%4, m) })
	})
}

// rowWriter returns a function that stores one of the four rows that are packed in a vector.
func (s isa) rowWriter(packed reg.VecVirtual) func(row int, m Mem) {
	if s.opmasks {
		packed = s.result(VPERMD, packed, s.load(s.unpacking()))
		return func(row int, m Mem) { s.storeSegment(packed, row, segmentBytes, m) }
	}
	upper, pairs := XMM(), []reg.VecVirtual{XMM(), XMM()}
	VEXTRACTI128(U8(1), packed, upper)
	VPUNPCKLDQ(upper, packed.AsX(), pairs[0])
	VPUNPCKHDQ(upper, packed.AsX(), pairs[1])
	return func(row int, m Mem) {
		if row%2 == 0 {
			VMOVQ(pairs[row/2], m)
		} else {
			VMOVHPS(pairs[row/2], m)
		}
	}
}
