package kernel

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// The shape of the inputs on which a set is checked.
const (
	checkRows = 11
	checkCols = 96
	checkSize = checkRows * checkCols
)

// A checkCase runs one kernel on fixed inputs, and leaves its results in dst, which has checkSize zeros.
type checkCase[T comparable] struct {
	name string
	run  func(s Set, dst []T)
}

// check compares each of the set's kernels with its portable version, to catch a processor or an emulator that
// claims instructions which it gets wrong. The inputs are small integers, so most results must be equal.
func (s Set) check() error {
	x := make([]float32, checkSize)
	y := make([]float32, checkSize)
	bytes := make([]byte, checkSize)
	for i := range checkSize {
		x[i] = float32(i*7%11 - 5)
		y[i] = float32(i*5%13 - 6)
		bytes[i] = byte(i * 3)
	}

	return errors.Join(
		compareWithPortable(s, slices.Concat(floatCases(s.Width(), x, y, bytes), layerCases(x, y)), same),
		compareWithPortable(s, roundedCases(x, y), nearlySame),
		compareWithPortable(s, pixelCases(bytes), same),
		compareWithPortable(s, slices.Concat(integerCases(y, bytes), byteCases(x, bytes)), same),
	)
}

func same[T comparable](got, want T) bool { return got == want }

func nearlySame(got, want float32) bool {
	return math.Abs(float64(got-want)) <= 1e-5*(1+math.Abs(float64(want)))
}

func compareWithPortable[T comparable](s Set, cases []checkCase[T], agree func(got, want T) bool) error {
	for _, c := range cases {
		got, want := make([]T, checkSize), make([]T, checkSize)
		c.run(s, got)
		c.run(Portable, want)
		if !slices.EqualFunc(got, want, agree) {
			return fmt.Errorf("its %s kernel gave a wrong result", c.name)
		}
	}
	return nil
}

// floatCases covers the kernels that write floats, for a set whose vectors have the given width.
func floatCases(width int, x, y []float32, bytes []byte) []checkCase[float32] {
	const cols = checkCols
	rows := make([]int32, checkRows)
	for i := range rows {
		rows[i] = int32(3 * i)
	}
	gemm := GEMM{
		Rows: rows, Cols: cols - Lanes, Taps: []Tap{{0, 0}, {5, 8}}, Depth: 3,
		AStep: 2, BStep: cols, CStep: cols,
		Addend: y, ReLU: true,
	}
	interleaved := gemm
	interleaved.Interleave = width

	return []checkCase[float32]{
		{"GEMM", func(s Set, dst []float32) { s.GEMM(dst, x, y, x, &gemm) }},
		{"interleaved GEMM", func(s Set, dst []float32) { s.GEMM(dst, x, y, x, &interleaved) }},
		{"ReLU gradient", func(s Set, dst []float32) { s.ReLUGrad(dst, x, y) }},
		{"SGD", func(s Set, dst []float32) {
			step := SGD{Scale: 2, Decay: 2, Momentum: 0.25, VelocityRate: 0.5, GradientRate: 4}
			copy(dst, y)
			s.SGD(dst, slices.Clone(x), y, &step)
		}},
		{"Adam", func(s Set, dst []float32) {
			step := Adam{
				Scale: 1, Beta1: 0.5, OneMinusBeta1: 0.5, OneMinusBeta2: 0.25,
				WeightScale: 0.5, StepSize: 2, RootScale: 2, Eps: 1,
			}
			copy(dst, y)
			s.Adam(dst, slices.Clone(x), make([]float32, checkSize), y, &step)
		}},
		{"scale and shift", func(s Set, dst []float32) { s.Affine(dst, x, y, x[:cols], y[:cols], true) }},
		{"moments", func(s Set, dst []float32) { s.Moments(dst[:cols], dst[cols:], x) }},
		{"batch norm gradient sums", func(s Set, dst []float32) {
			s.NormGradSums(dst[2*cols:], dst[:cols], dst[cols:], x, y, x, x[1:], y[2:], x[3:])
		}},
		{"batch norm gradient", func(s Set, dst []float32) { s.NormGrad(dst, x, y, x[:cols], y[1:], x[2:], y[3:]) }},
		{"packing", func(s Set, dst []float32) { s.Pack(dst, x, rows, 48, 32, 32*checkRows) }},
		{"Winograd transform", func(s Set, dst []float32) {
			transform := Transform{Matrix: y, Length: 32, Count: 3, DstStep: 64, SrcStep: 7}
			s.Transform([][]float32{dst, dst[32:]}, [][]float32{x, y, x[5:]}, &transform)
		}},
		{"byte scaling", func(s Set, dst []float32) { s.ScaleBytes(dst, bytes, 2, -3) }},
		{"transpose", func(s Set, dst []float32) { s.Transpose(dst, x, 16, 24, 16, 24) }},
		{"max pool", func(s Set, dst []float32) {
			pool := Pool{Corners: []int32{0, 64}, Taps: []int32{0, 32}, Channels: 32}
			argmax := make([]int32, 64)
			s.MaxPool(dst, argmax, x, &pool)
			s.MaxPoolGrad(dst[64:], argmax, y, &pool)
		}},
	}
}

// layerCases covers the kernels of layers that are exact on integers.
func layerCases(x, y []float32) []checkCase[float32] {
	const channels = 24
	return []checkCase[float32]{
		{"arithmetic", func(s Set, dst []float32) {
			for op := range Max + 1 {
				s.Combine(op, dst[int(op)*checkCols:][:checkCols], x, []float32{4})
			}
		}},
		{"depthwise", func(s Set, dst []float32) {
			for dilation := 1; dilation <= 2; dilation++ { // with and without a routine for its lines
				p := Depthwise{
					Y:        Slide{In: 2, Out: 1, Size: 2, Stride: 1, Dilation: 1},
					X:        Slide{In: 10, Out: 10, Size: 3, Stride: 1, Dilation: dilation, Before: 1},
					Channels: channels, SrcPixel: channels, SrcLine: 10 * channels,
					DstPixel: channels, WeightStep: channels,
				}
				s.Depthwise(dst[dilation*10*channels:], x, y, x, &p, 0, 1)
				s.DepthwiseGrad(dst, x, y, &p, 0, 1)
			}
		}},
	}
}

// roundedCases covers the kernels whose vector code rounds otherwise than the plain.
func roundedCases(x, y []float32) []checkCase[float32] {
	const cols = 77 // which leaves a tail
	scratch, resultGrad := make([]float32, checkSize), []float32{1, 0, 0.5, -1, 0, 1}
	attention := Attention{
		Queries: 3, Keys: 5, Depth: 2, ValueDepth: 2, Scale: 0.25,
		DstStep: 2, QStep: 2, KStep: 3, VStep: 4,
	}
	return []checkCase[float32]{
		{"activation", func(s Set, dst []float32) {
			for f := range Erf + 1 {
				s.Activate(dst[int(f)*cols:][:cols], x, Activation{Function: f, Min: -2, Max: 3})
			}
		}},
		{"activation gradient", func(s Set, dst []float32) {
			for f := range Erf + 1 {
				s.ActivateGrad(dst[int(f)*cols:][:cols], y, x, Activation{Function: f, Min: -2, Max: 3})
			}
		}},
		{"activation after a batch norm", func(s Set, dst []float32) {
			const channels = 48
			for i, f := range afterAffine {
				dst, a := dst[4*i*channels:], Activation{Function: f, Min: -2, Max: 3}
				s.AffineActivate(dst[:2*channels], x, x[:channels], y, a)
				s.AffineActivateGrad(dst[2*channels:][:2*channels], x, x, x[:channels], y, scratch, a)
			}
		}},
		{"layer norm", func(s Set, dst []float32) { s.LayerNorm(dst, x, y[:cols], x, 2, checkCols, 1) }},
		{"layer norm gradient", func(s Set, dst []float32) {
			p := LayerNormGrad{Lines: 2, Step: cols, Eps: 1, Scale: y[:cols], ScaleSums: dst, ShiftSums: dst[cols:]}
			s.LayerNormGrad(dst[2*cols:], y[1:], x, &p)
			p.Addend = x
			s.LayerNormGrad(dst[4*cols:], y[1:], x, &p)
		}},
		{"softmax", func(s Set, dst []float32) { s.Softmax(dst, x, 2, cols, checkCols) }},
		{"attention", func(s Set, dst []float32) { s.Attention(dst, x, y, x, y, scratch, &attention) }},
		{"attention gradient", func(s Set, dst []float32) {
			s.AttentionGrad(resultGrad, scratch, &AttentionGrad{
				Attention: attention, Q: x, K: y, V: x, Mask: y,
				QGrad: dst, KGrad: dst[6:], VGrad: dst[16:], QGradStep: 2, KGradStep: 2, VGradStep: 2,
			})
		}},
	}
}

// pixelCases covers the kernels that write bytes.
func pixelCases(src []byte) []checkCase[byte] {
	blocks := make([]int16, 5*BlockSize)
	for i := range blocks {
		blocks[i] = int16(src[i]%11) - 5
	}
	return []checkCase[byte]{
		{"blend", func(s Set, dst []byte) {
			s.Blend(dst, src, 70, []Window{{0, 3, 0}, {2, 2, 1}}, []int32{1e6, 2e6, 12e5})
		}},
		{"byte transpose", func(s Set, dst []byte) { s.TransposeBytes(dst, src, 19, 21, 20, 23) }},
		{"upsampling", func(s Set, dst []byte) {
			s.Upsample(dst, src[70:110], src, 8, 7)
			s.UpsampleHeight(dst[80:], src[70:140], src, 1)
		}},
		{"colour", func(s Set, dst []byte) { s.RGB(dst, src[:90], src[101:], src[222:]) }},
		{"inverse DCT", func(s Set, dst []byte) {
			for _, side := range []int{8, 4, 2} {
				s.InverseDCT(dst[5*side:], 80, side, blocks, (*[BlockSize]int16)(blocks[7:]))
			}
		}},
	}
}
