package h5

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxImageBytes bounds what a corrupt shape can make a read allocate.
const maxImageBytes = 256 << 20

// images turns the rows of an array into pixels.
type images struct {
	source
	width, height, channels int  // as stored
	planar                  bool // a row holds one channel after another
	rowBytes                int
	white                   float64 // the value of the brightest pixel
}

func newImages(s source) (*images, error) {
	m, shape := &images{source: s, channels: 1, white: 255}, s.Shape()
	isChannels := func(n int) bool { return n == 1 || n == 3 || n == 4 }
	switch {
	case len(shape) == 2:
		if side := int(math.Sqrt(float64(shape[1]))); side*side == shape[1] {
			m.height, m.width = side, side
		}
	case len(shape) == 3:
		m.height, m.width = shape[1], shape[2]
	case len(shape) == 4 && isChannels(shape[3]):
		m.height, m.width, m.channels = shape[1], shape[2], shape[3]
	case len(shape) == 4 && isChannels(shape[1]):
		m.channels, m.height, m.width, m.planar = shape[1], shape[2], shape[3], shape[1] > 1
	}
	switch m.rowBytes = m.height * m.width * m.channels * s.DType().Size(); {
	case m.rowBytes == 0:
		return nil, s.errorf("expected images of N×H×W, N×H×W×C or N×C×H×W with 1, 3 or 4 channels, or N×D where D is a square, found %v", shape)
	case m.rowBytes > maxImageBytes:
		return nil, s.errorf("an image of %v takes over %d MiB", shape[1:], maxImageBytes>>20)
	case shape[0] == 0:
		return nil, s.errorf("there are no images")
	}
	return m, nil
}

// findScale decides once what white is, since a dark image cannot tell by itself.
// The first images vote, so that one stray value does not darken all the others.
func (m *images) findScale() error {
	dtype := m.DType()
	if dtype == tensor.Bool {
		m.white = 1
	}
	if !slices.Contains([]tensor.DType{tensor.F16, tensor.BF16, tensor.F32, tensor.F64}, dtype) {
		return nil
	}
	const voters, mostRows, mostBytes = 15, 4096, 64 << 20
	dim, bright, b := 0, 0, make([]byte, m.rowBytes)
	for row := 0; row < min(m.Shape()[0], mostRows) && row*m.rowBytes < mostBytes && dim+bright < voters; row++ {
		if err := m.ReadRowsInto(b, row, row+1); errors.Is(err, hdf5.ErrCorrupt) {
			continue // it is reported when it is read as a sample
		} else if err != nil {
			return err
		}
		peak := 0.0
		for i := range len(b) / dtype.Size() {
			peak = max(peak, number(dtype, b, i))
		}
		if peak*255 >= 255.5 {
			bright++
		} else if peak > 0 {
			dim++
		}
	}
	if dim >= bright {
		m.white = 1
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (m *images) read(dst *vision.Image, row int) error {
	dst.Reset(m.width, m.height, min(m.channels, 3)) // a fourth channel is transparency, which is ignored
	if m.DType() == tensor.U8 && !m.planar && m.channels == dst.Channels {
		return m.readRow(dst.Pix, row)
	}
	b := buffers.Get().(*[]byte)
	defer buffers.Put(b)
	*b = slices.Grow((*b)[:0], m.rowBytes)[:m.rowBytes]
	if err := m.readRow(*b, row); err != nil {
		return err
	}
	area, dtype, scale := m.width*m.height, m.DType(), 255/m.white
	pixelStride, channelStride := m.channels, 1
	if m.planar {
		pixelStride, channelStride = 1, area
	}
	for c := range dst.Channels {
		for i := range area {
			x := number(dtype, *b, i*pixelStride+c*channelStride)
			level := float64(x*scale) + 0.5
			if !(level >= 0 && level < 256) {
				return data.Damaged(m.errorf("row %d holds %.6g: expected values from 0 to %v", row, x, m.white))
			}
			dst.Pix[i*dst.Channels+c] = byte(level)
		}
	}
	return nil
}

func (m *images) readRow(dst []byte, row int) error {
	err := m.ReadRowsInto(dst, row, row+1)
	if errors.Is(err, hdf5.ErrCorrupt) {
		return data.Damaged(fmt.Errorf("row %d of %w", row, err))
	}
	return err
}
