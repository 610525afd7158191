package h5

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxImageBytes bounds what a corrupt shape can make a read allocate.
const maxImageBytes = 256 << 20

// An imageReader turns the rows of an array into images.
type imageReader struct {
	array
	width, height, channels int  // as stored
	planar                  bool // a row holds one whole channel after another, as in N×C×H×W
	rowBytes                int
	white                   float64 // the stored value that becomes 255: either 1 or 255
}

// newImageReader infers the layout of images from the shape of their array.
func newImageReader(a array) (*imageReader, error) {
	r := &imageReader{array: a, channels: 1, white: 255}
	shape := a.Shape()
	isChannels := func(n int) bool { return n == 1 || n == 3 || n == 4 }
	switch {
	case len(shape) == 2:
		if side := int(math.Sqrt(float64(shape[1]))); side*side == shape[1] {
			r.height, r.width = side, side
		}
	case len(shape) == 3:
		r.height, r.width = shape[1], shape[2]
	case len(shape) == 4 && isChannels(shape[3]):
		r.height, r.width, r.channels = shape[1], shape[2], shape[3]
	case len(shape) == 4 && isChannels(shape[1]):
		r.channels, r.height, r.width = shape[1], shape[2], shape[3]
		r.planar = r.channels > 1
	}

	r.rowBytes = r.height * r.width * r.channels * a.DType().Size()
	switch {
	case r.rowBytes == 0:
		return nil, a.errorf("expected images of N×H×W, N×H×W×C or N×C×H×W with 1, 3 or 4 channels, "+
			"or N×D where D is a square, found %v", shape)
	case r.rowBytes > maxImageBytes:
		return nil, a.errorf("an image of %v takes over %d MiB", shape[1:], maxImageBytes>>20)
	case shape[0] == 0:
		return nil, a.errorf("there are no images")
	}
	return r, nil
}

// checkWritten refuses images that the file is too small to hold. Rows that were never written take no room in it, but
// each costs memory, for its label and its place in an epoch.
func (r *imageReader) checkWritten() error {
	const (
		maxUnwritten = 64 << 20
		maxRatio     = 2048 // twice what deflate can reach
		labelBytes   = 4
	)
	info, err := os.Stat(r.path)
	if err != nil {
		return err
	}
	rows := int64(r.Shape()[0])
	if rows <= (maxUnwritten+maxRatio*info.Size())/int64(r.rowBytes+labelBytes) {
		return nil
	}
	return r.errorf("%v cannot be in a file of %d bytes: the images are almost all unwritten, and the limit for those "+
		"is %d MiB", r.Shape(), info.Size(), maxUnwritten>>20)
}

// findWhite sets r.white. It is decided once for the whole array, since a dark image does not show its own scale.
func (r *imageReader) findWhite() (err error) {
	switch r.DType() {
	case tensor.Bool:
		r.white = 1
	case tensor.F16, tensor.BF16, tensor.F32, tensor.F64:
		r.white, err = r.voteOnWhite()
	}
	return err
}

// voteOnWhite returns whether floats run up to 1 or to 255. The first images that are not black vote, so that one stray
// value does not darken all the others. A tie gives 1.
func (r *imageReader) voteOnWhite() (float64, error) {
	const (
		voters = 15
		// The search for voters ends after this much.
		maxRows  = 4096
		maxBytes = 64 << 20
	)
	dtype := r.DType()
	rows := min(r.Shape()[0], maxRows)
	b := make([]byte, r.rowBytes)

	var for1, for255 int
	for row := 0; row < rows && row*r.rowBytes < maxBytes && for1+for255 < voters; row++ {
		err := r.ReadRowsInto(b, row, row+1)
		if errors.Is(err, hdf5.ErrCorrupt) {
			continue // it is reported when it is read as a sample
		}
		if err != nil {
			return 0, err
		}

		peak := 0.0
		for i := range len(b) / dtype.Size() {
			peak = max(peak, element(dtype, b, i))
		}
		switch {
		case peak*255 >= 255.5: // it would be out of range if white were 1
			for255++
		case peak > 0:
			for1++
		}
	}
	if for255 > for1 {
		return 255, nil
	}
	return 1, nil
}

// rowBuffers hold rows that must be converted.
var rowBuffers = sync.Pool{New: func() any { return new([]byte) }}

// read puts the image of a row in dst.
func (r *imageReader) read(dst *vision.Image, row int) error {
	dst.Reset(r.width, r.height, min(r.channels, 3)) // a fourth channel is transparency, which is ignored
	if r.DType() == tensor.U8 && !r.planar && r.channels == dst.Channels {
		return r.readRow(dst.Pix, row) // it is stored just as dst holds it
	}

	b := rowBuffers.Get().(*[]byte)
	defer rowBuffers.Put(b)
	*b = slices.Grow((*b)[:0], r.rowBytes)[:r.rowBytes]
	if err := r.readRow(*b, row); err != nil {
		return err
	}

	area := r.width * r.height
	dtype := r.DType()
	scale := 255 / r.white
	pixelStride, channelStride := r.channels, 1
	if r.planar {
		pixelStride, channelStride = 1, area
	}
	for c := range dst.Channels {
		for i := range area {
			x := element(dtype, *b, i*pixelStride+c*channelStride)
			// The conversion forbids a fused multiply-add, which would round differently on some processors.
			level := float64(x*scale) + 0.5
			if !(level >= 0 && level < 256) { // true of NaN too
				return data.Damaged(r.errorf("row %d holds %.6g: expected values from 0 to %v", row, x, r.white))
			}
			dst.Pix[i*dst.Channels+c] = byte(level)
		}
	}
	return nil
}

// readRow reads the stored bytes of a row. A corrupt chunk makes it a damaged sample, which a loader may skip.
func (r *imageReader) readRow(dst []byte, row int) error {
	err := r.ReadRowsInto(dst, row, row+1)
	if errors.Is(err, hdf5.ErrCorrupt) {
		return data.Damaged(fmt.Errorf("row %d of %w", row, err))
	}
	return err
}
