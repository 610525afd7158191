package kernel

// Transpose sets dst[c·dstStep + r] to src[r·srcStep + c], for each row r and column c of src.
func (s Set) Transpose(dst, src []float32, rows, cols, dstStep, srcStep int) {
	if rows == 0 || cols == 0 {
		return
	}
	_, _ = dst[(cols-1)*dstStep+rows-1], src[(rows-1)*srcStep+cols-1]
	s = min(s, AVX2)
	wholeRows, wholeCols := s.whole(rows), s.whole(cols)
	for r := 0; r < wholeRows && wholeCols > 0; r += Lanes {
		transpose8(&dst[r], &src[r*srcStep], wholeCols, 4*dstStep, 4*srcStep)
	}
	plainTranspose(dst, src, 0, wholeRows, wholeCols, cols, dstStep, srcStep)
	plainTranspose(dst, src, wholeRows, rows, 0, cols, dstStep, srcStep)
}

func plainTranspose(dst, src []float32, firstRow, rows, firstCol, cols, dstStep, srcStep int) {
	for c := firstCol; c < cols; c++ {
		for r := firstRow; r < rows; r++ {
			dst[c*dstStep+r] = src[r*srcStep+c]
		}
	}
}
