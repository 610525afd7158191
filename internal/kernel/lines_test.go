package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// someLines draws a shape for the kernels on lines, and returns the length of an array of it too.
func someLines(r *rand.Rand) (lines, cols, step, n int) {
	lines, cols = 1+r.IntN(4), 1+r.IntN(200)
	step = cols + r.IntN(3)
	return lines, cols, step, (lines-1)*step + cols
}

func TestLayerNorm(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		lines, cols, step, n := someLines(r)
		mean := []float64{0, 1000}[r.IntN(2)] // at which the mean of the squares would lose the variance
		x, scale := guarded(t, normal(r, n, mean, 1)), guarded(t, normal(r, cols, 0, 1))
		shift := [][]float32{nil, guarded(t, normal(r, cols, 0, 1))}[r.IntN(2)]
		got := [][]float32{x, guarded(t, integers(r, n))}[r.IntN(2)]
		want := slices.Clone(got)
		Portable.LayerNorm(want, x, scale, shift, lines, step, 0.25)
		s.LayerNorm(got, x, scale, shift, lines, step, 0.25)
		near(t, "normalised", got, want, 1e-5+2e-6*mean)

		pair := []float32{1, 7}
		s.LayerNorm(pair, pair, []float32{10, 5}, []float32{1, 2}, 1, 2, 16)
		near(t, "a pair", pair, []float32{-5, 5}, 1e-6)
	})
}

func TestSoftmax(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		lines, cols, step, n := someLines(r)
		x := guarded(t, normal(r, n, 500*r.NormFloat64(), []float64{1, 100}[r.IntN(2)]))
		x[r.IntN(n)] = float32([]float64{0, math.NaN(), math.Inf(1), math.Inf(-1)}[r.IntN(4)])
		got := [][]float32{x, guarded(t, integers(r, n))}[r.IntN(2)]
		want := slices.Clone(got)
		Portable.Softmax(want, x, lines, cols, step)
		s.Softmax(got, x, lines, cols, step)
		near(t, "softmax", got, want, 1e-6)

		pair := []float32{0, float32(math.Log(3))}
		s.Softmax(pair, pair, 1, 2, 2)
		near(t, "a pair", pair, []float32{0.25, 0.75}, 1e-6)
	})
}

func TestAddLines(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		lines, cols, step, n := someLines(r)
		x, want := guarded(t, normal(r, n, 0, 1)), normal(r, cols, 0, 1)
		got := guarded(t, want)
		for i := range lines * cols {
			want[i%cols] += x[i/cols*step+i%cols]
		}
		s.AddLines(got, x, lines, step)
		equal(t, "sums", got, want)
	})
}
