package kernel

import "slices"

// These kernels join [Set.Affine], with no addend or ReLU, to an activation, and give the same bits as the two would.
// The wait for memory then overlaps the arithmetic. Their arrays are like those of Affine.

// afterAffine lists the functions that have such routines.
var afterAffine = [...]Function{Clip, SiLU, HardSwish}

// AffineActivate sets dst to a(x × scale + shift).
func (s Set) AffineActivate(dst, x, scale, shift []float32, a Activation) {
	if !s.runAffine(0, dst, x, x, scale, shift, a) {
		s.Affine(dst, x, nil, scale, shift, false)
		s.Activate(dst, dst, a)
	}
}

// AffineActivateGrad sets dst to grad times the slope of a at x × scale + shift. It may overwrite room, which is
// as long as dst, and apart from the rest.
func (s Set) AffineActivateGrad(dst, grad, x, scale, shift, room []float32, a Activation) {
	if !s.runAffine(1, dst, grad, x, scale, shift, a) {
		s.Affine(room[:len(dst)], x, nil, scale, shift, false)
		s.ActivateGrad(dst, grad, room, a)
	}
}

// runAffine runs the first or the second of a function's routines, and reports whether there is one for the shape.
func (s Set) runAffine(which routine, dst, grad, x, scale, shift []float32, a Activation) bool {
	channels, i := len(scale), slices.Index(afterAffine[:], a.Function)
	s = s.widestDividing(channels)
	if s < AVX2 || i < 0 || len(dst) == 0 {
		return false
	}
	o := operands{
		sizes:   [maxSizes]int{len(dst) / channels, channels / s.Width()},
		scalars: [maxScalars]float32{a.Min, a.Max},
	}
	o.setArrays(0, channels, scale, shift)
	o.setArrays(2, len(dst), x, dst, grad)
	s.run(affineActivations+2*routine(i)+which, &o)
	return true
}
