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
func (s Set) Activate(dst, x []float32, a Activation) {
	for i, v := range x[:len(dst):len(x)] {
		dst[i] = float32(a.of(float64(v)))
	}
}

// ActivateLines applies a, in place, to the first cols elements of some lines that lie step apart.
func (s Set) ActivateLines(x []float32, lines, cols, step int, a Activation) {
	if a.Function == Identity {
		return
	}
	for i := range lines {
		s.Activate(x[i*step:][:cols], x[i*step:], a)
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
