package kernel

import "unsafe"

// A Quantization says what bytes stand for: q is (q − Zero) × Scale.
type Quantization struct {
	Scale float32
	Zero  uint8
}

// A Requantize describes how an integer layer finishes a block of its sums. For each row m and column n:
//
//	y = Activation(sum × Scale[n] + Bias[n] + addend)
//
// It writes y, or quantizes it to a byte. Of Floats and Bytes, one is nil; of the addend's two, both may be.
// The result may lie over the addend. Every set gives the same bits, but for the activation's rounding.
type Requantize struct {
	Rows, Cols int // Cols is a multiple of Lanes

	Sums    []int32
	SumStep int

	Scale, Bias []float32

	FloatAddend []float32
	ByteAddend  []byte
	Addend      Quantization // of ByteAddend

	Activation Activation
	Tolerance  float32 // the error that a quicker form of the activation may have

	Floats []float32
	Bytes  []byte
	Step   int // between the rows of the result, and of the addend

	// A byte is y × Inverses[n], rounded to even, plus Zero, and clipped. NaN gives 0.
	Inverses []float32
	Zero     uint8
}

// The flags that tell the vector code which slices there are. The generator has the same.
const (
	floatAddend = 1 << iota
	byteAddend
	byteResult
)

// rough returns the number of a quicker form of f, and its greatest error. The generator lists them after Erf.
func (f Function) rough() (Function, float32) {
	switch f {
	case SiLU:
		return Erf + 1, 1.6e-4
	case GELU:
		return Erf + 2, 3e-6
	case GELUTanh:
		return Erf + 3, 1e-5
	}
	return f, 0
}

// Requantize computes p.
func (s Set) Requantize(p *Requantize) {
	if p.Rows == 0 {
		return
	}
	done := 0 // columns
	if s == NEON && p.Activation.Function > Clip {
		s = Portable
	}
	for ; s > Portable && done < p.Cols; s = s.narrower() {
		if n := (p.Cols - done) &^ (s.Width() - 1); n > 0 {
			s.requantizeVectors(p, done, n)
			done += n
		}
	}
	if done < p.Cols {
		p.portable(done)
	}
}

// span returns the address of an array's element. It panics unless n follow from there.
func span[T any](a []T, first, n int) unsafe.Pointer {
	_ = a[first+n-1]
	return unsafe.Pointer(&a[first])
}

func (s Set) requantizeVectors(p *Requantize, first, cols int) {
	var o operands
	flags, sums, results := 0, (p.Rows-1)*p.SumStep+cols, (p.Rows-1)*p.Step+cols
	o.arrays[0] = span(p.Sums, first, sums)
	o.arrays[1], o.arrays[2] = span(p.Scale, first, cols), span(p.Bias, first, cols)
	if p.FloatAddend != nil {
		o.arrays[3], flags = span(p.FloatAddend, first, results), flags|floatAddend
	} else if p.ByteAddend != nil {
		o.arrays[3], flags = span(p.ByteAddend, first, results), flags|byteAddend
	}
	if p.Bytes == nil {
		o.arrays[4] = span(p.Floats, first, results)
	} else {
		o.arrays[4], flags = span(p.Bytes, first, results), flags|byteResult
		o.arrays[5] = span(p.Inverses, first, cols)
	}
	o.sizes = [maxSizes]int{p.Rows, cols, p.SumStep, p.Step, flags}
	o.scalars = [maxScalars]float32{
		p.Activation.Min, p.Activation.Max, p.Addend.Scale, integer(int(p.Addend.Zero)), twice(p.Zero),
	}
	function, worst := p.Activation.Function.rough()
	if worst > p.Tolerance {
		function = p.Activation.Function
	}
	s.requantize(function, &o)
}

// portable computes the columns from first on.
func (p *Requantize) portable(first int) {
	// A float64 holds the product exactly, so this rounds as a fused multiply-add does, in all but one case in 2²⁹.
	fma := func(a, b, c float32) float32 { return float32(float64(a)*float64(b) + float64(c)) }
	for m := range p.Rows {
		for n := first; n < p.Cols; n++ {
			y := fma(float32(p.Sums[m*p.SumStep+n]), p.Scale[n], p.Bias[n])
			i := m*p.Step + n
			if p.FloatAddend != nil {
				y += p.FloatAddend[i]
			} else if p.ByteAddend != nil {
				y = fma(float32(p.ByteAddend[i])-float32(p.Addend.Zero), p.Addend.Scale, y)
			}
			y = float32(p.Activation.of(float64(y)))
			if p.Bytes == nil {
				p.Floats[i] = y
			} else {
				p.Bytes[i] = level(y*p.Inverses[n], p.Zero)
			}
		}
	}
}
