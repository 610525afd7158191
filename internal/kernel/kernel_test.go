package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// forEachSet checks a property on every set, and skips by name those that this machine lacks.
func forEachSet(t *testing.T, property func(*rapid.T, Set, *rand.Rand)) {
	for s := Portable; s <= AVX512; s++ {
		t.Run(s.String(), func(t *testing.T) {
			if !slices.Contains(Offered(), s) {
				t.Skipf("this machine cannot run %v", s)
			}
			rapid.Check(t, func(t *rapid.T) {
				property(t, s, rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)))
			})
		})
	}
}

// integers are exact under any order of sums, fused or not.
func integers(r *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(r.IntN(17) - 8)
	}
	return x
}

// awkward mixes ties, infinities and NaNs.
func awkward(r *rand.Rand, n int) []float32 {
	x := integers(r, n)
	for i := range x {
		if r.IntN(12) == 0 {
			x[i] = float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[r.IntN(3)])
		}
	}
	return x
}

func ascending(r *rand.Rand, n, most int) []int32 {
	x := make([]int32, n)
	for i := range x {
		x[i] = int32(r.IntN(most + 1))
	}
	slices.Sort(x)
	return x
}

func equal(t rapid.TB, what string, got, want []float32) {
	t.Helper()
	for i := range want {
		if got[i] != want[i] && (got[i] == got[i] || want[i] == want[i]) {
			t.Fatalf("%s: element %d of %d is %v, want %v", what, i, len(want), got[i], want[i])
		}
	}
}

func checkGEMM(t *rapid.T, s Set, r *rand.Rand, rows, cols int) {
	p := &GEMM{
		Rows: guarded(t, ascending(r, rows, 200)), Cols: cols, Depth: 1 + r.IntN(7),
		AStep: r.IntN(5), BStep: cols + r.IntN(5), CStep: cols + r.IntN(5), ReLU: r.IntN(3) == 0,
		Interleave: []int{1, 1, 1, s.Width(), s.Width(), 8, 3}[r.IntN(7)],
	}
	n := 1 + r.IntN(4)
	lefts, rights := ascending(r, n, 50), ascending(r, n, 50)
	for i := range n {
		p.Taps = append(p.Taps, Tap{lefts[i], rights[i]})
	}
	p.Taps = guarded(t, p.Taps)
	a := guarded(t, integers(r, int(p.Rows[rows-1]+lefts[n-1])+(p.Depth-1)*p.AStep+min(p.Interleave, cols)))
	b := guarded(t, integers(r, int(rights[n-1])+(p.Depth-1)*p.BStep+cols))
	want := integers(r, (rows-1)*p.CStep+cols)
	got := guarded(t, want)
	p.Addend, p.Prefetch = [][]float32{nil, got, guarded(t, integers(r, len(got)))}[r.IntN(3)], b[r.IntN(len(b)+1):]
	var bias []float32
	if r.IntN(2) == 0 {
		bias = guarded(t, integers(r, cols))
	}
	for m, row := range p.Rows {
		for j := range cols {
			sum := &want[m*p.CStep+j]
			if *sum = 0; bias != nil {
				*sum = bias[j]
			}
			if p.Addend != nil {
				*sum += p.Addend[m*p.CStep+j]
			}
			for _, tap := range p.Taps {
				for k := range p.Depth {
					*sum += a[int(row+tap.A)+k*p.AStep+j%p.Interleave] * b[int(tap.B)+k*p.BStep+j]
				}
			}
			if p.ReLU {
				*sum = max(*sum, 0)
			}
		}
	}
	s.GEMM(got, a, b, bias, p)
	equal(t, "GEMM", got, want)
}

func TestGEMM(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		checkGEMM(t, s, r, 1+r.IntN(40), 1+r.IntN(150))
		for vectors := 1; vectors <= 4; vectors++ { // reaches every shape of tile
			checkGEMM(t, s, r, 1+r.IntN(9), vectors*s.Width())
		}
	})
}

func TestGEMMWithReLUPassesNaN(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		p := GEMM{Rows: []int32{0, 1}, Cols: 48, Taps: []Tap{{}}, Depth: 1, CStep: 48, ReLU: true, Interleave: []int{1, s.Width()}[r.IntN(2)]}
		arrays := [][]float32{integers(r, 2*48), awkward(r, 48), awkward(r, 48), awkward(r, 48)}
		likePlain(t, s, "GEMM", arrays, func(s Set, a [][]float32) { s.GEMM(a[0], a[1], a[2], a[3], &p) })
	})
}

func TestGEMMOfNothingIsItsStart(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		cols := 1 + r.IntN(40)
		c, bias := integers(r, cols), integers(r, cols)
		s.GEMM(c, nil, nil, bias, &GEMM{Rows: []int32{0}, Cols: cols, Taps: []Tap{{}}})
		equal(t, "with a bias", c, bias)
		s.GEMM(c, nil, nil, nil, &GEMM{Rows: []int32{0}, Cols: cols, Depth: 3})
		equal(t, "without", c, make([]float32, cols))
	})
}

func TestElementwise(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		n := r.IntN(100)
		x, y, bytes := guarded(t, awkward(r, n)), guarded(t, awkward(r, n)), make([]byte, n)
		for i := range bytes {
			bytes[i] = byte(r.Uint32())
		}
		bytes = guarded(t, bytes)
		for name, run := range map[string]func(Set, []float32){
			"ReLUGrad":   func(s Set, dst []float32) { s.ReLUGrad(dst, x, y) },
			"Add":        func(s Set, dst []float32) { s.Add(dst, x, y) },
			"ScaleBytes": func(s Set, dst []float32) { s.ScaleBytes(dst, bytes, 0.0127, -0.4242) },
		} {
			want := integers(r, n)
			got := guarded(t, want)
			run(s, got)
			run(Portable, want)
			equal(t, name, got, want)
		}
	})
}

func TestSGD(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		n := r.IntN(100)
		w, v, g := integers(r, n), integers(r, n), guarded(t, awkward(r, n))
		gotW, gotV := guarded(t, w), guarded(t, v)
		s.SGD(gotW, gotV, g, &SGD{Scale: 2, Decay: 0.25, Momentum: 0.5, VelocityRate: 0.125, GradientRate: 4})
		for i := range w {
			g := 2*g[i] + w[i]/4
			v[i] = v[i]/2 + g
			w[i] -= v[i]/8 + 4*g
		}
		equal(t, "velocity", gotV, v)
		equal(t, "weight", gotW, w)

		v, zero := integers(r, n), make([]float32, n)
		for range 400 {
			s.SGD(make([]float32, n), v, zero, &SGD{Momentum: 0.75})
		}
		equal(t, "velocity after a long decay", v, zero)
	})
}

func TestMaxPool(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		channels := []int{1, 3, 8, 13, 16, 24, 32, 48}[r.IntN(8)]
		p := &Pool{Channels: channels}
		windows, taps := 1+r.IntN(5), 1+r.IntN(9)
		for i := range windows {
			p.Corners = append(p.Corners, int32(i*channels))
		}
		for i := range taps {
			p.Taps = append(p.Taps, int32(i*windows*channels))
		}
		p.Corners, p.Taps = guarded(t, p.Corners), guarded(t, p.Taps)
		n := windows * channels
		image := guarded(t, awkward(r, taps*n))
		got, gotWinners := guarded(t, make([]float32, n)), guarded(t, make([]int32, n))
		want, wantWinners := make([]float32, n), make([]int32, n)
		s.MaxPool(got, gotWinners, image, p)
		Portable.MaxPool(want, wantWinners, image, p)
		equal(t, "pooled", got, want)
		if !slices.Equal(gotWinners, wantWinners) {
			t.Fatalf("winners are %v, want %v", gotWinners, wantWinners)
		}

		grad, wantImage := guarded(t, integers(r, n)), make([]float32, len(image))
		if p.Overlap = r.IntN(2) == 0; p.Overlap {
			copy(wantImage, image)
		}
		for i, tap := range wantWinners {
			wantImage[i+int(tap)] += grad[i]
		}
		s.MaxPoolGrad(image, gotWinners, grad, p)
		equal(t, "gradient", image, wantImage)
	})
}

func TestTranspose(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		rows, cols := 1+r.IntN(35), 1+r.IntN(35)
		dstStep, srcStep := rows+r.IntN(4), cols+r.IntN(4)
		src, want := guarded(t, integers(r, (rows-1)*srcStep+cols)), integers(r, (cols-1)*dstStep+rows)
		got := guarded(t, want)
		for i := range rows * cols {
			want[i%cols*dstStep+i/cols] = src[i/cols*srcStep+i%cols]
		}
		s.Transpose(got, src, rows, cols, dstStep, srcStep)
		equal(t, "transpose", got, want)
	})
}
