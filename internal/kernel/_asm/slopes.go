package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// activationGrads returns a routine for the gradient of each of the kernel package's functions from Clip on.
func activationGrads() (routines []func(routine)) {
	for _, slope := range []func(routine, vectors) vectors{
		routine.clipSlope,
		routine.sigmoidSlope,
		routine.tanhSlope,
		routine.siluSlope,
		routine.geluSlope,
		routine.geluTanhSlope,
		routine.hardSigmoidSlope,
		routine.hardSwishSlope,
		routine.exp,
		routine.erfSlope,
	} {
		routines = append(routines, func(r routine) { r.activateGrad(slope) })
	}
	return routines
}

// activateGrad emits Set.ActivateGrad. Arrays: dst, grad, x. Size: their length in vectors.
func (r routine) activateGrad(slope func(routine, vectors) vectors) {
	const together = interleaved / 2 // a slope needs more registers than its function
	step := GP64()
	MOVQ(U32(r.bytes()), step)
	r.strided("next", r.size(0), step, r.arrays(0, 3), func(places ...vectors) {
		dst, grad, x := places[0], places[1], places[2]
		for lo := 0; lo < len(x); lo += together {
			hi := min(lo+together, len(x))
			storeAll(r.times(slope(r, r.loadAll(x[lo:hi])), grad[lo:hi]), dst[lo:hi])
		}
	})
}

// whereAbove returns v in the lanes where a is greater than b, and zero in the others.
func (s isa) whereAbove(a, b, v vectors) (results vectors) {
	n := max(len(a), len(b))
	a, b, v = s.copies(a, n), s.copies(b, n), s.copies(v, n)
	for i := range n {
		above := s.compare(a[i].(reg.Register), greater, b[i].(reg.Register))
		results = append(results, s.masked(v[i].(reg.Register), above))
	}
	return results
}

// between returns v in the lanes where x lies strictly between lo and hi, and zero in the others.
func (s isa) between(lo, x, hi, v vectors) vectors {
	return s.whereAbove(hi, x, s.whereAbove(x, lo, v))
}

func (r routine) clipSlope(x vectors) vectors {
	return r.between(vectors{r.scalar(0)}, x, vectors{r.scalar(1)}, number(1))
}

func (r routine) hardSigmoidSlope(x vectors) vectors {
	return r.between(number(-3), x, number(3), number(1.0/6))
}

func (r routine) hardSwishSlope(x vectors) vectors {
	ramp := r.between(number(-3), x, number(3), r.polynomial(x, 0.5, 1.0/3))
	justBelow3 := float64(math.Nextafter32(3, 0))
	return r.apply(VADDPS, ramp, r.whereAbove(x, number(justBelow3), number(1)))
}

func (r routine) sigmoidSlope(x vectors) vectors {
	gate := r.sigmoid(x)
	return r.times(gate, r.minus(number(1), gate))
}

func (r routine) tanhSlope(x vectors) vectors {
	y := r.tanh(x)
	return r.update(VFNMADD213PS, number(1), y, y)
}

// gatedSlope returns the slope of x × sigmoid(u), given u, and x times the slope of u.
func (s isa) gatedSlope(u, xTimesSlope vectors) vectors {
	gate := s.over(number(1), s.logisticDivisor(u))
	return s.times(gate, s.update(VFMADD213PS, number(1), xTimesSlope, s.minus(number(1), gate)))
}

// saturated is a size of x at which every gate is wholly open or shut, and whose cube is finite.
const saturated = 128

func (r routine) siluSlope(x vectors) vectors {
	x = r.clip(x, -saturated, saturated)
	return r.gatedSlope(x, x)
}

func (r routine) geluTanhSlope(x vectors) vectors {
	k := math.Sqrt(8 / math.Pi)
	x = r.clip(x, -saturated, saturated)
	square := r.times(x, x)
	u := r.times(r.polynomial(square, k, 0.044715*k), x)
	return r.gatedSlope(u, r.times(r.polynomial(square, k, 3*0.044715*k), x))
}

// geluSlope is Φ(x) + x φ(x). Less a half, that is an odd function, which is flat beyond ±6.
func (r routine) geluSlope(x vectors) vectors {
	x = r.clip(x, -6, 6)
	square := r.times(x, x)
	p := r.polynomial(square, 0.797884529, -0.0307428999, 0.0142091285, 2.41948592e-05, 3.58503637e-05, 1.90880796e-07)
	q := r.polynomial(square, 1, 0.294806358, 0.0410648844, 0.00352877438, 0.000193523162, 8.88734226e-06)
	return r.update(VFMADD213PS, number(0.5), x, r.over(p, q))
}

func (r routine) erfSlope(x vectors) vectors {
	return r.times(r.expOfNegative(r.times(r.times(x, x), number(-1))), number(2/math.SqrtPi))
}
