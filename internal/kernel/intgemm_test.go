package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// drawn returns n values of a function.
func drawn[T any](n int, draw func() T) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = draw()
	}
	return x
}

// bellWeights have some standard deviation, and fit in an int8.
func bellWeights(r *rand.Rand, n int, deviation float64) []int16 {
	return drawn(n, func() int16 { return int16(min(max(math.Round(r.NormFloat64()*deviation), -128), 127)) })
}

func TestIntGEMMIsExact(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		cols, depth, zero := 1+r.IntN(s.IntPanelCols()), quad*(1+r.IntN(80)), uint8(r.IntN(256))
		weights := bellWeights(r, cols*depth, []float64{0, 0.2, 4, 16, 50}[r.IntN(5)])
		if r.IntN(2) == 0 { // at the edges of what a step and a run can hold
			edges := [][]int16{{-255, 255, -129, 128}, {-128, 127, 1, 0}, {64, 65, -64, -65}, {16}, {-16}, {-32, -33}}
			among := edges[r.IntN(len(edges))]
			weights = drawn(len(weights), func() int16 { return among[r.IntN(len(among))] })
		}
		rows, gap, least := guarded(t, ascending(r, 1+r.IntN(20), 100)), r.IntN(3), 255*r.IntN(2)
		move := func(k int) int { return k + k/quad*gap }
		a := drawn(int(rows[len(rows)-1])+move(depth-1)+1, func() byte { return byte(least + r.IntN(256-least)) })

		panel := s.PackInts(slices.Clone(weights), depth, zero).Moved(move)
		panel.Weights = guarded(t, panel.Weights)
		got := guarded(t, slices.Repeat([]int32{-1}, (len(rows)-1)*SumStep+panel.Cols))
		s.IntGEMM(got, guarded(t, a), rows, &panel, panel.Weights[r.IntN(len(panel.Weights)+1):])
		for i, sum := range got {
			var want int32
			m, n := i/SumStep, i%SumStep
			for k := 0; k < depth && n < cols; k++ {
				want += (int32(a[int(rows[m])+move(k)]) - int32(zero)) * int32(weights[n*depth+k])
			}
			if n >= panel.Cols {
				want = -1
			}
			if sum != want {
				t.Fatalf("row %d, column %d is %d, want %d", m, n, sum, want)
			}
		}
	})
}

func TestSmallWeightsFormLongRuns(t *testing.T) {
	const depth = 1024
	panel := AVX2.PackInts(bellWeights(rand.New(rand.NewPCG(1, 2)), narrowPanel*depth, 16), depth, 0)
	if steps, runs := len(panel.offsets), len(panel.runs)-1; steps != depth/quad || steps < 4*runs {
		t.Errorf("%d steps in %d runs: want %d, and at least 4 in a run", steps, runs, depth/quad)
	}
}

func BenchmarkIntGEMM(b *testing.B) {
	const rows = 96
	for _, depth := range []int{64, 256, 1024} {
		for _, deviation := range []float64{4, 12, 16, 20, 24, 38} {
			weights := bellWeights(rand.New(rand.NewPCG(1, 2)), SumStep*depth, deviation)
			panels := map[Set][]IntPanel{}
			for _, s := range Offered() {
				for part := range slices.Chunk(slices.Clone(weights), s.IntPanelCols()*depth) {
					panels[s] = append(panels[s], s.PackInts(part, depth, 0))
				}
			}
			sums, a, starts := make([]int32, rows*SumStep), make([]byte, rows*depth), grid(1, rows, 0, depth)
			measure(b, fmt.Sprintf("depth=%d,deviation=%v", depth, deviation), 2*rows*SumStep*depth, 0, func(s Set) {
				list := panels[s]
				for i := range list {
					s.IntGEMM(sums[i*s.IntPanelCols():], a, starts, &list[i], nil)
				}
			})
		}
	}
}
