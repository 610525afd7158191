package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// normal returns n numbers with the given mean and deviation.
func normal(r *rand.Rand, n int, mean, deviation float64) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(mean + deviation*r.NormFloat64())
	}
	return x
}

// near is equal, but allows an absolute error.
func near(t rapid.TB, what string, got, want []float32, tolerance float64) {
	t.Helper()
	got = slices.Clone(got)
	for i := range want {
		if math.Abs(float64(got[i]-want[i])) <= tolerance {
			got[i] = want[i]
		}
	}
	equal(t, what, got, want)
}

func anyActivation(r *rand.Rand) Activation {
	return Activation{Function: Function(r.IntN(int(Erf) + 1)), Min: -1.5, Max: 6}
}

func TestActivationsAreDefinedAsUsual(t *testing.T) {
	for f, want := range map[Function][]float32{
		Identity: {-1, 2}, ReLU: {0, 2}, Clip: {-0.5, 1.5}, Sigmoid: {0.2689414, 0.8807971},
		Tanh: {-0.7615942, 0.9640276}, SiLU: {-0.2689414, 1.7615942}, GELU: {-0.1586553, 1.9544997},
		GELUTanh: {-0.1588080, 1.9545977}, HardSigmoid: {0.3333333, 0.8333333}, HardSwish: {-0.3333333, 1.6666667},
		Exp: {0.3678794, 7.3890561}, Erf: {-0.8427008, 0.9953223},
	} {
		got := []float32{-1, 2}
		Portable.Activate(got, got, Activation{Function: f, Min: -0.5, Max: 1.5})
		near(t, "at -1 and 2", got, want, 2e-7)
	}
}

func TestActivationsAreAccurate(t *testing.T) {
	x := []float32{0, float32(math.Inf(1)), float32(math.NaN()), math.MaxFloat32}
	for bits := uint32(0); bits < 0x7f800000; bits += 300_007 { // every size of number
		x = append(x, math.Float32frombits(bits))
	}
	for v := float32(0); v < 100; v += 0.0123 {
		x = append(x, v)
	}
	for _, v := range x {
		x = append(x, -v)
	}

	got := make([]float32, len(x))
	for _, s := range Offered() {
		for f := Identity; f <= Erf; f++ {
			a := Activation{Function: f, Min: -1.5, Max: 6}
			s.Activate(got, x, a)
			for i, v := range x {
				want := float64(float32(a.of(float64(v))))
				size := math.Abs(want)
				if (f == GELU || f == GELUTanh || f == HardSigmoid || f == HardSwish) && v < 0 {
					size = min(-float64(v), 10)
				}
				g := float64(got[i])
				within := math.Abs(g-want) <= 2e-6*size+1e-35 && !math.IsInf(want, 0)
				if !within && g != want && (g == g || want == want) {
					t.Errorf("%v: function %d of %v is %v, want %v", s, f, v, g, want)
					break
				}
			}
		}
	}
}

func TestActivateGivesTheSameBitsAnywhere(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		a, lines, cols := anyActivation(r), 1+r.IntN(11), r.IntN(20)*[]int{1, 8}[r.IntN(2)]
		step := cols + r.IntN(3)
		want := normal(r, (lines-1)*step+cols, 0, 3)
		x, got := guarded(t, want), guarded(t, want)
		for i := range want {
			if i%step < cols {
				min(s, AVX2).Activate(want[i:i+1], want[i:], a)
			}
		}
		s.ActivateLines(got, lines, cols, step, a)
		equal(t, "lines", got, want)

		line := guarded(t, make([]float32, cols))
		s.Activate(line, x, a)
		equal(t, "one line", line, want[:cols])
	})
}

func TestCombine(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		op, channels := Operator(r.IntN(int(Max)+1)), 1+r.IntN(50)
		n := channels * r.IntN(6)
		x, y := guarded(t, awkward(r, n)), guarded(t, awkward(r, []int{1, channels, n}[r.IntN(3)]))
		got := [][]float32{x, guarded(t, make([]float32, n))}[r.IntN(2)]
		if r.IntN(2) == 0 {
			x, y = y, x
		}
		want := make([]float32, n)
		for i := range want {
			a, b := x[i%len(x)], y[i%len(y)]
			want[i] = []float32{a + b, a - b, a * b, a / b, min(a, b), max(a, b)}[op]
		}
		s.Combine(op, got, x, y)
		equal(t, "combined", got, want)
	})
}
