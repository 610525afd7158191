package kernel

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

func TestAffineActivationsEqualTheirParts(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		channels, a := (1+r.IntN(11))*[]int{1, 8, 8, 16}[r.IntN(4)], anyActivation(r)
		if r.IntN(4) > 0 {
			a.Function = afterAffine[r.IntN(len(afterAffine))]
		}
		n := channels * (1 + r.IntN(4))
		x, scale, shift := guarded(t, awkward(r, n)), guarded(t, integers(r, channels)), guarded(t, integers(r, channels))
		for c := range scale {
			scale[c] *= r.Float32() / 8
		}
		inner, want := make([]float32, n), make([]float32, n)
		s.Affine(inner, x, nil, scale, shift, false)

		grad := guarded(t, integers(r, n))
		s.ActivateGrad(want, grad, inner, a)
		s.AffineActivateGrad(grad, grad, x, scale, shift, make([]float32, n), a)
		equal(t, "gradient", grad, want)

		s.Activate(want, inner, a)
		s.AffineActivate(x, x, scale, shift, a)
		equal(t, "result", x, want)
	})
}
