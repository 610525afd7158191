package kernel

import (
	"math"
	"unsafe"
)

// These kernels work on some lines that lie step apart, in dst as in x, and leave the gaps between them alone.
// dst may be the same slice as x.

// LayerNorm sets each line of dst to (x − mean) / √(variance + eps) × scale + shift.
// scale gives the length of a line. A nil shift means zeros.
func (s Set) LayerNorm(dst, x, scale, shift []float32, lines, step int, eps float32) {
	if s >= AVX2 && lines > 0 && len(scale) > 0 {
		o := s.lineOperands(dst, x, lines, len(scale), step)
		o.scalars = [maxScalars]float32{float32(len(scale)), eps}
		o.setArrays(3, len(scale), scale)
		r := layerNorm
		if shift != nil {
			o.setArrays(4, len(scale), shift)
			r = layerNormShift
		}
		s.run(r, &o)
		return
	}
	for i := range lines {
		layerNormLine(dst[i*step:], x[i*step:][:len(scale)], scale, shift, eps)
	}
}

// spreadOf returns the mean of x, and the inverse of its deviation.
func spreadOf(x []float32, eps float64) (mean, inverse float64) {
	var squares float64
	for _, v := range x {
		mean += float64(v)
	}
	mean /= float64(len(x))
	for _, v := range x {
		squares += (float64(v) - mean) * (float64(v) - mean)
	}
	return mean, 1 / math.Sqrt(squares/float64(len(x))+eps)
}

func layerNormLine(dst, x, scale, shift []float32, eps float32) {
	mean, inverse := spreadOf(x, float64(eps))
	for i, v := range x {
		dst[i] = float32((float64(v)-mean)*inverse) * scale[i]
		if shift != nil {
			dst[i] += shift[i]
		}
	}
}

// Softmax sets each line of dst, of cols elements, to exp(x) over the sum of that.
func (s Set) Softmax(dst, x []float32, lines, cols, step int) {
	if s >= AVX2 && lines > 0 && cols > 0 {
		o := s.lineOperands(dst, x, lines, cols, step)
		s.run(softmax, &o)
		return
	}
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
	s.combine(Add, strided{sums, 0}, strided{sums, 0}, strided{x, step}, lines, len(sums))
}

// tailMarks has a widest vector of marks and then one of zeros, so that a vector with any number of marks lies in it.
var tailMarks = [32]int32{-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1}

// lineOperands returns the operands that the routines on lines share. Those take a line's tail under a mask.
func (s Set) lineOperands(dst, x []float32, lines, cols, step int) operands {
	o := operands{sizes: [maxSizes]int{lines, cols, floatBytes * step}}
	o.setArrays(0, (lines-1)*step+cols, dst, x)
	o.arrays[2] = unsafe.Pointer(&tailMarks[len(tailMarks)/2-cols%s.Width()])
	return o
}
