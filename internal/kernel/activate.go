package kernel

import "math"

// A Function is a kind of [Activation].
type Function uint8

// The functions. The generator, in _asm/activate.go, lists them in the same order.
const (
	Identity Function = iota
	ReLU
	Clip
	Sigmoid
	Tanh
	SiLU
	GELU
	GELUTanh
	HardSigmoid // x/6 + 1/2, clipped to [0, 1]
	HardSwish   // x × HardSigmoid(x)
	Exp
	Erf
)

// An Activation is a function of one number. The zero value is the identity.
type Activation struct {
	Function Function
	Min, Max float32 // of Clip
}

// Activate sets dst to a(x). dst gives the length, and may be x.
//
// Vector code is accurate to two millionths of the result, or of x where a gate is nearly shut. It may flush what
// is nearly subnormal to zero. AVX2 and AVX512 give the same bits, wherever an element lies.
func (s Set) Activate(dst, x []float32, a Activation) {
	if a.Function == Identity {
		copy(dst, x[:len(dst):len(x)])
		return
	}
	s.activate(dst, x, 1, len(dst), 0, a)
}

// ActivateLines applies a, in place, to the first cols elements of some lines that lie step apart.
// It is fastest on lines of four vectors or more.
func (s Set) ActivateLines(x []float32, lines, cols, step int, a Activation) {
	if cols == step {
		lines, cols = 1, lines*cols
	}
	if a.Function != Identity {
		s.activate(x, x, lines, cols, step, a)
	}
}

func (s Set) activate(dst, x []float32, lines, cols, step int, a Activation) {
	if lines == 0 || cols == 0 {
		return
	}
	if s < AVX2 {
		for i := range lines {
			a.portable(dst[i*step:][:cols], x[i*step:])
		}
		return
	}

	done := 0 // columns
	for ; s >= AVX2; s = s.narrower() {
		n := s.vectorPart(cols - done)
		if n > 0 {
			s.activateVectors(dst[done:], x[done:], lines, n, step, a)
		}
		done += n
	}
	for i := 0; i < lines && done < cols; i++ {
		var tail [Lanes]float32 // goes through the vector code too, to be rounded alike
		copy(tail[:], x[i*step:][done:cols])
		AVX2.activateVectors(tail[:], tail[:], 1, Lanes, 0, a)
		copy(dst[i*step:][done:cols], tail[:])
	}
}

// activateVectors takes lines of whole vectors.
func (s Set) activateVectors(dst, x []float32, lines, cols, step int, a Activation) {
	o := operands{
		sizes:   [maxSizes]int{lines, cols / s.Width(), floatBytes * step},
		scalars: [maxScalars]float32{a.Min, a.Max},
	}
	n := (lines-1)*step + cols
	o.arrays[0], o.arrays[1] = startOf(dst, n), startOf(x, n)
	s.run(activations+routine(a.Function-ReLU), &o)
}

func (a Activation) portable(dst, x []float32) {
	x = x[:len(dst):len(x)]
	if a.Function == ReLU { // too common to go through float64
		for i, v := range x {
			dst[i] = max(v, 0)
		}
		return
	}
	for i, v := range x {
		dst[i] = float32(a.of(float64(v)))
	}
}

// of defines the functions.
func (a Activation) of(x float64) float64 {
	finite := max(x, -math.MaxFloat32) // so that a gate of zero gives zero
	switch a.Function {
	case ReLU:
		return max(x, 0)
	case Clip:
		return min(max(x, float64(a.Min)), float64(a.Max))
	case Sigmoid:
		return 1 / (1 + math.Exp(-x))
	case Tanh:
		return math.Tanh(x)
	case SiLU:
		return finite / (1 + math.Exp(-x))
	case GELU:
		return finite * math.Erfc(-x/math.Sqrt2) / 2
	case GELUTanh:
		return finite / (1 + math.Exp(-math.Sqrt(8/math.Pi)*(x+0.044715*x*x*x)))
	case HardSigmoid:
		return min(max(x/6+0.5, 0), 1)
	case HardSwish:
		return finite * min(max(x/6+0.5, 0), 1)
	case Exp:
		return math.Exp(x)
	case Erf:
		return math.Erf(x)
	}
	return x
}
