package kernel

import (
	"bytes"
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

func TestRequantize(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		p := Requantize{
			Rows: 1 + r.IntN(10), Cols: Lanes * (1 + r.IntN(6)),
			Activation: Activation{Function: Function(r.IntN(int(Erf) + 1)), Min: -2, Max: 3},
			Addend:     Quantization{0.25, uint8(r.IntN(256))},
			Zero:       uint8(r.IntN(256)),
		}
		p.SumStep, p.Step = p.Cols+r.IntN(9), p.Cols+r.IntN(9)
		p.Scale = guarded(t, drawn(p.Cols, func() float32 { return float32(r.IntN(9)-4) / 16 }))
		p.Inverses = guarded(t, drawn(p.Cols, func() float32 { return []float32{1, 8, -3, 1e12}[r.IntN(4)] }))
		p.Bias = guarded(t, awkward(r, p.Cols))
		sums := integers(r, (p.Rows-1)*p.SumStep+p.Cols)
		p.Sums = guarded(t, make([]int32, len(sums)))
		for i, sum := range sums {
			p.Sums[i] = int32(sum)
		}
		size := (p.Rows-1)*p.Step + p.Cols
		switch r.IntN(3) {
		case 0:
			p.FloatAddend = guarded(t, integers(r, size))
		case 1:
			p.ByteAddend = guarded(t, drawn(size, func() byte { return byte(r.IntN(256)) }))
		}

		// These numbers are exact up to the activation, which must round as the set's Activate does.
		wantFloats, wantBytes := make([]float32, size), make([]byte, size)
		for i := range size {
			m, n := i/p.Step, i%p.Step
			if n >= p.Cols {
				continue
			}
			y := wantFloats[i : i+1]
			y[0] = sums[m*p.SumStep+n]*p.Scale[n] + p.Bias[n]
			if p.FloatAddend != nil {
				y[0] += p.FloatAddend[i]
			} else if p.ByteAddend != nil {
				y[0] += float32(int(p.ByteAddend[i])-int(p.Addend.Zero)) * p.Addend.Scale
			}
			s.Activate(y, y, p.Activation)
			if q := math.RoundToEven(float64(y[0]*p.Inverses[n])) + float64(p.Zero); q > 0 {
				wantBytes[i] = byte(min(q, 255))
			}
		}

		p.Floats = guarded(t, make([]float32, size))
		s.Requantize(&p)
		equal(t, "floats", p.Floats, wantFloats)
		p.Floats, p.Bytes = nil, guarded(t, make([]byte, size))
		s.Requantize(&p)
		if !bytes.Equal(p.Bytes, wantBytes) {
			t.Fatalf("the bytes are %v, want %v", p.Bytes, wantBytes)
		}
	})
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
