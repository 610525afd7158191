package kernel

// In these kernels, dst gives the length. It may be the same slice as a source, but must not otherwise overlap one.
// Each begins by cutting its sources to that length, which panics if one is too short.

// ReLUGrad sets dst to grad where ReLU's result y is positive or NaN, and to zero elsewhere.
func (s Set) ReLUGrad(dst, grad, y []float32) {
	grad, y = grad[:len(dst):len(grad)], y[:len(dst):len(y)]
	n := s.vectorPart(len(dst))
	if n > 0 {
		s.reluGrad(&dst[0], &grad[0], &y[0], n)
	}
	for i := n; i < len(dst); i++ {
		if y[i] <= 0 {
			dst[i] = 0
		} else {
			dst[i] = grad[i]
		}
	}
}

// Add sets dst to x + y.
func (s Set) Add(dst, x, y []float32) {
	s.combine(Add, strided{dst, 0}, strided{x, 0}, strided{y, 0}, 1, len(dst))
}

// ScaleBytes sets dst to src × scale + shift, with the same bits on every set.
func (s Set) ScaleBytes(dst []float32, src []byte, scale, shift float32) {
	src = src[:len(dst):len(src)]
	n := s.vectorPart(len(dst))
	if n > 0 {
		s.scaleBytes(&dst[0], &src[0], n, scale, shift)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = float32(float32(src[i])*scale) + shift // the conversion forbids a fused multiply-add
	}
}
