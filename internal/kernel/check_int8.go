package kernel

// integerCases covers the kernels of integer layers, which are exact.
func integerCases(y []float32, bytes []byte) []checkCase[byte] {
	const depth, cols = 24, 56
	rows, sums := make([]int32, checkRows), make([]int32, checkRows*SumStep)
	for i := range rows {
		rows[i] = int32(7 * i)
	}
	scale := make([]float32, cols)
	for i := range scale {
		scale[i] = float32(i%3+1) / 1024
	}
	return []checkCase[byte]{
		{"integer GEMM", func(s Set, dst []byte) {
			weights := make([]int16, cols*depth)
			for i := range weights {
				weights[i] = int16(i*37%256-128) >> (i % depth / quad) // some steps saturate, and some form a run
			}
			for first := 0; first < cols; first += s.IntPanelCols() {
				panel := s.PackInts(weights[first*depth:min(first+s.IntPanelCols(), cols)*depth], depth, 100)
				s.IntGEMM(sums[first:], bytes, rows, &panel, nil)
			}
			s.Requantize(&Requantize{
				Rows: checkRows, Cols: cols, Sums: sums, SumStep: SumStep, Scale: scale, Bias: y,
				ByteAddend: bytes, Addend: Quantization{0.25, 9}, Activation: Activation{Function: ReLU},
				Bytes: dst, Inverses: y, Zero: 3, Step: checkCols,
			})
		}},
	}
}
