// Package vision decodes images, and turns them into a model's input as torchvision does.
//
// All of it is safe for concurrent use, on different destinations.
package vision

import (
	"fmt"
	"image"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// An Image is a grid of 8-bit pixels, grey or RGB.
type Image struct {
	Width, Height int
	Channels      int    // 1 or 3
	Pix           []byte // line by line, with a pixel's channels side by side
}

// Reset gives the image a new size. It reuses the memory of Pix, and leaves its contents undefined.
func (m *Image) Reset(width, height, channels int) {
	*m = Image{width, height, channels, sized(m.Pix, width*height*channels)}
}

// Bounds returns the box that holds the whole image.
func (m *Image) Bounds() image.Rectangle { return image.Rect(0, 0, m.Width, m.Height) }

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
	set, err := kernel.Select()
	if err != nil {
		return err
	}
	r := resizers.Get().(*resizer)
	defer resizers.Put(r)
	across, down := spans(box, width, height)
	parted := r.resize(set, src, across, down, false)
	dst.Reset(width, height, parted.Channels)
	for i := 0; i < len(dst.Pix); i += width * dst.Channels {
		set.TransposeBytes(dst.Pix[i:], parted.Pix[i:], dst.Channels, width, dst.Channels, width)
	}
	return nil
}

// Flip mirrors the image left to right.
func (m *Image) Flip() {
	for y := range m.Height {
		line := m.Pix[y*m.Width*m.Channels:][:m.Width*m.Channels]
		slices.Reverse(line)
		for i := 0; m.Channels == 3 && i < len(line); i += 3 {
			line[i], line[i+2] = line[i+2], line[i]
		}
	}
}

func (m *Image) check() error {
	if min(m.Width, m.Height) < 1 || max(m.Width, m.Height) > len(m.Pix) || m.Channels != 1 && m.Channels != 3 || len(m.Pix) != m.Width*m.Height*m.Channels {
		return fmt.Errorf("%d bytes are not a grey or RGB image of %d×%d with %d channels", len(m.Pix), m.Width, m.Height, m.Channels)
	}
	return nil
}

func (m *Image) checkBox(box image.Rectangle) error {
	if box.Empty() || !box.In(m.Bounds()) {
		return fmt.Errorf("the box %v is empty, or not within the image of %d×%d", box, m.Width, m.Height)
	}
	return nil
}

// toGrey converts from RGB, with Pillow's weights.
func toGrey(dst, src *Image) {
	dst.Reset(src.Width, src.Height, 1)
	for i := range dst.Pix {
		rgb := src.Pix[3*i:][:3]
		dst.Pix[i] = byte((19595*int(rgb[0]) + 38470*int(rgb[1]) + 7471*int(rgb[2]) + 1<<15) >> 16)
	}
}
