package kernel

import "math"

// ActivateGrad sets dst to grad times the slope of a at x. dst gives the length, and may be either of them.
// At a corner, the slope is that of the outer side, as in PyTorch. For ReLU, x may as well be the result.
//
// Vector code gets a slope right to two millionths of 1, or of itself if it is greater.
// AVX2 and AVX512 give the same bits, wherever an element lies.
func (s Set) ActivateGrad(dst, grad, x []float32, a Activation) {
	grad, x = grad[:len(dst):len(grad)], x[:len(dst):len(x)]
	switch {
	case a.Function == Identity:
		copy(dst, grad)
		return
	case a.Function == ReLU:
		s.ReLUGrad(dst, grad, x)
		return
	case s < AVX2:
		for i, v := range x {
			dst[i] = float32(float64(grad[i]) * a.slope(float64(v)))
		}
		return
	}

	for ; s >= AVX2; s = s.narrower() {
		n := s.vectorPart(len(dst))
		if n > 0 {
			s.activateGradVectors(dst[:n], grad, x, a)
		}
		dst, grad, x = dst[n:], grad[n:], x[n:]
	}
	if len(dst) > 0 {
		var gradTail, xTail [Lanes]float32 // go through the vector code too, to be rounded alike
		copy(gradTail[:], grad)
		copy(xTail[:], x)
		AVX2.activateGradVectors(gradTail[:], gradTail[:], xTail[:], a)
		copy(dst, gradTail[:])
	}
}

// activateGradVectors takes whole vectors.
func (s Set) activateGradVectors(dst, grad, x []float32, a Activation) {
	n := len(dst)
	o := operands{sizes: [maxSizes]int{n / s.Width()}, scalars: [maxScalars]float32{a.Min, a.Max}}
	o.arrays[0], o.arrays[1], o.arrays[2] = startOf(dst, n), startOf(grad, n), startOf(x, n)
	s.run(activationGrads+routine(a.Function-Clip), &o)
}

// slope defines the derivatives of the functions from Clip on.
func (a Activation) slope(x float64) float64 {
	finite := min(max(x, -math.MaxFloat32), math.MaxFloat32) // so that a flat gate gives zero
	switch a.Function {
	case Clip:
		return indicator(float64(a.Min) < x && x < float64(a.Max))
	case Sigmoid:
		gate := a.of(x)
		return gate * (1 - gate)
	case Tanh:
		y := math.Tanh(x)
		return 1 - y*y
	case SiLU:
		return gatedSlope(x, finite)
	case GELU:
		return math.Erfc(-x/math.Sqrt2)/2 + finite*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi)
	case GELUTanh:
		k, cubic := math.Sqrt(8/math.Pi), 0.044715*finite*finite*finite
		return gatedSlope(k*(finite+cubic), k*(finite+3*cubic))
	case HardSigmoid:
		return indicator(math.Abs(x) < 3) / 6
	case HardSwish:
		if math.Abs(x) < 3 {
			return x/3 + 0.5
		}
		return indicator(x > 0)
	case Exp:
		return math.Exp(x)
	default:
		return 2 / math.SqrtPi * math.Exp(-x*x)
	}
}

// gatedSlope returns the slope of x × sigmoid(u), given u, and x times the slope of u.
func gatedSlope(u, xTimesSlope float64) float64 {
	gate := 1 / (1 + math.Exp(-u))
	return gate * (1 + xTimesSlope*(1-gate))
}

func indicator(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
