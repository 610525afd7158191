package kernel

import (
	"slices"
	"unsafe"
)

// An IntDepthwise is a depthwise convolution of bytes, with exact sums. Images are [line][pixel][channel].
//
// One instruction multiplies two 16-bit numbers by two weights, and adds the products. So each line of the image is
// first spread into pairs: a channel of a pixel beside that of the window's next tap, both less the zero point, or 0 in
// the padding. The pairs that one tap reads for neighbouring outputs lie side by side, whatever the stride and the
// dilation, so one loop serves every window. The lines are kept in a ring, for a strip of channels at a time, which
// stays in the first-level cache.
type IntDepthwise struct {
	// Strip is the most channels that one call of Sums takes.
	Strip int

	set   Set
	y, x  Slide
	pitch int
	zero  uint8

	pairs   []pixelPair // of a line
	lines   int         // in the ring, which is [vector of channels][line][pair][lane]
	across  int         // the taps of a window's line, counted in pairs
	taps    []int32     // where they lie in a plane of the ring, as [the window's first line in the ring][tap]
	weights [][2]int16  // as [vector of channels][tap][lane]
}

// A pixelPair says where two pixels lie in a line. Its mask has 16 set bits for each that is not padding.
type pixelPair struct {
	offsets [2]int32
	mask    [2]int16
}

// NewIntDepthwise prepares a convolution of pixels of pitch bytes, a multiple of Lanes, with some zero point.
// The weights are [channel][tap], and those of any channels that are missing are zeros.
func (s Set) NewIntDepthwise(y, x Slide, pitch int, zero uint8, weights []int16) *IntDepthwise {
	const ringBytes, stripUnit = 20 << 10, 32
	d := &IntDepthwise{set: s.widestDividing(pitch), y: y, x: x, pitch: pitch, zero: zero}
	d.lines, d.across = min(y.extent(), y.In), ceilDiv(x.Size, 2)
	starts, width := d.layPairs(), d.set.Width()
	for top := range d.lines {
		for line := range y.Size {
			for _, start := range starts {
				d.taps = append(d.taps, int32(((top+line*y.Dilation)%d.lines*len(d.pairs)+start)*width))
			}
		}
	}

	taps := y.Size * d.across
	d.weights = alignedPairs(pitch * taps)
	for i, w := range weights {
		channel, line, column := i/(y.Size*x.Size), i/x.Size%y.Size, i%x.Size
		d.weights[(channel/width*taps+line*d.across+column/2)*width+channel%width][column%2] = w
	}

	most := max(1, ringBytes/(4*d.lines*len(d.pairs)*stripUnit)) * stripUnit
	d.Strip = min(pitch, ceilDiv(pitch, ceilDiv(pitch, most)*stripUnit)*stripUnit)
	return d
}

// alignedPairs returns n zeros that start a cache line.
func alignedPairs(n int) [][2]int16 {
	x := make([][2]int16, n+cacheLineBytes/4)
	return x[-uintptr(unsafe.Pointer(&x[0]))%cacheLineBytes/4:][:n]
}

// extent returns the inputs from a window's first to its last.
func (a *Slide) extent() int { return (a.Size-1)*a.Dilation + 1 }

// layPairs lists the pairs of a line, and returns the first that each tap reads. Taps that lie a multiple of the
// stride apart share a run of them.
func (d *IntDepthwise) layPairs() (starts []int) {
	x := &d.x
	length := x.Out + (x.extent()-1)/x.Stride // of a run
	var phases []int
	for tap := 0; tap < x.Size; tap += 2 {
		offset := tap * x.Dilation
		if !slices.Contains(phases, offset%x.Stride) {
			phases = append(phases, offset%x.Stride)
		}
		starts = append(starts, slices.Index(phases, offset%x.Stride)*length+offset/x.Stride)
	}
	for _, phase := range phases {
		for i := range length {
			var pair pixelPair
			for half := range 2 {
				if pixel := i*x.Stride + phase + half*x.Dilation - x.Before; pixel >= 0 && pixel < x.In {
					pair.offsets[half], pair.mask[half] = int32(pixel*d.pitch), -1
				}
			}
			d.pairs = append(d.pairs, pair)
		}
	}
	return starts
}

// RingSize returns the length of the ring that Sums needs.
func (d *IntDepthwise) RingSize() int { return d.Strip * d.lines * len(d.pairs) }

// Sums computes the result's lines from top up to bottom as [pixel][channel], for some channels from first on. Both
// of those are multiples of 16, unless the channels end at the pitch. If resume is set, the ring is as the call for the
// lines just above left it.
func (d *IntDepthwise) Sums(sums, ring []int32, image []byte, first, channels, top, bottom int, resume bool) {
	next := 0 // the first line of the image that is not in the ring yet
	if resume {
		next = max(0, (top-1)*d.y.Stride-d.y.Before+d.y.extent())
	}
	width, line := d.set.Width(), d.x.Out*channels
	perLine, perWindow := d.across, d.y.Size*d.across // taps
	weights := d.weights[first*perWindow:][:channels*perWindow]
	for y := top; y < bottom; y++ {
		start, lo, hi := d.y.window(y)
		for next = max(next, start); next < min(start+d.y.extent(), d.y.In); next++ {
			d.pairLine(ring[next%d.lines*len(d.pairs)*width:], image[next*d.x.In*d.pitch+first:], channels)
		}
		dst := sums[(y-top)*line:][:line]
		if lo == hi {
			clear(dst)
			continue
		}
		taps := d.taps[(start%d.lines+d.lines)%d.lines*perWindow:]
		d.sumLine(dst, ring, weights[lo*perLine*width:], taps[lo*perLine:hi*perLine], channels)
	}
}

// plane returns the distance in the ring from one vector of channels to the next.
func (d *IntDepthwise) plane() int { return d.lines * len(d.pairs) * d.set.Width() }

// pairLine spreads some channels of a line of the image into a line of the ring.
func (d *IntDepthwise) pairLine(dst []int32, src []byte, channels int) {
	width, plane := d.set.Width(), d.plane()
	if d.set >= AVX2 {
		var o operands
		o.arrays[0] = span(dst, 0, (channels/width-1)*plane+len(d.pairs)*width)
		o.arrays[1], o.arrays[2] = span(src, 0, (d.x.In-1)*d.pitch+channels), unsafe.Pointer(&d.pairs[0])
		o.sizes[0], o.sizes[1], o.sizes[2], o.scalars[0] = len(d.pairs), channels, 4*plane, twice(d.zero)
		d.set.runBytes(pairPixels, &o)
		return
	}
	for i, pair := range d.pairs {
		left, right := src[pair.offsets[0]:][:channels], src[pair.offsets[1]:][:channels]
		for c := range channels {
			low, high := (int16(left[c])-int16(d.zero))&pair.mask[0], (int16(right[c])-int16(d.zero))&pair.mask[1]
			dst[c/Lanes*plane+i*Lanes+c%Lanes] = int32(uint16(low)) | int32(high)<<16
		}
	}
}

// sumLine computes a line of the result from some of the window's taps.
func (d *IntDepthwise) sumLine(sums, ring []int32, weights [][2]int16, taps []int32, channels int) {
	width, plane := d.set.Width(), d.plane()
	step := d.y.Size * d.across * width // in the weights, from one vector of channels to the next
	if d.set >= AVX2 {
		var o operands
		o.arrays[0], o.arrays[1] = span(sums, 0, d.x.Out*channels), span(ring, 0, channels/width*plane)
		o.arrays[2], o.arrays[3] = unsafe.Pointer(&weights[0]), unsafe.Pointer(&taps[0])
		o.sizes[0], o.sizes[1], o.sizes[2], o.sizes[3], o.sizes[4] = d.x.Out, channels, len(taps), 4*plane, 4*step
		d.set.runBytes(sumPairs, &o)
		return
	}
	clear(sums)
	for vector := range channels / Lanes {
		for t, tap := range taps {
			w := (*[Lanes][2]int16)(weights[vector*step+t*Lanes:])
			for x := range d.x.Out {
				dst := (*[Lanes]int32)(sums[x*channels+vector*Lanes:])
				for c, pair := range (*[Lanes]int32)(ring[vector*plane+int(tap)+x*Lanes:]) {
					dst[c] += int32(int16(pair))*int32(w[c][0]) + pair>>16*int32(w[c][1])
				}
			}
		}
	}
}
