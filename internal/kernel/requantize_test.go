package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestRequantize(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		p := Requantize{
			Rows: 1 + r.IntN(22), Cols: Lanes * (1 + r.IntN(6)),
			Activation: Activation{Function: Function(r.IntN(int(Erf) + 1)), Min: -2, Max: 3},
			Addend:     Quantization{0.25, uint8(r.IntN(256))},
			Zero:       uint8(r.IntN(256)),
		}
		p.SumStep, p.Step = p.Cols+r.IntN(9), p.Cols+r.IntN(9)
		p.Scale = guarded(t, drawn(p.Cols, func() float32 { return float32(r.IntN(9)-4) / 16 }))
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
		want := make([]float32, size)
		for i := range size {
			m, n := i/p.Step, i%p.Step
			if n >= p.Cols {
				continue
			}
			y := want[i : i+1]
			y[0] = sums[m*p.SumStep+n]*p.Scale[n] + p.Bias[n]
			if p.FloatAddend != nil {
				y[0] += p.FloatAddend[i]
			} else if p.ByteAddend != nil {
				y[0] += float32(int(p.ByteAddend[i])-int(p.Addend.Zero)) * p.Addend.Scale
			}
			s.Activate(y, y, p.Activation)
		}

		p.Floats = guarded(t, make([]float32, size))
		s.Requantize(&p)
		equal(t, "floats", p.Floats, want)

		p.Floats, p.Bytes = nil, guarded(t, make([]byte, size))
		p.Inverses = guarded(t, drawn(p.Cols, func() float32 { return []float32{1, 8, -3, 1e12}[r.IntN(4)] }))
		if r.IntN(2) == 0 {
			_, p.Tolerance = p.Activation.Function.rough()
		}
		s.Requantize(&p)
		for i, y := range want {
			var least, most byte
			if n := i % p.Step; n < p.Cols {
				a, b := level((y-p.Tolerance)*p.Inverses[n], p.Zero), level((y+p.Tolerance)*p.Inverses[n], p.Zero)
				least, most = min(a, b), max(a, b)
			}
			if p.Bytes[i] < least || p.Bytes[i] > most {
				t.Fatalf("byte %d is %d, want %d to %d", i, p.Bytes[i], least, most)
			}
		}
	})
}

func TestRoughGatesStayWithinTheirErrors(t *testing.T) {
	const cols, unit = 16, 1.0 / 1024
	p := Requantize{
		Rows: 1 << 11, Cols: cols, SumStep: cols, Step: cols,
		Scale: slices.Repeat([]float32{unit}, cols), Bias: make([]float32, cols),
	}
	for i := range p.Rows * cols {
		p.Sums = append(p.Sums, int32(i-p.Rows*cols/2))
	}
	p.Floats = make([]float32, len(p.Sums))
	for _, s := range Offered() {
		for _, f := range []Function{SiLU, GELU, GELUTanh} {
			p.Activation.Function = f
			_, p.Tolerance = f.rough()
			s.Requantize(&p)
			for i, got := range p.Floats {
				if want := p.Activation.of(float64(p.Sums[i]) * unit); math.Abs(float64(got)-want) > float64(p.Tolerance) {
					t.Fatalf("%v: function %d gives %v, want %v", s, f, got, want)
				}
			}
		}
	}
}
