package vision

import (
	"fmt"
	"image"
	"slices"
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
	if flip {
		slices.Reverse(r.horizontal.windows)
	}

	// Each pass rounds to bytes, so their order shows in the result. Pillow makes the horizontal pass first, except
	// when it shrinks the height of a very tall image. PyTorch always does.
	const tallRatio = 100
	tall := vertical.inSize > tallRatio*horizontal.inSize && vertical.outSize < vertical.inSize
	if tall && !vertical.shortWeights {
		r.verticalPass(kernels, &r.intermediate, m, r.vertical.start)
		r.horizontalPass(kernels, &r.result, &r.intermediate, 0, vertical.cropSize)
	} else {
		r.horizontalPass(kernels, &r.intermediate, m, r.vertical.start, r.vertical.end)
		r.verticalPass(kernels, &r.result, &r.intermediate, 0)
	}
	return &r.result
}

// verticalPass sets each line of dst to a weighted sum of lines of src, where the filter's range begins at line top.
// It keeps the layout within a line, whichever that is.
func (r *resizer) verticalPass(kernels kernel.Set, dst, src *Image, top int) {
	dst.Reset(src.Width, len(r.vertical.windows), src.Channels)
	stride := src.Width * src.Channels
	kernels.Blend(dst.Pix, src.Pix[top*stride:], stride, r.vertical.windows, r.vertical.weights)
}

// bandHeight is enough lines to fill vectors, and few enough to stay in the cache.
const bandHeight = 64

// horizontalPass resizes the lines of src from top up to bottom, and sets dst to the line-planar result.
//
// Along a line every pixel has other weights, which does not suit vectors. So the pass takes a band of lines at a
// time and transposes it. Each column is then a run of adjacent bytes, and the filter is a weighted sum of such runs,
// as in the vertical pass. The band is transposed back one channel at a time, which separates them at no cost.
func (r *resizer) horizontalPass(kernels kernel.Set, dst, src *Image, top, bottom int) {
	f, channels := &r.horizontal, src.Channels
	dst.Reset(len(f.windows), bottom-top, channels)
	inBytes := (f.end - f.start) * channels // the part of a line that is read
	srcStride, dstStride := src.Width*channels, dst.Width*channels

	for y := 0; y < dst.Height; y += bandHeight {
		y := min(y, max(dst.Height-bandHeight/2, 0)) // a last band of few lines overlaps the one before
		lines := min(bandHeight, dst.Height-y)
		r.bandIn = reuse(r.bandIn, inBytes*lines) // [column][channel][line], as is bandOut
		r.bandOut = reuse(r.bandOut, dstStride*lines)

		corner := src.Pix[(top+y)*srcStride+f.start*channels:]
		kernels.TransposeBytes(r.bandIn, corner, lines, inBytes, lines, srcStride)
		kernels.Blend(r.bandOut, r.bandIn, channels*lines, f.windows, f.weights)
		for c := range channels {
			plane := dst.Pix[y*dstStride+c*dst.Width:]
			kernels.TransposeBytes(plane, r.bandOut[c*lines:], dst.Width, lines, dstStride, channels*lines)
		}
	}
}
