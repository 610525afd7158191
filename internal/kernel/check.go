package kernel

import (
	"fmt"
	"slices"
)

// check compares each kernel with its plain version. The inputs are small integers, so the results must be equal.
func (s Set) check() error {
	const rows, cols, size = 11, 96, 11 * 96
	x, y, bytes := make([]float32, size), make([]float32, size), make([]byte, size)
	for i := range x {
		x[i], y[i], bytes[i] = float32(i*7%11-5), float32(i*5%13-6), byte(i*3)
	}
	offsets := make([]int32, rows)
	for i := range offsets {
		offsets[i] = int32(3 * i)
	}
	product := GEMM{Rows: offsets, Cols: cols - Lanes, Taps: []Tap{{0, 0}, {5, 8}}, Depth: 3, AStep: 2, BStep: cols, CStep: cols}
	product.Addend, product.ReLU = y, true
	interleaved := product
	interleaved.Interleave = s.Width()
	pool := Pool{Corners: []int32{0, 64}, Taps: []int32{0, 32}, Channels: 32}

	for _, k := range []struct {
		name string
		run  func(s Set, dst []float32)
	}{
		{"matrix product", func(s Set, dst []float32) { s.GEMM(dst, x, y, x, &product) }},
		{"interleaved product", func(s Set, dst []float32) { s.GEMM(dst, x, y, x, &interleaved) }},
		{"ReLU", func(s Set, dst []float32) { s.ReLU(dst, x) }},
		{"ReLU gradient", func(s Set, dst []float32) { s.ReLUGrad(dst, x, y) }},
		{"add", func(s Set, dst []float32) { s.Add(dst, x, y) }},
		{"SGD", func(s Set, dst []float32) {
			copy(dst, y)
			s.SGD(dst, slices.Clone(x), y, &SGD{Scale: 2, Decay: 2, Momentum: 0.25, VelocityRate: 0.5, GradientRate: 4})
		}},
		{"Adam", func(s Set, dst []float32) {
			copy(dst, y)
			s.Adam(dst, slices.Clone(x), make([]float32, size), y, &Adam{Scale: 1, WeightScale: 0.5, Beta1: 0.5, OneMinusBeta1: 0.5, OneMinusBeta2: 0.25, RootScale: 2, Eps: 1, StepSize: 2})
		}},
		{"scale and shift", func(s Set, dst []float32) { s.Affine(dst, x, y, x[:cols], y[:cols], true) }},
		{"moments", func(s Set, dst []float32) { s.Moments(dst[:cols], dst[cols:], x) }},
		{"gate", func(s Set, dst []float32) {
			s.NormGradSums(dst[2*cols:], dst[:cols], dst[cols:], x, y, x, x[1:], y[2:], x[3:])
		}},
		{"batch norm gradient", func(s Set, dst []float32) { s.NormGrad(dst, x, y, x[:cols], y[1:], x[2:], y[3:]) }},
		{"packing", func(s Set, dst []float32) { s.Pack(dst, x, offsets, 48, 32, 32*rows) }},
		{"mixing", func(s Set, dst []float32) {
			s.Transform([][]float32{dst, dst[32:]}, [][]float32{x, y, x[5:]}, &Transform{Matrix: y, Length: 32, Count: 3, DstStep: 64, SrcStep: 7})
		}},
		{"byte scaling", func(s Set, dst []float32) { s.ScaleBytes(dst, bytes, 2, -3) }},
		{"transpose", func(s Set, dst []float32) { s.Transpose(dst, x, 16, 24, 16, 24) }},
		{"max pool", func(s Set, dst []float32) {
			winners := make([]int32, 64)
			s.MaxPool(dst, winners, x, &pool)
			s.MaxPoolGrad(dst[64:], winners, y, &pool)
		}},
	} {
		got, want := make([]float32, size), make([]float32, size)
		k.run(s, got)
		k.run(Portable, want)
		if !slices.Equal(got, want) {
			return fmt.Errorf("its %s kernel gave a wrong result", k.name)
		}
	}
	return s.checkPixels(bytes)
}

func (s Set) checkPixels(src []byte) error {
	for _, k := range []struct {
		name string
		run  func(s Set, dst []byte)
	}{
		{"blend", func(s Set, dst []byte) { s.Blend(dst[:70], src, 75, []int32{1e6, 2e6, 12e5}) }},
		{"byte transpose", func(s Set, dst []byte) { s.TransposeBytes(dst, src, 19, 21, 20, 23) }},
		{"upsampling", func(s Set, dst []byte) { s.Upsample(dst, src[70:110], src, 8, 7) }},
		{"colour", func(s Set, dst []byte) { s.RGB(dst, src[:90], src[101:], src[222:]) }},
	} {
		got, want := make([]byte, len(src)), make([]byte, len(src))
		k.run(s, got)
		k.run(Portable, want)
		if !slices.Equal(got, want) {
			return fmt.Errorf("its %s kernel gave a wrong result", k.name)
		}
	}
	return nil
}
