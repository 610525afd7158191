package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A stretch is n vectors of a line, from an index on. If it has a mask, it is the line's tail, and only the marked
// lanes are touched in memory.
type stretch struct {
	isa
	index reg.Register
	n     int
	mask  reg.Register
}

// of returns the stretch's part of a line, in memory or in registers. A tail is filled up with zeros.
func (s stretch) of(line reg.Register) (v vectors) {
	if s.mask == nil {
		for i := range s.n {
			v = append(v, at(line, s.index).Offset(i*s.bytes()))
		}
		return v
	}
	tail := s.vec()
	if s.opmasks {
		VMOVUPS_Z(at(line, s.index), s.mask, tail)
	} else {
		VMASKMOVPS(at(line, s.index), s.mask, tail)
	}
	return vectors{tail}
}

func (s stretch) store(v vectors, line reg.Register) {
	switch {
	case s.mask == nil:
		storeAll(v, s.of(line))
	case s.opmasks:
		VMOVUPS(v[0], s.mask, at(line, s.index))
	default:
		VMASKMOVPS(v[0], s.mask, at(line, s.index))
	}
}

// padded returns v with a filler in the lanes that lie past the line's end.
func (s stretch) padded(v vectors, filler float64) vectors {
	if s.mask == nil {
		return v
	}
	result := s.loadAll(number(filler))
	s.maskedMove(result[0].(reg.Register), s.mask, v[0].(reg.Register))
	return result
}

// along runs body for each stretch of a line, of at most so many vectors.
// The third array is a vector that marks the lanes of the tail, and the second size is the line's length.
func (r routine) along(name string, most int, body func(stretch)) {
	index, left := GP64(), loadWord(r.size(1))
	XORQ(index, index)
	for _, n := range []int{most, 1} {
		countDown(r.label(fmt.Sprint(name, n, "_")), left, n*r.lanes, func() {
			body(stretch{isa: r.isa, index: index, n: n})
			ADDQ(U8(n*r.lanes), index)
		})
	}
	TESTQ(left, left)
	JZ(LabelRef(r.label(name + "whole")))
	marks := r.load(Mem{Base: loadWord(r.arrayAt(2))})
	body(stretch{isa: r.isa, index: index, n: 1, mask: r.compare(marks, unordered, marks)})
	Label(r.label(name + "whole"))
}

// eachLine runs body for each line of dst and x, the first two arrays. Sizes: lines, their length, their step in bytes.
func (r routine) eachLine(body func(dst, x reg.Register)) {
	arrays := r.arrays(0, 2)
	loop(r.label("line"), 1, r.size(0), func(reg.Register) {
		body(arrays[0], arrays[1])
		for _, p := range arrays {
			ADDQ(r.size(2), p)
		}
	})
}

// layerNorm emits Set.LayerNorm. Its fourth array is scale, and if it shifts, its fifth is shift.
// Scalars: the length of a line, and eps.
func (r routine) layerNorm(shifts bool) {
	arrays, length := r.arrays(3, 2), vectors{r.scalar(0)}
	r.eachLine(func(dst, x reg.Register) {
		sums := r.copies(number(0), interleaved)
		r.along("sum", interleaved, func(s stretch) { r.update(VADDPS, s.of(x), sums, sums[:s.n]) })
		mean := r.over(r.foldLanes(VADDPS, sums), length)

		squares := r.copies(number(0), interleaved)
		r.along("square", interleaved, func(s stretch) {
			d := s.padded(r.minus(mean, s.of(x)), 0)
			r.update(VFMADD231PS, d, d, squares[:s.n])
		})
		deviation := r.apply(VADDPS, r.over(r.foldLanes(VADDPS, squares), length), vectors{r.scalar(1)})
		VSQRTPS(deviation[0], deviation[0])
		inverse := r.over(number(1), deviation)

		r.along("scale", interleaved, func(s stretch) {
			v := r.times(r.minus(s.of(x), mean), inverse)
			if shifts {
				r.update(VFMADD213PS, s.of(arrays[1]), r.loadAll(s.of(arrays[0])), v)
			} else {
				v = r.times(v, s.of(arrays[0]))
			}
			s.store(v, dst)
		})
	})
}

// softmax emits Set.Softmax. A NaN may be lost from the greatest value, but reaches every result through the sum.
func (r routine) softmax() {
	r.eachLine(func(dst, x reg.Register) {
		tops := r.copies(number(math.Inf(-1)), interleaved)
		r.along("top", interleaved, func(s stretch) {
			r.update(VMAXPS, s.padded(s.of(x), math.Inf(-1)), tops, tops[:s.n])
		})
		top := r.foldLanes(VMAXPS, tops)

		sum := r.loadAll(number(0))
		r.along("exp", interleaved, func(s stretch) {
			e := s.padded(r.expOfNegative(r.minus(s.of(x), top)), 0)
			s.store(e, dst)
			r.update(VADDPS, r.fold(VADDPS, e), sum, sum)
		})
		inverse := r.over(number(1), r.foldLanes(VADDPS, sum))

		r.along("scale", interleaved, func(s stretch) { s.store(r.times(inverse, s.of(dst)), dst) })
	})
}

// weighKeys emits the kernel package's function of that name. Arrays: scores, tops, sums, decays.
// Sizes: keys, queries, and the step between keys in bytes.
func (r routine) weighKeys() {
	arrays, step := r.arrays(0, 4), loadWord(r.size(2))
	loop(r.label("queries"), r.lanes, r.size(1), func(i reg.Register) {
		oldTop, oldSum, decays := vectors{at(arrays[1], i)}, vectors{at(arrays[2], i)}, vectors{at(arrays[3], i)}
		tops := r.copies(oldTop, interleaved)
		r.strided("top", r.size(0), step, arrays[:1], func(scores ...vectors) {
			r.update(VMAXPS, scores[0], tops, tops[:len(scores[0])])
		})
		top := r.fold(VMAXPS, tops)
		decay := r.expOfNegative(r.minus(oldTop, top))
		storeAll(top, oldTop)
		storeAll(decay, decays)

		sum := r.times(decay, oldSum)
		r.strided("exp", r.size(0), step, arrays[:1], func(scores ...vectors) {
			e := r.expOfNegative(r.minus(scores[0], top))
			storeAll(e, scores[0])
			r.update(VADDPS, r.fold(VADDPS, e), sum, sum)
		})
		storeAll(sum, oldSum)
		ADDQ(U8(r.bytes()), arrays[0])
	})
}
