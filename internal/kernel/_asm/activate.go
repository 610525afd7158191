package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The polynomials here are minimax fits, by Lawson's iteration, to the functions and on the ranges that they name.

// functions returns the kernel package's functions but Identity, in their order.
func functions() []func(routine, vectors) vectors {
	return []func(routine, vectors) vectors{
		func(r routine, x vectors) vectors { return r.atLeast(x, number(0)) },
		routine.clipToScalars,
		routine.sigmoid,
		routine.tanh,
		routine.silu,
		routine.gelu,
		routine.geluTanh,
		routine.hardSigmoid,
		routine.hardSwish,
		routine.exp,
		routine.erf,
	}
}

// activations returns a routine for each of the functions.
func activations() (routines []func(routine)) {
	for _, f := range functions() {
		routines = append(routines, func(r routine) { r.activate(f) })
	}
	return routines
}

// activate emits a function of lines of whole vectors, whose length the second size counts in vectors.
func (r routine) activate(f func(routine, vectors) vectors) {
	step := GP64()
	MOVQ(U32(r.bytes()), step)
	r.eachLine(func(dst, x reg.Register) {
		r.strided("next", r.size(1), step, []reg.Register{dst, x}, func(places ...vectors) {
			storeAll(f(r, places[1]), places[0])
		})
	})
}

// clipToScalars takes its bounds from the first two scalars.
func (r routine) clipToScalars(x vectors) vectors {
	return r.atMost(r.atLeast(x, vectors{r.scalar(0)}), vectors{r.scalar(1)})
}

// exponentBias is what a float32 adds to its exponent.
const exponentBias = 127

// exp2 returns the factors of 2^(kx + extra), where kx + extra is within [−127, 128]: one between √½ and √2, and a
// power of two. That is zero at the low end, and infinite at the high.
func (s isa) exp2(x vectors, k float64, extra int) (fraction, power vectors) {
	// A sum of this size has no bits below one. So it rounds kx, and its lowest bits are the power's exponent.
	rounder := number(float64(3<<22 + exponentBias + extra))
	rounded := s.update(VFMADD231PS, number(k), x, s.copies(rounder, len(x)))
	rest := s.update(VFMSUB231PS, number(k), x, s.minus(rounded, rounder))
	fraction = s.polynomial(rest, 1, 0.693146978, 0.240222421, 0.0555073375, 0.00967151268, 0.00132647267) // on ±½
	return fraction, s.apply(VPSLLD, vectors{U8(23)}, rounded)
}

// The arguments at which exp2's power makes eˣ zero and infinite.
const (
	expVanishes  = -exponentBias * math.Ln2
	expOverflows = (exponentBias + 1) * math.Ln2
)

// exp computes half of eˣ first, whose power of two is finite wherever eˣ is.
func (r routine) exp(x vectors) vectors {
	half := r.times(r.exp2(r.clip(x, expVanishes+math.Ln2, expOverflows+math.Ln2), math.Log2E, -1))
	return r.update(VADDPS, half, half, half)
}

// expOfNegative returns eˣ, for an x of at most zero.
func (s isa) expOfNegative(x vectors) vectors {
	return s.times(s.exp2(s.atLeast(x, number(expVanishes)), math.Log2E, 0))
}

// logisticDivisor returns 1 + e⁻ˣ, or any number if x is NaN. It clips x as integers, for which more ports serve.
func (s isa) logisticDivisor(x vectors) vectors {
	x = s.apply(VPMINSD, number(-expVanishes), s.apply(VPMINUD, x, number(-expOverflows)))
	fraction, power := s.exp2(x, -math.Log2E, 0)
	return s.update(VFMADD213PS, number(1), power, fraction)
}

// gated returns x over a divisor, and zero for −Inf over Inf.
func (s isa) gated(x, divisor vectors) vectors {
	return s.over(s.atLeast(x, number(-math.MaxFloat32)), divisor)
}

func (r routine) sigmoid(x vectors) vectors {
	y := r.over(number(1), r.logisticDivisor(x))
	for i, v := range r.loadAll(x) {
		r.propagateNaN(y[i].(reg.Register), v.(reg.Register))
	}
	return y
}

func (r routine) silu(x vectors) vectors { return r.gated(x, r.logisticDivisor(x)) }

func (r routine) geluTanh(x vectors) vectors {
	k := math.Sqrt(8 / math.Pi)
	return r.gated(x, r.logisticDivisor(r.times(r.polynomial(r.times(x, x), k, 0.044715*k), x)))
}

// gelu is max(x, 0) − |x| Φ(−|x|). It needs no exponential, since the eighth root of 1/Φ(−a) is close to a polynomial
// on [0, 6]. Beyond that the second term is negligible, and well before 64 its divisor is infinite.
func (r routine) gelu(x vectors) vectors {
	a := r.apply(VPMINSD, number(64), r.apply(VANDPS, x, pattern(1<<31-1)))
	divisor := r.polynomial(a,
		1.09050761, 0.108769536, 0.0487486402, 0.00967461319, 0.000598370395, 0.000503463665, -6.00729557e-05,
		1.84396603e-05)
	for range 3 {
		divisor = r.times(divisor, divisor)
	}
	tail := r.over(a, divisor)
	return r.minus(r.atLeast(x, number(0)), tail)
}

func (r routine) hardSigmoid(x vectors) vectors {
	return r.clip(r.polynomial(r.loadAll(x), 0.5, 1.0/6), 0, 1)
}

func (r routine) hardSwish(x vectors) vectors {
	x = r.atLeast(x, number(-math.MaxFloat32))
	return r.times(x, r.hardSigmoid(x))
}

// oddRatio returns x p(x²) / q(x²), for a function that goes from −1 to 1 within ±limit, as far as a float32 can tell.
// Past the limit it gives exactly ±1.
func (s isa) oddRatio(x vectors, limit float64, p, q []float64) vectors {
	square := s.loadAll(x)
	square = s.atMost(s.times(square, square), number(limit*limit))
	ratio := s.over(s.polynomial(square, p...), s.polynomial(square, q...))
	return s.clip(s.times(ratio, x), -1, 1)
}

func (r routine) tanh(x vectors) vectors {
	return r.oddRatio(x, 9,
		[]float64{1, 0.133810294, 0.00349559249, 2.06091497e-05, 1.33547464e-08},
		[]float64{1, 0.46714345, 0.0258769991, 0.000328564177, 7.77659484e-07})
}

func (r routine) erf(x vectors) vectors {
	return r.oddRatio(x, 4,
		[]float64{1.12837914, 0.193544941, 0.0531017342, 0.00388334034, 0.000284566086, 1.98678664e-06},
		[]float64{1, 0.504857294, 0.115349954, 0.0152072432, 0.00118557078, 3.74202293e-05})
}
