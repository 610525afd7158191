package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// someSlide mostly draws the windows that have routines of their own.
func someSlide(r *rand.Rand, most int) Slide {
	a := Slide{In: 1 + r.IntN(most), Size: 1 + r.IntN(7), Stride: 1 + r.IntN(2), Dilation: 1}
	if r.IntN(4) == 0 {
		a.Size, a.Stride, a.Dilation = 1+r.IntN(8), 1+r.IntN(3), 1+r.IntN(3)
	}
	a.Before = r.IntN(a.Size+2) - 1
	a.Out = 1 + r.IntN(a.In/a.Stride+a.Size) // the last windows may be all padding
	return a
}

func someDepthwise(r *rand.Rand) Depthwise {
	p := Depthwise{Y: someSlide(r, 8), X: someSlide(r, 30), Channels: (1 + r.IntN(5)) * []int{3, 8, 8}[r.IntN(3)]}
	p.SrcPixel, p.DstPixel, p.WeightStep = p.Channels+r.IntN(3), p.Channels+r.IntN(3), p.Channels+r.IntN(3)
	p.SrcLine, p.DstLine = p.X.In*p.SrcPixel+r.IntN(3), p.X.Out*p.DstPixel+r.IntN(3)
	return p
}

func TestDepthwiseOfALargeImage(t *testing.T) {
	const side, channels = 100, 32
	r := rand.New(rand.NewPCG(1, 0))
	a := Slide{In: side, Out: side / 2, Size: 3, Stride: 2, Dilation: 1, Before: 1}
	p := Depthwise{
		Y: a, X: a, Channels: channels, WeightStep: channels,
		SrcPixel: channels, SrcLine: a.In * channels, DstPixel: channels, DstLine: a.Out * channels,
	}
	if !p.streams(channels) {
		t.Fatal("the image is too small to be prefetched")
	}
	src, want := integers(r, side*p.SrcLine), make([]float32, a.Out*p.DstLine)
	Portable.Depthwise(want, src, src, nil, &p, 0, a.Out)
	for _, s := range Offered() {
		got := make([]float32, len(want))
		s.Depthwise(got, src, src, nil, &p, 0, a.Out)
		equal(t, s.String(), got, want)
	}
}

func TestDepthwise(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		p := someDepthwise(r)
		p.Activation = []Activation{{}, {Function: ReLU}, anyActivation(r)}[r.IntN(3)]
		lo := r.IntN(p.Y.Out)

		src := guarded(t, integers(r, (p.Y.In-1)*p.SrcLine+(p.X.In-1)*p.SrcPixel+p.Channels))
		copy(src[r.IntN(len(src)):], awkward(r, 20))
		weights := guarded(t, integers(r, (p.Y.Size*p.X.Size-1)*p.WeightStep+p.Channels))
		bias := [][]float32{nil, guarded(t, integers(r, p.Channels))}[r.IntN(2)]
		got := guarded(t, integers(r, (p.Y.Out-lo-1)*p.DstLine+(p.X.Out-1)*p.DstPixel+p.Channels))

		want := slices.Clone(got)
		for i := lo * p.X.Out; i < p.Y.Out*p.X.Out; i++ {
			sums := want[(i/p.X.Out-lo)*p.DstLine+i%p.X.Out*p.DstPixel:][:p.Channels]
			clear(sums)
			copy(sums, bias)
			for tap := range p.Y.Size * p.X.Size {
				y := i/p.X.Out*p.Y.Stride - p.Y.Before + tap/p.X.Size*p.Y.Dilation
				x := i%p.X.Out*p.X.Stride - p.X.Before + tap%p.X.Size*p.X.Dilation
				for c := 0; c < p.Channels && y >= 0 && y < p.Y.In && x >= 0 && x < p.X.In; c++ {
					sums[c] += src[y*p.SrcLine+x*p.SrcPixel+c] * weights[tap*p.WeightStep+c]
				}
			}
			s.Activate(sums, sums, p.Activation)
		}
		s.Depthwise(got, src, weights, bias, &p, lo, p.Y.Out)
		equal(t, "convolved", got, want)
	})
}

// Each weight's gradient is what the result gains, along grad, from a one in that weight's place.
func TestDepthwiseGrad(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		p := someDepthwise(r)
		lo := r.IntN(p.Y.Out)
		src := guarded(t, integers(r, (p.Y.In-1)*p.SrcLine+(p.X.In-1)*p.SrcPixel+p.Channels))
		grad := guarded(t, integers(r, (p.Y.Out-lo-1)*p.DstLine+(p.X.Out-1)*p.DstPixel+p.Channels))
		got := guarded(t, integers(r, (p.Y.Size*p.X.Size-1)*p.WeightStep+p.Channels))

		want, result := slices.Clone(got), make([]float32, len(grad))
		for tap := range p.Y.Size * p.X.Size {
			weights := make([]float32, len(got))
			copy(weights[tap*p.WeightStep:], slices.Repeat([]float32{1}, p.Channels))
			s.Depthwise(result, src, weights, nil, &p, lo, p.Y.Out)
			for i := range (p.Y.Out - lo) * p.X.Out {
				at := i/p.X.Out*p.DstLine + i%p.X.Out*p.DstPixel
				for c := range p.Channels {
					want[tap*p.WeightStep+c] += result[at+c] * grad[at+c]
				}
			}
		}
		s.DepthwiseGrad(got, src, grad, &p, lo, p.Y.Out)
		equal(t, "sums", got, want)
	})
}
