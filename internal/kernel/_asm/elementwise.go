package main

import (
	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// In each of these routines, n is a positive multiple of the lanes in a vector.

func (s isa) reluGrad() {
	s.begin("reluGrad", "func(dst, grad, y *float32, n int)")
	dst, grad, y := argument("dst"), argument("grad"), argument("y")
	zero := s.zero(s.vec())
	loop("next", s.lanes, argument("n"), func(i reg.Register) {
		positive := s.compare(s.load(at(y, i)), notLessOrEqual, zero)
		VMOVUPS(s.masked(s.load(at(grad, i)), positive), at(dst, i))
	})
	end()
}

func (s isa) scaleBytes() {
	s.begin("scaleBytes", "func(dst *float32, src *byte, n int, scale, shift float32)")
	dst, src := argument("dst"), argument("src")
	scale, shift := s.broadcastArgument("scale"), s.broadcastArgument("shift")
	loop("next", s.lanes, argument("n"), func(i reg.Register) {
		v := s.vec()
		VPMOVZXBD(byteAt(src, i), v)
		VCVTDQ2PS(v, v)
		VMULPS(scale, v, v) // not fused, so that every set feeds a model the same bits
		VADDPS(shift, v, v)
		VMOVUPS(v, at(dst, i))
	})
	end()
}

// combinations returns a routine for each of the kernel package's operators, in their order.
func (s isa) combinations() (routines []func(routine)) {
	for _, op := range []operation{
		plain(VADDPS), plain(VSUBPS), plain(VMULPS), plain(VDIVPS), s.minimum(VMINPS), s.maximum(VMINPS, false),
	} {
		routines = append(routines, func(r routine) { r.combine(op) })
	}
	return routines
}

// combine emits an operation on lines. Arrays: dst, x, y. Sizes: lines, their length, and each array's step in bytes.
func (r routine) combine(op operation) {
	arrays, length, combine := r.arrays(0, 3), loadWord(r.size(1)), op()
	loop(r.label("line"), 1, r.size(0), func(reg.Register) {
		loop(r.label("next"), r.lanes, length, func(i reg.Register) {
			v := r.load(at(arrays[1], i))
			combine(v, r.load(at(arrays[2], i)))
			VMOVUPS(v, at(arrays[0], i))
		})
		for i, p := range arrays {
			ADDQ(r.size(2+i), p)
		}
	})
}
