package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// affineActivations returns two routines, a function and its gradient, for each activation that commonly follows a
// batch norm, in the order of the kernel package's afterAffine.
func affineActivations() (routines []func(routine)) {
	for _, pair := range [][2]func(routine, vectors) vectors{
		{routine.clipToScalars, routine.clipSlope},
		{routine.silu, routine.siluSlope},
		{routine.hardSwish, routine.hardSwishSlope},
	} {
		routines = append(routines,
			func(r routine) { r.affineActivate(pair[0]) },
			func(r routine) { r.affineActivateGrad(pair[1]) })
	}
	return routines
}

// eachAffine runs body on a few vectors of a pixel at a time, with a function that gives x × scale + shift for some of
// them, and their places in the other arrays. Arrays: scale, shift, x, and those. Sizes: pixels, and vectors in each.
func (r routine) eachAffine(others int, body func(affine func(lo, hi int) vectors, places []vectors)) {
	step := GP64()
	MOVQ(U32(r.bytes()), step)
	loop(r.label("pixel"), 1, r.size(0), func(pixel reg.Register) {
		arrays, offset := r.arrays(0, 3+others), copyWord(pixel)
		IMULQ(r.size(1), offset)
		IMULQ(step, offset)
		for _, p := range arrays[2:] {
			ADDQ(offset, p)
		}
		r.strided("next", r.size(1), step, arrays, func(places ...vectors) {
			scale, shift, x := places[0], places[1], places[2]
			body(func(lo, hi int) (results vectors) {
				for i := lo; i < hi; i++ {
					v := r.load(x[i].(Mem))
					VFMADD213PS(shift[i], r.load(scale[i].(Mem)), v)
					results = append(results, v)
				}
				return results
			}, places[3:])
		})
	})
}

// affineActivate emits Set.AffineActivate. Its last array is dst.
func (r routine) affineActivate(f func(routine, vectors) vectors) {
	r.eachAffine(1, func(affine func(lo, hi int) vectors, places []vectors) {
		dst := places[0]
		storeAll(affine(0, len(dst)), dst) // which leaves the registers to f
		storeAll(f(r, dst), dst)
	})
}

// affineActivateGrad emits Set.AffineActivateGrad. Its last arrays are dst and grad.
func (r routine) affineActivateGrad(slope func(routine, vectors) vectors) {
	const together = interleaved / 2 // a slope needs more registers than its function
	r.eachAffine(2, func(affine func(lo, hi int) vectors, places []vectors) {
		dst, grad := places[0], places[1]
		for lo := 0; lo < len(dst); lo += together {
			hi := min(lo+together, len(dst))
			storeAll(r.times(slope(r, affine(lo, hi)), grad[lo:hi]), dst[lo:hi])
		}
	})
}
