package vision

import (
	"fmt"
	"image"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// Resize sets dst to a box of src, scaled to width × height by Pillow's bilinear filter. Pixels outside the box
// do not contribute, and at the box's own size this is a plain crop. dst may be src.
func Resize(dst, src *Image, box image.Rectangle, width, height int) error {
	if err := src.check(); err != nil {
		return err
	}
	if err := src.checkBox(box); err != nil {
		return err
	}
	if min(width, height) < 1 || max(width, height) > maxPixels || int64(width)*int64(height) > maxPixels {
		return fmt.Errorf("resizing to %d×%d: expected from 1 to %d pixels", width, height, maxPixels)
	}
	kernels, err := kernel.Select()
	if err != nil {
		return err
	}

	r := resizers.Get().(*resizer)
	defer resizers.Put(r)
	horizontal, vertical := boxAxes(box, width, height)
	resized := r.resize(kernels, src, horizontal, vertical, false)

	// The result is line-planar. Transposing each line puts a pixel's channels side by side again.
	channels := resized.Channels
	dst.Reset(width, height, channels)
	for i := 0; i < len(dst.Pix); i += width * channels {
		kernels.TransposeBytes(dst.Pix[i:], resized.Pix[i:], channels, width, channels, width)
	}
	return nil
}

// An axis says how an image's width or height is resized. A range of the source's pixels is scaled to outSize, and
// the result is cropped. Only the pixels within the crop are computed.
type axis struct {
	inStart, inSize     int
	outSize             int
	cropStart, cropSize int // within outSize
	method

	// Where the source holds only part of a picture, or a reduced one, the above still count the picture's pixels.
	origin int // the picture's pixel at which the source begins
	shift  int // each of the source's pixels stands for 1<<shift of them
}

// boxAxes returns the axes that scale a box to width × height, and keep all of the result.
func boxAxes(box image.Rectangle, width, height int) (horizontal, vertical axis) {
	horizontal = axis{inStart: box.Min.X, inSize: box.Dx(), outSize: width, cropSize: width}
	vertical = axis{inStart: box.Min.Y, inSize: box.Dy(), outSize: height, cropSize: height}
	return horizontal, vertical
}

// A resizer holds the working memory of one resize at a time.
//
// Its results are "line-planar": unlike in other Images, each line holds all of its red samples, then its green and
// then its blue. The horizontal pass gives that layout at no cost, and it suits a model's input.
type resizer struct {
	horizontal, vertical filter

	grey         Image // the source, if Preprocess converts it
	intermediate Image // between the two passes
	result       Image

	bandIn, bandOut []byte // a transposed band of lines, before and after the horizontal filter
}

// resizers lets calls reuse each other's memory.
var resizers = sync.Pool{New: func() any { return new(resizer) }}

// resize returns m resized, and mirrored left to right if flip is set. The result is line-planar, and lies in r's
// memory.
func (r *resizer) resize(kernels kernel.Set, m *Image, horizontal, vertical axis, flip bool) *Image {
	r.horizontal.reset(horizontal)
	r.vertical.reset(vertical)

	// Each pass rounds to bytes, so their order shows in the result. Pillow makes the horizontal pass first, except
	// when it shrinks the height of a very tall image. PyTorch always does.
	const tallRatio = 100
	tall := vertical.inSize > tallRatio*horizontal.inSize && vertical.outSize < vertical.inSize
	if tall && !vertical.shortWeights {
		r.verticalPass(kernels, &r.intermediate, m, 0)
		r.horizontalPass(kernels, &r.result, &r.intermediate, 0, vertical.cropSize, flip)
	} else {
		top, bottom := r.vertical.sourceRange()
		r.horizontalPass(kernels, &r.intermediate, m, top, bottom, flip)
		r.verticalPass(kernels, &r.result, &r.intermediate, top)
	}
	return &r.result
}

// verticalPass sets each line of dst to a weighted sum of lines of src, whose first line is line top of the source.
// It keeps the layout within a line, whichever that is.
func (r *resizer) verticalPass(kernels kernel.Set, dst, src *Image, top int) {
	dst.Reset(src.Width, r.vertical.outSize(), src.Channels)
	stride := src.Width * src.Channels
	for y := range dst.Height {
		start, weights := r.vertical.at(y)
		kernels.Blend(dst.Pix[y*stride:][:stride], src.Pix[(start-top)*stride:], stride, weights)
	}
}

// maxBandHeight is enough lines to fill vectors, and few enough to stay in the cache.
const maxBandHeight = 96

// horizontalPass resizes the lines of src from top up to bottom, and sets dst to the line-planar result.
//
// Along a line every pixel has other weights, which does not suit vectors. So the pass takes a band of lines at a
// time and transposes it. Each channel of each column is then a run of adjacent bytes, and the filter is a weighted
// sum of such runs, as in the vertical pass. Where each sum is put decides the order within a line once the band is
// transposed back, so separating the channels and flipping cost nothing.
func (r *resizer) horizontalPass(kernels kernel.Set, dst, src *Image, top, bottom int, flip bool) {
	width := r.horizontal.outSize()
	channels := src.Channels
	dst.Reset(width, bottom-top, channels)

	left, right := r.horizontal.sourceRange()
	inBytes := (right - left) * channels // the part of a line that is read
	srcStride := src.Width * channels
	dstStride := width * channels

	bands := (dst.Height + maxBandHeight - 1) / maxBandHeight
	for band := range bands {
		y := band * dst.Height / bands // the bands are as equal as can be
		lines := (band+1)*dst.Height/bands - y
		r.bandIn = reuse(r.bandIn, inBytes*lines)     // [column][channel][line]
		r.bandOut = reuse(r.bandOut, dstStride*lines) // [channel][column][line]

		corner := src.Pix[(top+y)*srcStride+left*channels:]
		kernels.TransposeBytes(r.bandIn, corner, lines, inBytes, lines, srcStride)
		for x := range width {
			start, weights := r.horizontal.at(x)
			column := x
			if flip {
				column = width - 1 - x
			}
			for c := range channels {
				in := r.bandIn[((start-left)*channels+c)*lines:]
				out := r.bandOut[(c*width+column)*lines:][:lines]
				kernels.Blend(out, in, channels*lines, weights)
			}
		}
		kernels.TransposeBytes(dst.Pix[y*dstStride:], r.bandOut, dstStride, lines, dstStride, lines)
	}
}
