package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSlopesMatchFiniteDifferences(t *testing.T) {
	const h = 1e-6
	for f := Identity; f <= Erf; f++ {
		a := Activation{Function: f, Min: -1.5, Max: 6}
		for x := float32(-7.03); x < 7; x += 0.1 {
			got := []float32{2}
			Portable.ActivateGrad(got, got, []float32{x}, a)
			want := (a.of(float64(x)+h) - a.of(float64(x)-h)) / h
			near(t, "twice the slope", got, []float32{float32(want)}, 1e-6*(1+math.Abs(want)))
		}
	}
}

func TestSlopesAreAccurate(t *testing.T) {
	x := []float32{0, 1.5, 3, 6, float32(math.Inf(1)), float32(math.NaN()), math.MaxFloat32}
	for bits := uint32(0); bits < 0x7f800000; bits += 3_000_017 { // every size of number
		x = append(x, math.Float32frombits(bits))
	}
	for v := float32(0); v < 30; v += 0.0123 {
		x = append(x, v)
	}
	for _, v := range x {
		x = append(x, -v)
	}

	ones, got := slices.Repeat([]float32{1}, len(x)), make([]float32, len(x))
	for _, s := range Offered() {
		for f := Clip; f <= Erf; f++ {
			a := Activation{Function: f, Min: -1.5, Max: 6}
			s.ActivateGrad(got, ones, x, a)
			for i, v := range x {
				g, want := float64(got[i]), float64(float32(a.slope(float64(v))))
				within := math.Abs(g-want) <= 2e-6*max(1, math.Abs(want)) && !math.IsInf(want, 0)
				if !within && g != want && (g == g || want == want) {
					t.Errorf("%v: the slope of function %d at %v is %v, want %v", s, f, v, g, want)
					break
				}
			}
		}
	}
}

func TestActivateGradGivesTheSameBitsAnywhere(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		a, n := anyActivation(r), r.IntN(150)
		grad, x, want := guarded(t, normal(r, n, 0, 1)), guarded(t, normal(r, n, 0, 3)), make([]float32, n)
		for i := range want {
			min(s, AVX2).ActivateGrad(want[i:i+1], grad[i:], x[i:], a)
		}
		got := [][]float32{grad, x, guarded(t, make([]float32, n))}[r.IntN(3)]
		s.ActivateGrad(got, grad, x, a)
		equal(t, "the gradient", got, want)
	})
}
