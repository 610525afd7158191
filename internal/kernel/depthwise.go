package kernel

// A Slide says how a window moves along one axis of an image. The window of output i reads the inputs
// i·Stride − Before + k·Dilation, for k < Size. Those outside [0, In) are padding.
type Slide struct {
	In, Out                int
	Size, Stride, Dilation int
	Before                 int
}

// window returns the input at which the window of an output begins, and the range of its taps that are not padding.
func (a *Slide) window(out int) (start, lo, hi int) {
	start = out*a.Stride - a.Before
	lo = ceilDiv(max(-start, 0), a.Dilation)
	hi = min(ceilDiv(max(a.In-start, 0), a.Dilation), a.Size)
	return start, lo, max(lo, hi)
}

// A Depthwise describes a convolution in which each channel has a window of its own.
// Images are [line][pixel][channel], and weights are [tap][channel], with the taps line by line.
//
// To compute a range of channels, slice all operands from its first, which must be a multiple of Lanes.
// To work on a band of an image, give its lines as Y.In, and lower Y.Before by the distance from its first line to
// the start of the first window. Neither changes a result.
type Depthwise struct {
	Y, X              Slide
	Channels          int
	SrcPixel, SrcLine int // steps, in elements
	DstPixel, DstLine int
	WeightStep        int // from one tap to the next
	Activation        Activation
}

// Depthwise computes the lines of p from lo up to hi. dst begins at line lo, and src at line 0. A nil bias means zeros.
func (s Set) Depthwise(dst, src, weights, bias []float32, p *Depthwise, lo, hi int) {
	for y := lo; y < hi; y++ {
		line := dst[(y-lo)*p.DstLine:]
		p.portableLine(line, src, weights, bias, y, 0)
		s.ActivateLines(line, p.X.Out, p.Channels, p.DstPixel, p.Activation)
	}
}

// portableLine computes the sums of one line, from a channel on, in plain Go.
func (p *Depthwise) portableLine(dst, src, weights, bias []float32, y, first int) {
	top, firstY, endY := p.Y.window(y)
	for x := range p.X.Out {
		sums := dst[x*p.DstPixel:][first:p.Channels]
		clear(sums)
		if bias != nil {
			copy(sums, bias[first:p.Channels])
		}
		left, firstX, endX := p.X.window(x)
		for ky := firstY; ky < endY; ky++ {
			for kx := firstX; kx < endX; kx++ {
				pixel := src[(top+ky*p.Y.Dilation)*p.SrcLine+(left+kx*p.X.Dilation)*p.SrcPixel+first:][:len(sums)]
				tap := weights[(ky*p.X.Size+kx)*p.WeightStep+first:][:len(sums)]
				for c := range sums {
					sums[c] += pixel[c] * tap[c]
				}
			}
		}
	}
}
