package kernel

// A LayerNormGrad describes the gradients of a [Set.LayerNorm] on some lines that lie Step apart.
type LayerNormGrad struct {
	Lines, Step int
	Eps         float64
	Scale       []float32 // gives the length of a line
	Addend      []float32 // laid out as dst, to which it is added; nil means zeros

	// The gradients of the scale and of the shift are added to these.
	ScaleSums, ShiftSums []float32
}

// LayerNormGrad sets dst to the gradient of x, given that of the result. dst may be grad, x or the addend.
func (s Set) LayerNormGrad(dst, grad, x []float32, p *LayerNormGrad) {
	cols := len(p.Scale)
	if s < AVX2 || p.Lines == 0 || cols == 0 {
		for first := 0; first < p.Lines && cols > 0; first += linesTogether {
			p.portable(dst, grad, x, first, min(linesTogether, p.Lines-first))
		}
		return
	}
	o, r, n := s.lineOperands(dst, x, p.Lines, cols, p.Step), layerNormGrad, (p.Lines-1)*p.Step+cols
	o.scalars = [maxScalars]float32{float32(cols), float32(p.Eps)}
	o.setArrays(3, n, grad)
	o.setArrays(4, cols, p.Scale, p.ScaleSums, p.ShiftSums)
	if p.Addend != nil {
		o.setArrays(7, n, p.Addend)
		r = layerNormGradAdd
	}
	s.run(r, &o)
}

// linesTogether is the most lines whose terms the plain kernel sums in float64.
const linesTogether = 64

// portable defines the kernel, for some lines from first on.
func (p *LayerNormGrad) portable(dst, grad, x []float32, first, lines int) {
	var means, inverses [linesTogether]float64
	for line := range lines {
		means[line], inverses[line] = spreadOf(x[(first+line)*p.Step:][:len(p.Scale)], p.Eps)
	}
	for i := range p.Scale {
		var sum, product float64
		for line := range lines {
			at := (first+line)*p.Step + i
			sum += float64(grad[at])
			product += float64(grad[at]) * (float64(x[at]) - means[line]) * inverses[line]
		}
		p.ShiftSums[i] += float32(sum)
		p.ScaleSums[i] += float32(product)
	}
	for line := range lines {
		p.inputGrad(dst, grad, x, (first+line)*p.Step, means[line], inverses[line])
	}
}

// inputGrad writes the line of dst that begins at an offset.
func (p *LayerNormGrad) inputGrad(dst, grad, x []float32, at int, mean, inverse float64) {
	grad, x = grad[at:], x[at:][:len(p.Scale)]
	var sum, product float64
	for i, v := range x {
		scaled := float64(grad[i]) * float64(p.Scale[i])
		sum += scaled
		product += scaled * (float64(v) - mean) * inverse
	}
	for i, v := range x {
		common := (sum + product*(float64(v)-mean)*inverse) / float64(len(x))
		result := float32(inverse * (float64(grad[i])*float64(p.Scale[i]) - common))
		if p.Addend != nil {
			result += p.Addend[at+i]
		}
		dst[at+i] = result
	}
}
