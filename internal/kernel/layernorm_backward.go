package kernel

// A LayerNormGrad describes the gradients of a [Set.LayerNorm] on some lines that lie Step apart.
type LayerNormGrad struct {
	Lines, Step int
	Eps         float32
	Scale       []float32 // gives the length of a line
	Addend      []float32 // laid out as dst, to which it is added; nil means zeros

	// The gradients of the scale and of the shift are added to these, line by line.
	ScaleSums, ShiftSums []float32
}

// LayerNormGrad sets dst to the gradient of x, given that of the result. dst may be grad, x or the addend.
func (s Set) LayerNormGrad(dst, grad, x []float32, p *LayerNormGrad) {
	cols := len(p.Scale)
	if s < AVX2 || p.Lines == 0 || cols == 0 {
		for i := range p.Lines {
			p.line(dst, grad, x, i*p.Step)
		}
		return
	}
	o, r, n := s.lineOperands(dst, x, p.Lines, cols, p.Step), layerNormGrad, (p.Lines-1)*p.Step+cols
	o.scalars = [maxScalars]float32{float32(cols), p.Eps}
	o.setArrays(3, n, grad)
	o.setArrays(4, cols, p.Scale, p.ScaleSums, p.ShiftSums)
	if p.Addend != nil {
		o.setArrays(7, n, p.Addend)
		r = layerNormGradAdd
	}
	s.run(r, &o)
}

// line defines the kernel, for the line that begins at an offset.
func (p *LayerNormGrad) line(dst, grad, x []float32, at int) {
	grad, x = grad[at:], x[at:][:len(p.Scale)]
	mean, inverse := spreadOf(x, p.Eps)
	var sum, product float64
	for i, v := range x {
		scaled := float64(grad[i]) * float64(p.Scale[i])
		sum += scaled
		product += scaled * (float64(v) - mean) * inverse
	}
	for i, v := range x {
		g, z := grad[i], (float64(v)-mean)*inverse
		p.ScaleSums[i] += g * float32(z)
		p.ShiftSums[i] += g
		result := float32(inverse * (float64(g)*float64(p.Scale[i]) - (sum+product*z)/float64(len(x))))
		if p.Addend != nil {
			result += p.Addend[at+i]
		}
		dst[at+i] = result
	}
}
