package vision

import (
	"image"
	"math"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A span says how one axis is resized: the pixels from start on, in of them, are scaled to out, of which
// keep are wanted, after the first skip.
type span struct{ start, in, out, skip, keep int }

// spans scale a box to a size.
func spans(box image.Rectangle, width, height int) (across, down span) {
	return span{box.Min.X, box.Dx(), width, 0, width}, span{box.Min.Y, box.Dy(), height, 0, height}
}

// Filters give each pixel of an axis as a weighted sum of a run of the source's.
type filters struct {
	runs    []run
	weights []int32
}

type run struct{ first, count, weights int } // weights is an offset

// reset computes Pillow's bilinear filters. The conversions forbid fusing, which would change a rounding.
func (f *filters) reset(s span) {
	f.runs, f.weights = f.runs[:0], f.weights[:0]
	scale := float64(s.in) / float64(s.out)
	support := max(scale, 1)
	slope := 1 / support
	for i := range s.keep {
		centre := float64((float64(s.skip+i) + 0.5) * scale)
		first, end := max(int(centre-support+0.5), 0), min(int(centre+support+0.5), s.in)
		weight := func(x int) float64 { return max(0, 1-float64(math.Abs(float64(x)-centre+0.5)*slope)) }
		total := 0.0
		for x := first; x < end; x++ {
			total += weight(x)
		}
		f.runs = append(f.runs, run{s.start + first, end - first, len(f.weights)})
		for x := first; x < end; x++ {
			f.weights = append(f.weights, int32(weight(x)/total*(1<<kernel.WeightBits)+0.5))
		}
	}
}

// at returns the first source pixel of pixel i, and the weights of the run that it begins.
func (f *filters) at(i int) (int, []int32) {
	r := f.runs[i]
	return r.first, f.weights[r.weights:][:r.count]
}

// reach returns the range of source pixels that the filters read.
func (f *filters) reach() (first, end int) {
	last := f.runs[len(f.runs)-1]
	return f.runs[0].first, last.first + last.count
}

// A resizer holds the working memory of one resize.
type resizer struct {
	across, down           filters
	grey, halfway, resized Image
	turned, blended        []byte
}

var resizers = sync.Pool{New: func() any { return new(resizer) }}

// resize returns m resized, in r's memory. Each line of the result holds one channel after another.
func (r *resizer) resize(set kernel.Set, m *Image, across, down span, flip bool) *Image {
	r.across.reset(across)
	r.down.reset(down)
	// Each pass is rounded to bytes, so their order shows. This is Pillow's.
	if down.in > 100*across.in && down.out < down.in {
		r.passDown(set, &r.halfway, m, 0)
		r.passAcross(set, &r.resized, &r.halfway, 0, down.keep, flip)
	} else {
		top, bottom := r.down.reach()
		r.passAcross(set, &r.halfway, m, top, bottom, flip)
		r.passDown(set, &r.resized, &r.halfway, top)
	}
	return &r.resized
}

// passDown resizes the columns of src, whose first line is line top of the picture.
func (r *resizer) passDown(set kernel.Set, dst, src *Image, top int) {
	dst.Reset(src.Width, len(r.down.runs), src.Channels)
	line := src.Width * src.Channels
	for y := range dst.Height {
		first, weights := r.down.at(y)
		set.Blend(dst.Pix[y*line:][:line], src.Pix[(first-top)*line:], line, weights)
	}
}

// passAcross resizes the lines of src from top to bottom. It turns a band of them on its side, so that a
// vector holds one channel of one column. Parting the channels and flipping are then only a choice of address.
func (r *resizer) passAcross(set kernel.Set, dst, src *Image, top, bottom int, flip bool) {
	const widest = 96 // of bands: enough to fill vectors, and few enough to stay in the cache
	left, right := r.across.reach()
	width, channels := len(r.across.runs), src.Channels
	dst.Reset(width, bottom-top, channels)
	in, out, line := (right-left)*channels, width*channels, src.Width*channels
	bands := (dst.Height + widest - 1) / widest
	for b := range bands {
		y := b * dst.Height / bands
		n := (b+1)*dst.Height/bands - y
		r.turned, r.blended = sized(r.turned, in*n), sized(r.blended, out*n)
		set.TransposeBytes(r.turned, src.Pix[(top+y)*line+left*channels:], n, in, n, line)
		for x := range width {
			first, weights := r.across.at(x)
			if flip {
				x = width - 1 - x
			}
			for c := range channels {
				set.Blend(r.blended[(c*width+x)*n:][:n], r.turned[((first-left)*channels+c)*n:], channels*n, weights)
			}
		}
		set.TransposeBytes(dst.Pix[y*out:], r.blended, out, n, out, n)
	}
}

// sized returns n bytes of undefined content, in the memory of b if they fit.
func sized(b []byte, n int) []byte { return slices.Grow(b[:0], n)[:n] }
