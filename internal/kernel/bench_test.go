package kernel

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// The benchmarks run on one thread, at shapes from ResNet-50 and the ConvNet, on each set that the machine offers.
// Choose one with a pattern such as -bench '/.*/avx2'. Bytes count what a kernel reads and what it writes.

// measure benchmarks one call of a kernel, which does so many floating-point operations or moves so many floats.
func measure(b *testing.B, name string, flops, floats int, kernel func(Set)) {
	b.Run(name, func(b *testing.B) {
		for _, s := range Offered() {
			b.Run(s.String(), func(b *testing.B) {
				b.SetBytes(int64(floatBytes * floats))
				for b.Loop() {
					kernel(s)
				}
				if flops > 0 {
					b.ReportMetric(float64(flops)*float64(b.N)/b.Elapsed().Seconds()/1e9, "GFLOP/s")
				}
			})
		}
	})
}

// uniform returns n numbers from 0.5 to 1.5, with which no kernel meets a subnormal.
func uniform(n int) []float32 {
	r := rand.New(rand.NewPCG(uint64(n), 0))
	x := make([]float32, n)
	for i := range x {
		x[i] = 0.5 + r.Float32()
	}
	return x
}

// grid returns the offsets of a grid's points, line by line.
func grid(height, width, lineStep, step int) []int32 {
	var offsets []int32
	for y := range height {
		for x := range width {
			offsets = append(offsets, int32(y*lineStep+x*step))
		}
	}
	return offsets
}

// Each case is a convolution of one padded image, by weights that are packed into panels.
func BenchmarkGEMM(b *testing.B) {
	for _, c := range []struct{ window, in, out, side int }{
		{1, 64, 256, 56},
		{1, 1024, 256, 14},
		{1, 512, 2048, 7},
		{3, 64, 64, 56},
		{3, 256, 256, 14},
		{1, 2048, 1024, 1}, // a linear layer on one row
	} {
		line := (c.side + c.window - 1) * c.in
		depth := c.window * c.window * c.in
		image := uniform((c.side + c.window - 1) * line)
		weights := uniform(depth * c.out)
		dst := make([]float32, c.side*c.side*c.out)
		p := GEMM{
			Rows: grid(c.side, c.side, line, c.in), Taps: make([]Tap, c.window), Depth: c.window * c.in,
			AStep: 1, CStep: c.out,
		}

		name := fmt.Sprintf("%dx%[1]d_%dto%d_at%d", c.window, c.in, c.out, c.side)
		measure(b, name, 2*len(dst)*depth, 0, func(s Set) {
			panel := s.Panel()
			p.Cols, p.BStep = panel, panel
			for i := range p.Taps {
				p.Taps[i] = Tap{A: int32(i * line), B: int32(i * p.Depth * panel)}
			}
			for n := 0; n < c.out; n += panel {
				s.GEMM(dst[n:], image, weights[n*depth:], nil, &p)
			}
		})
	}
}

// This is the ConvNet's first layer, on 16 images whose elements alternate in memory.
func BenchmarkInterleavedGEMM(b *testing.B) {
	const images, side, window, out = 16, 28, 3, 3
	const outSide = side - window + 1
	src := uniform(side * side * images)
	weights := uniform(window * window * out * images)
	dst := make([]float32, outSide*outSide*out*images)

	plans := map[int]*GEMM{}
	for _, s := range Offered() {
		width := s.Width()
		p := &GEMM{
			Rows: grid(outSide, outSide, side*width, width), Cols: out * width, Depth: window,
			AStep: width, BStep: out * width, CStep: out * width, Interleave: width,
		}
		for i := range window {
			p.Taps = append(p.Taps, Tap{A: int32(i * side * width), B: int32(i * window * p.BStep)})
		}
		plans[width] = p
	}
	measure(b, "3x3_1to3_at28", 2*len(dst)*window*window, 0, func(s Set) {
		for first := 0; first < images; first += s.Width() {
			s.GEMM(dst[first*outSide*outSide*out:], src[first*side*side:], weights, nil, plans[s.Width()])
		}
	})
}

func BenchmarkPack(b *testing.B) {
	for _, c := range []struct{ rows, cols int }{{128, 256}, {2304, 256}, {512, 2048}} {
		src, dst := uniform(c.rows*c.cols), make([]float32, c.rows*c.cols)
		rows := grid(c.rows, 1, c.cols, 0)
		measure(b, fmt.Sprintf("%dx%d", c.rows, c.cols), 0, 2*len(src), func(s Set) {
			s.Pack(dst, src, rows, c.cols, s.Panel(), c.rows*s.Panel())
		})
	}
}

// Each case is one axis of a transform, for the tiles of a 56×56 image of 64 channels.
func BenchmarkWinogradTransform(b *testing.B) {
	const channels = 64
	for _, c := range []struct {
		name                  string
		sources, dests, tiles int
	}{
		{"F2_input", 4, 4, 28 * 28},
		{"F2_output", 4, 2, 28 * 28},
		{"F4_input", 6, 6, 14 * 14},
		{"F4_output", 6, 4, 14 * 14},
		{"F4_weights", 3, 6, channels},
	} {
		n := c.tiles * channels
		var arrays [][]float32
		for range c.dests + c.sources {
			arrays = append(arrays, uniform(n))
		}
		m := Transform{Matrix: uniform(c.dests * c.sources), Length: channels, Count: c.tiles, DstStep: channels, SrcStep: channels}
		measure(b, c.name, 0, len(arrays)*n, func(s Set) { s.Transform(arrays[:c.dests], arrays[c.dests:], &m) })
	}
}

func BenchmarkBatchNorm(b *testing.B) {
	const channels, n = 256, 56 * 56 * 256
	x, y, dst := uniform(n), uniform(n), make([]float32, n)
	scale, shift, mean := uniform(channels), uniform(channels), uniform(channels)
	sums, products := make([]float32, channels), make([]float32, channels)

	measure(b, "Moments", 0, n, func(s Set) { s.Moments(sums, products, x) })
	measure(b, "Affine", 0, 2*n, func(s Set) { s.Affine(dst, x, nil, scale, shift, true) })
	measure(b, "AffineAdd", 0, 3*n, func(s Set) { s.Affine(dst, x, y, scale, shift, true) })
	measure(b, "NormGradSums", 0, 3*n, func(s Set) { s.NormGradSums(dst, sums, products, y, x, x, scale, shift, mean) })
	measure(b, "NormGrad", 0, 3*n, func(s Set) { s.NormGrad(dst, y, x, mean, scale, shift, scale) })
}

func BenchmarkMaxPool(b *testing.B) {
	const channels, outSide, stride = 64, 56, 2
	for _, window := range []int{2, 3} {
		side := (outSide-1)*stride + window
		line := side * channels
		p := Pool{
			Corners:  grid(outSide, outSide, stride*line, stride*channels),
			Taps:     grid(window, window, line, channels),
			Channels: channels,
			Overlap:  window > stride,
		}
		image, imageGrad := uniform(side*line), make([]float32, side*line)
		pooled, argmax := make([]float32, outSide*outSide*channels), make([]int32, outSide*outSide*channels)
		Portable.MaxPool(pooled, argmax, image, &p)

		name, floats := fmt.Sprintf("%dx%[1]d", window), len(image)+2*len(pooled)
		measure(b, name+"_forward", 0, floats, func(s Set) { s.MaxPool(pooled, argmax, image, &p) })
		measure(b, name+"_backward", 0, floats, func(s Set) { s.MaxPoolGrad(imageGrad, argmax, pooled, &p) })
	}
}

// The weights are those of ResNet-50's largest layer.
func BenchmarkOptimizer(b *testing.B) {
	const n = 3 * 3 * 512 * 512
	weight, first, second, grad := uniform(n), uniform(n), uniform(n), uniform(n)
	sgd := SGD{Scale: 1, Decay: 5e-4, Momentum: 0.9, VelocityRate: 0.01}
	adam := Adam{
		Scale: 1, Beta1: 0.9, OneMinusBeta1: 0.1, Beta2: 0.999, OneMinusBeta2: 0.001,
		WeightScale: 1, StepSize: 0.001, RootScale: 1, Eps: 1e-8,
	}
	measure(b, "SGD", 0, 5*n, func(s Set) { s.SGD(weight, first, grad, &sgd) })
	measure(b, "Adam", 0, 7*n, func(s Set) { s.Adam(weight, first, second, grad, &adam) })
}

func BenchmarkElementwise(b *testing.B) {
	const pixels, channels = 56 * 56, 256
	const n = pixels * channels
	x, y, dst := uniform(n), uniform(n), make([]float32, n)
	measure(b, "ReLU", 0, 2*n, func(s Set) { s.Activate(dst, x, Activation{Function: ReLU}) })
	measure(b, "ReLUGrad", 0, 3*n, func(s Set) { s.ReLUGrad(dst, x, y) })
	measure(b, "Add", 0, 3*n, func(s Set) { s.Add(dst, x, y) })
	measure(b, "Transpose", 0, 2*n, func(s Set) { s.Transpose(dst, x, channels, pixels, channels, pixels) })
}
