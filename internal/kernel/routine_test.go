package kernel

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

// likePlain runs a kernel on a set and in plain Go, each with its own copies of some arrays, and compares them all.
func likePlain(t *rapid.T, s Set, what string, arrays [][]float32, run func(s Set, a [][]float32)) {
	var got, want [][]float32
	for _, a := range arrays {
		got, want = append(got, guarded(t, a)), append(want, append([]float32(nil), a...))
	}
	run(s, got)
	run(Portable, want)
	for i := range arrays {
		equal(t, what, got[i], want[i])
	}
}

func several(r *rand.Rand, count, n int) (arrays [][]float32) {
	for range count {
		arrays = append(arrays, integers(r, n))
	}
	return arrays
}

func TestNormKernels(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		channels := []int{1, 5, 8, 16, 24, 40, 64}[r.IntN(7)]
		n, relu := channels*(1+r.IntN(6)), r.IntN(2) == 0
		arrays := append(append(several(r, 5, channels), several(r, 3, n)...), awkward(r, n))
		for name, run := range map[string]func(Set, [][]float32){
			"Affine":         func(s Set, a [][]float32) { s.Affine(a[5], a[8], nil, a[0], a[1], relu) },
			"Affine and add": func(s Set, a [][]float32) { s.Affine(a[5], a[8], a[5], a[0], a[1], relu) },
			"Moments":        func(s Set, a [][]float32) { s.Moments(a[0], a[1], a[5]) },
			"NormGradSums":   func(s Set, a [][]float32) { s.NormGradSums(a[5], a[0], a[1], a[6], a[7], a[8], a[2], a[3], a[4]) },
			"NormGrad":       func(s Set, a [][]float32) { s.NormGrad(a[5], a[5], a[8], a[0], a[1], a[2], a[3]) },
		} {
			likePlain(t, s, name, arrays, run)
		}
	})
}

func TestAdam(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		arrays := several(r, 4, r.IntN(100))
		for i, g := range arrays[3] {
			arrays[2][i] = 6 * g * g // which makes the new average a square
		}
		likePlain(t, s, "Adam", arrays, func(s Set, a [][]float32) {
			s.Adam(a[0], a[1], a[2], a[3], &Adam{
				Scale: 2, Beta1: 0.75, OneMinusBeta1: 0.25, Beta2: 0.5, OneMinusBeta2: 0.25,
				WeightScale: 0.5, StepSize: 2, RootScale: 4, Eps: 1,
			})
		})
	})
}

func TestPack(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		rows := guarded(t, ascending(r, 1+r.IntN(9), 100))
		cols, panel := (1+r.IntN(12))*[]int{1, 8, 16}[r.IntN(3)], []int{5, 8, 16, 64}[r.IntN(4)]
		step := len(rows)*panel + r.IntN(9)
		place := func(row, j int) int { return j/panel*step + row*panel + j%panel }
		src, want := guarded(t, integers(r, int(rows[len(rows)-1])+cols)), integers(r, place(len(rows)-1, cols-1)+1)
		got := guarded(t, want)
		for i := range len(rows) * cols {
			want[place(i/cols, i%cols)] = src[int(rows[i/cols])+i%cols]
		}
		s.Pack(got, src, rows, cols, panel, step)
		equal(t, "packed", got, want)
	})
}

func TestTransform(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		in, out := 1+r.IntN(MaxTransformSide), 1+r.IntN(MaxTransformSide)
		m := Transform{
			Matrix: guarded(t, integers(r, in*out)), Length: (1 + r.IntN(5)) * []int{1, 16, 32}[r.IntN(3)],
			Count: 1 + r.IntN(3), SrcStep: r.IntN(40),
		}
		m.DstStep = m.Length + r.IntN(5)
		arrays := append(several(r, out, (m.Count-1)*m.DstStep+m.Length), several(r, in, (m.Count-1)*m.SrcStep+m.Length)...)
		likePlain(t, s, "transformed", arrays, func(s Set, a [][]float32) { s.Transform(a[:out], a[out:], &m) })
	})
}
