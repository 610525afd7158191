package vision

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A filter gives each output pixel of one axis as a weighted sum of a window of the source's pixels.
type filter struct {
	start, end int             // the range of the source's pixels that the windows cover
	windows    []kernel.Window // one for each output pixel, which counts from start
	weights    []int32         // of all the windows, with kernel.WeightBits fractional bits

	exact []float64 // the weights of one window, while they are computed
}

// A method says which filter resizes an axis. The zero method is Pillow's bilinear one.
type method struct {
	bicubic      bool
	shortWeights bool // round the weights to 16 bits, as PyTorch does for an image of bytes
}

// reset computes the filter for an axis, reusing f's memory.
func (f *filter) reset(a axis) {
	f.windows = f.windows[:0]
	f.weights = f.weights[:0]
	bits := kernel.WeightBits
	if a.shortWeights {
		bits = f.shortBits(a)
	}
	one := float64(int(1) << bits)
	for i := range a.cropSize {
		start := a.inStart - a.origin + f.weigh(a, a.cropStart+i)
		if a.shift > 0 {
			start = f.merge(start, a.shift)
		}
		if i == 0 {
			f.start = start
		}
		f.end = start + len(f.exact)
		f.windows = append(f.windows, kernel.Window{Start: start - f.start, Size: len(f.exact), Offset: len(f.weights)})
		for _, weight := range f.exact {
			rounded := int32(weight*one + math.Copysign(0.5, weight))
			f.weights = append(f.weights, rounded<<(kernel.WeightBits-bits))
		}
	}
}

// merge turns f.exact, whose first weight is for pixel start, into weights for a source that is reduced by 1<<shift,
// and returns the first of those pixels. Each gets the weights of all that it stands for, so the picture does not move.
func (f *filter) merge(start, shift int) int {
	first := start >> shift
	count := 0
	for i, weight := range f.exact {
		if (start+i)>>shift == first+count {
			f.exact[count] = 0
			count++
		}
		f.exact[count-1] += weight
	}
	f.exact = f.exact[:count]
	return first
}

// span returns the centre of output pixel i, and the range of pixels that count towards it, from inStart.
//
// When enlarging, the bilinear filter reaches one pixel to each side, and the bicubic one two. When shrinking, it
// widens by the scale, so that every pixel counts: that is antialiasing.
//
// The conversions to float64 that look needless, here, in weigh and in cubic, round a product. Without them, some
// machines would fuse it with the next sum, and a weight could differ from Pillow's.
func (a axis) span(i int) (centre float64, start, end int) {
	scale := a.scale()
	support := max(scale, 1) // half the curve's width
	if a.bicubic {
		support *= 2
	}
	centre = float64((float64(i) + 0.5) * scale)
	return centre, max(int(centre-support+0.5), 0), min(int(centre+support+0.5), a.inSize)
}

func (a axis) scale() float64 { return float64(a.inSize) / float64(a.outSize) }

// reach returns the range of the picture's pixels that count towards the crop.
func (a axis) reach() (start, end int) {
	_, start, _ = a.span(a.cropStart)
	_, _, end = a.span(a.cropStart + a.cropSize - 1)
	return a.inStart + start, a.inStart + end
}

// weigh sets f.exact to the weights of output pixel i, which follow a curve around its centre. It returns the first
// pixel that they are for.
func (f *filter) weigh(a axis, i int) (start int) {
	centre, start, end := a.span(i)
	slope := 1 / max(a.scale(), 1)

	f.exact = f.exact[:0]
	total := 0.0
	for x := start; x < end; x++ {
		distance := float64(math.Abs(float64(x)-centre+0.5) * slope)
		weight := max(0, 1-distance)
		if a.bicubic {
			weight = cubic(distance)
		}
		f.exact = append(f.exact, weight)
		total += weight
	}
	for x := range f.exact {
		f.exact[x] /= total
	}
	return start
}

// shortBits returns the most fractional bits with which every weight of an axis fits in an int16.
// Pixels outside the crop count too, since PyTorch resizes the whole image.
func (f *filter) shortBits(a axis) int {
	const maxWeighed = 1 << 16 // bounds the time for an image that is a long thread
	greatest := 0.0
	for i := range min(a.outSize, maxWeighed) {
		f.weigh(a, i)
		greatest = max(greatest, slices.Max(f.exact))
	}
	bits := 0
	for bits < kernel.WeightBits && int(greatest*float64(int(2)<<bits)+0.5) <= math.MaxInt16 {
		bits++
	}
	return bits
}

// cubic is Keys's cubic convolution kernel with a = -0.5, at a distance that is not negative.
func cubic(x float64) float64 {
	switch {
	case x < 1:
		return float64((float64(1.5*x)-2.5)*x*x) + 1
	case x < 2:
		return (float64((float64((x-5)*x)+8)*x) - 4) * -0.5
	}
	return 0
}
