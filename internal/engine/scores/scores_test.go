package scores

import (
	"math"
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
