package scores

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFiniteLooksAtEveryScore(t *testing.T) {
	for n := range 20 {
		x := slices.Repeat([]float32{-math.MaxFloat32}, n+1)[1:]
		if !Finite(x) {
			t.Errorf("%v is not finite", x)
		}
		for i := range x {
			for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
				if x[i] = float32(bad); Finite(x) {
					t.Errorf("%v is finite", x)
				}
			}
			x[i] = math.MaxFloat32
		}
	}
}

func TestTopIsTheStartOfAStableSort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 60 {
		row, sorted := make([]float32, n), make([]int, n)
		for i := range row {
			row[i], sorted[i] = float32(math.Log(float64(random.IntN(12)-1))), i // with ties, -Inf and NaN
		}
		slices.SortStableFunc(sorted, func(a, b int) int { return cmp.Compare(row[b], row[a]) })
		for _, k := range []int{1, 2, 5, 30, math.MaxInt} {
			if got := Top(row, k); !slices.Equal(got, sorted[:min(k, n)]) {
				t.Fatalf("the top %d of %v are %v", k, row, got)
			}
		}
	}
}
