package kernel

import (
	"fmt"
	"testing"
)

// These are at shapes from MobileNetV3, EfficientNet, ConvNeXt, ViT and BERT.

func BenchmarkActivate(b *testing.B) {
	const lines, cols, step = 196, 96, 240
	x := uniform(lines * step)
	dst := make([]float32, lines*cols)
	for f, name := range []string{
		"Identity", "ReLU", "Clip", "Sigmoid", "Tanh", "SiLU", "GELU", "GELUTanh",
		"HardSigmoid", "HardSwish", "Exp", "Erf",
	} {
		measure(b, name, 0, 2*len(dst), func(s Set) { s.Activate(dst, x, Activation{Function: Function(f)}) })
	}
	measure(b, "Sigmoid_lines", 0, 2*len(dst), func(s Set) {
		s.ActivateLines(x, lines, cols, step, Activation{Function: Sigmoid})
	})
}

func BenchmarkDepthwise(b *testing.B) {
	for _, c := range []struct{ window, stride, channels, side int }{
		{3, 1, 16, 112}, {3, 1, 32, 112}, {3, 2, 96, 112}, {3, 1, 144, 56}, {3, 1, 480, 14},
		{5, 2, 144, 56}, {5, 1, 240, 28}, {5, 1, 672, 14}, {5, 1, 1152, 7},
		{7, 1, 96, 56}, {7, 1, 192, 28}, {7, 1, 384, 14}, {7, 1, 768, 7},
	} {
		a := Slide{In: c.side, Out: c.side / c.stride, Size: c.window, Stride: c.stride, Dilation: 1}
		a.Before = c.window / 2
		p := Depthwise{
			Y: a, X: a, Channels: c.channels, WeightStep: c.channels,
			SrcPixel: c.channels, SrcLine: a.In * c.channels, DstPixel: c.channels, DstLine: a.Out * c.channels,
		}
		src, dst, weights := uniform(a.In*p.SrcLine), uniform(a.Out*p.DstLine), uniform(a.Size*a.Size*c.channels)
		name := fmt.Sprintf("%dx%[1]d_by%d_%d_at%d", c.window, c.stride, c.channels, c.side)
		measure(b, name, 2*len(dst)*a.Size*a.Size, 0, func(s Set) {
			s.Depthwise(dst, src, weights, weights, &p, 0, a.Out)
		})
	}
}

func BenchmarkLines(b *testing.B) {
	for _, c := range []struct{ lines, cols int }{{784, 96}, {197, 384}, {197, 197}} {
		x, dst, sums := uniform(c.lines*c.cols), uniform(c.lines*c.cols), uniform(c.cols)
		shape := fmt.Sprintf("_%dx%d", c.lines, c.cols)
		measure(b, "LayerNorm"+shape, 0, 2*len(x), func(s Set) {
			s.LayerNorm(dst, x, x[:c.cols], x, c.lines, c.cols, 1e-6)
		})
		measure(b, "Softmax"+shape, 0, 2*len(x), func(s Set) { s.Softmax(dst, x, c.lines, c.cols, c.cols) })
		measure(b, "AddLines"+shape, 0, len(x), func(s Set) { s.AddLines(sums, x, c.lines, c.cols) })
		measure(b, "Combine"+shape, 0, 2*len(x), func(s Set) { s.Combine(Mul, dst, x, x[:c.cols]) })
	}
}

// Each case is one head, whose q, k and v lie side by side with those of the others.
func BenchmarkAttention(b *testing.B) {
	const width = 384
	for _, c := range []struct {
		tokens, depth int
		mask          []float32
	}{{197, 64, nil}, {128, 32, uniform(128)}, {1370, 64, nil}} {
		p := Attention{
			Queries: c.tokens, Keys: c.tokens, Depth: c.depth, ValueDepth: c.depth, Scale: 0.125,
			DstStep: width, QStep: 3 * width, KStep: 3 * width, VStep: 3 * width,
		}
		x, dst, scratch := uniform(c.tokens*3*width), uniform(c.tokens*width), uniform(AVX512.AttentionScratch(&p))
		measure(b, fmt.Sprintf("%dx%d", c.tokens, c.depth), 4*c.tokens*c.tokens*c.depth, 0, func(s Set) {
			s.Attention(dst, x, x[width:], x[2*width:], c.mask, scratch, &p)
		})
	}
}
