package kernel

import "math"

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
// To read a band of an image, take the number of its first line from Y.In, and add it to Y.Before.
// Neither changes a result.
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
	if p.Channels == 0 || p.X.Out == 0 {
		return
	}
	// The vector code applies a ReLU as it stores.
	floor, rest := float32(math.Inf(-1)), p.Activation
	if rest.Function == ReLU && s >= AVX2 && p.Channels%Lanes == 0 && p.X.In > 0 {
		floor, rest = 0, Activation{}
	}

	for y := lo; y < hi; y++ {
		line := dst[(y-lo)*p.DstLine:]
		done := 0 // channels
		for s := s; s >= AVX2 && p.X.In > 0; s = s.narrower() {
			n := s.vectorPart(p.Channels - done)
			if n == 0 {
				continue
			}
			o := operands{scalars: [maxScalars]float32{floor}}
			if bias != nil {
				o.setArrays(3, n, bias[done:])
			}
			s.depthwiseLine(depthwise, &o, line[done:], src[min(done, len(src)):], weights[done:], p, y, n)
			done += n
		}
		if done < p.Channels {
			p.portableLine(line, src, weights, bias, y, done)
		}
		s.ActivateLines(line, p.X.Out, p.Channels, p.DstPixel, rest)
	}
}

// DepthwiseGrad adds to sums what the lines of p from lo up to hi give to the gradient of the weights.
// sums is laid out as the weights, and grad as the dst of [Set.Depthwise]. The activation is ignored.
// An input that is not finite may spoil more sums of its channel than those that read it.
func (s Set) DepthwiseGrad(sums, src, grad []float32, p *Depthwise, lo, hi int) {
	for y := lo; y < hi && p.X.In > 0 && p.X.Out > 0; y++ {
		line := grad[(y-lo)*p.DstLine:]
		done := 0 // channels
		for s := s; s >= AVX2; s = s.narrower() {
			n := s.vectorPart(p.Channels - done)
			if n > 0 {
				s.depthwiseLine(depthwiseGrad, &operands{}, line[done:], src[min(done, len(src)):], sums[done:], p, y, n)
			}
			done += n
		}
		if done < p.Channels {
			p.portableLineGrad(sums, src, line, y, done)
		}
	}
}

// depthwiseLine runs a family's routines on line y, for some channels, which fill vectors. o has any bias and floor.
func (s Set) depthwiseLine(family routine, o *operands, dst, src, weights []float32, p *Depthwise, y, channels int) {
	const lines, inputs, ahead = 1, 6, 10 // indices of sizes
	x := &p.X
	top, firstY, endY := p.Y.window(y)
	o.sizes = [maxSizes]int{
		channels, endY - firstY,
		floatBytes * p.Y.Dilation * p.SrcLine, floatBytes * x.Dilation * p.SrcPixel,
		floatBytes * x.Size * p.WeightStep, floatBytes * p.WeightStep,
		x.In, x.Out, floatBytes * p.DstPixel, x.Before,
	}

	// read points o at the window's lines, from a pixel and a tap on, and checks that so many of each follow.
	read := func(pixel, pixels, tap, taps int) {
		o.sizes[lines] = 0
		if firstY == endY || taps == 0 {
			return
		}
		n := endY - firstY
		o.sizes[lines] = n
		start := (top+firstY*p.Y.Dilation)*p.SrcLine + pixel*p.SrcPixel
		o.setArrays(1, (n-1)*p.Y.Dilation*p.SrcLine+(pixels-1)*p.SrcPixel+channels, src[start:])
		o.setArrays(2, ((n-1)*x.Size+taps-1)*p.WeightStep+channels, weights[(firstY*x.Size+tap)*p.WeightStep:])
	}

	if x.hasRoutine() {
		o.setArrays(0, (x.Out-1)*p.DstPixel+channels, dst)
		read(0, x.In, 0, x.Size)
		next := top + p.Y.Size
		if p.streams(channels) && next > 0 && next < p.Y.In {
			o.sizes[ahead] = int(uintptr(startOf(src[next*p.SrcLine:], 1)))
		}
		s.run(family+routine(x.Size+x.Size/2+x.Stride-1), o)
		return
	}
	for i := range x.Out {
		left, firstX, endX := x.window(i)
		o.sizes[inputs] = endX - firstX
		o.setArrays(0, channels, dst[i*p.DstPixel:])
		read(left+firstX*x.Dilation, (endX-firstX-1)*x.Dilation+1, firstX, endX-firstX)
		s.run(family, o)
	}
}

// depthwiseRoutines counts a family: one for a pixel of any window, and then those for which hasRoutine holds.
const depthwiseRoutines = 12

// hasRoutine reports whether one routine takes a whole line. Windows up to 7 wide have one for a stride of 1,
// and those of an odd width another for a stride of 2.
func (a *Slide) hasRoutine() bool {
	return a.Size >= 1 && a.Size <= 7 && a.Stride <= 1+a.Size%2 && a.Dilation == 1 && a.Before < a.Size
}

// streams reports whether to prefetch each next line of the source, which the tiles visit in an order that hardware
// cannot predict. That pays if the channels are about all of it, and it is too large for the second-level cache.
func (p *Depthwise) streams(channels int) bool {
	return channels+Lanes >= p.SrcPixel && floatBytes*p.Y.In*p.SrcLine > 1<<20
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

// portableLineGrad adds what one line gives to the gradient of the weights, from a channel on, in plain Go.
func (p *Depthwise) portableLineGrad(sums, src, grad []float32, y, first int) {
	top, firstY, endY := p.Y.window(y)
	for x := range p.X.Out {
		grads := grad[x*p.DstPixel:][first:p.Channels]
		left, firstX, endX := p.X.window(x)
		for ky := firstY; ky < endY; ky++ {
			for kx := firstX; kx < endX; kx++ {
				pixel := src[(top+ky*p.Y.Dilation)*p.SrcLine+(left+kx*p.X.Dilation)*p.SrcPixel+first:][:len(grads)]
				tap := sums[(ky*p.X.Size+kx)*p.WeightStep+first:][:len(grads)]
				for c, g := range grads {
					tap[c] += pixel[c] * g
				}
			}
		}
	}
}
