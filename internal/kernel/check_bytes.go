package kernel

// byteCases covers the other kernels on quantized bytes, which are exact too.
func byteCases(x []float32, bytes []byte) []checkCase[byte] {
	const channels = 80 // four vectors and one more, on the widest set
	q, floats := Quantization{Scale: 0.4, Zero: 9}, make([]float32, channels)
	return []checkCase[byte]{
		{"quantizing", func(s Set, dst []byte) {
			s.Quantize(dst[:channels], x, q)
			s.QuantizeRGB(dst[channels:][:3*channels], x, 101, q)
		}},
		{"dequantizing", func(s Set, dst []byte) {
			s.Dequantize(floats, bytes, q)
			Portable.Quantize(dst[:channels], floats, q)
		}},
		{"gate", func(s Set, dst []byte) { s.Gate(dst[:2*channels], bytes, x[:channels], 100, 120) }},
		{"byte pool", func(s Set, dst []byte) {
			s.SumBytes(floats, bytes[:3*channels], 100)
			Portable.Quantize(dst[:channels], floats, Quantization{Scale: 3, Zero: 100})
			pool := Pool{Corners: []int32{0, 50}, Taps: []int32{0, 33, 90}, Channels: channels}
			s.MaxPoolBytes(dst[channels:], bytes, &pool)
		}},
		{"integer depthwise", func(s Set, dst []byte) {
			y := Slide{In: 1, Out: 1, Size: 1, Stride: 1, Dilation: 1}
			across := Slide{In: 11, Out: 11, Size: 3, Stride: 1, Dilation: 1, Before: 1}
			weights, sums := make([]int16, 3*channels), make([]int32, across.Out*channels)
			for i := range weights {
				weights[i] = int16(i*37%256 - 128)
			}
			d := s.NewIntDepthwise(y, across, channels, q.Zero, weights)
			d.Sums(sums, make([]int32, d.RingSize()), bytes, 0, d.Strip, 0, 1, false)
			for i, sum := range sums {
				dst[i] = byte(sum % 251)
			}
		}},
	}
}
