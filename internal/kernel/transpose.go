package kernel

// Transpose sets dst[c·dstStep + r] to src[r·srcStep + c], for each row r and column c of src.
func (s Set) Transpose(dst, src []float32, rows, cols, dstStep, srcStep int) {
	if rows == 0 || cols == 0 {
		return
	}
	_, _ = dst[(cols-1)*dstStep+rows-1], src[(rows-1)*srcStep+cols-1]

	s = min(s, AVX2) // memory bounds it, so there is no wider version
	wholeRows, wholeCols := s.vectorPart(rows), s.vectorPart(cols)
	for r := 0; r < wholeRows && wholeCols > 0; r += Lanes {
		transpose8(&dst[r], &src[r*srcStep], wholeCols, floatBytes*dstStep, floatBytes*srcStep)
	}

	// A strip is left at the right, and one at the bottom. Each inner loop runs along its strip's long side.
	for c := wholeCols; c < cols; c++ {
		line, from := dst[c*dstStep:][:wholeRows], c
		for r := range line {
			line[r] = src[from]
			from += srcStep
		}
	}
	for r := wholeRows; r < rows; r++ {
		to := r
		for _, x := range src[r*srcStep:][:cols] {
			dst[to] = x
			to += dstStep
		}
	}
}
