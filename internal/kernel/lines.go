package kernel

import "math"

// These kernels work on some lines that lie step apart, in dst as in x, and leave the gaps between them alone.
// dst may be the same slice as x.

// LayerNorm sets each line of dst to (x − mean) / √(variance + eps) × scale + shift.
// scale gives the length of a line. A nil shift means zeros.
func (s Set) LayerNorm(dst, x, scale, shift []float32, lines, step int, eps float32) {
	for i := range lines {
		layerNormLine(dst[i*step:], x[i*step:][:len(scale)], scale, shift, eps)
	}
}

func layerNormLine(dst, x, scale, shift []float32, eps float32) {
	var mean, squares float64
	for _, v := range x {
		mean += float64(v)
	}
	mean /= float64(len(x))
	for _, v := range x {
		squares += (float64(v) - mean) * (float64(v) - mean)
	}
	inverse := 1 / math.Sqrt(squares/float64(len(x))+float64(eps))
	for i, v := range x {
		dst[i] = float32((float64(v)-mean)*inverse) * scale[i]
		if shift != nil {
			dst[i] += shift[i]
		}
	}
}

// Softmax sets each line of dst, of cols elements, to exp(x) over the sum of that.
func (s Set) Softmax(dst, x []float32, lines, cols, step int) {
	for i := range lines {
		softmaxLine(dst[i*step:][:cols], x[i*step:][:cols])
	}
}

func softmaxLine(dst, x []float32) {
	top, sum := float32(math.Inf(-1)), 0.0
	for _, v := range x {
		top = max(top, v)
	}
	for i, v := range x {
		e := math.Exp(float64(v - top))
		dst[i] = float32(e)
		sum += e
	}
	for i := range dst {
		dst[i] /= float32(sum)
	}
}

// AddLines adds each line of x in turn to sums, which gives their length. Every set gives the same bits.
func (s Set) AddLines(sums, x []float32, lines, step int) {
	for i := range lines {
		s.Add(sums, sums, x[i*step:])
	}
}
