// Package vision decodes images, and turns them into a model's input as torchvision does.
//
// All of it is safe for concurrent use, on different destinations.
package vision

import (
	"fmt"
	"image"
	"slices"
)

// An Image is a grid of 8-bit pixels, grey or RGB.
type Image struct {
	Width, Height int
	Channels      int    // 1 or 3
	Pix           []byte // line by line, with a pixel's channels side by side
}

// Reset gives the image a new size. It reuses the memory of Pix, and leaves its contents undefined.
func (m *Image) Reset(width, height, channels int) {
	pix := reuse(m.Pix, width*height*channels)
	*m = Image{Width: width, Height: height, Channels: channels, Pix: pix}
}

// reuse returns n bytes of undefined content, in the memory of b if they fit.
func reuse(b []byte, n int) []byte { return slices.Grow(b[:0], n)[:n] }

// Bounds returns the box that holds the whole image.
func (m *Image) Bounds() image.Rectangle { return image.Rect(0, 0, m.Width, m.Height) }

// Flip mirrors the image left to right.
func (m *Image) Flip() {
	stride := m.Width * m.Channels
	for y := range m.Height {
		line := m.Pix[y*stride:][:stride]
		slices.Reverse(line)
		if m.Channels == 3 { // reversing the bytes turned RGB into BGR
			for i := 0; i < len(line); i += 3 {
				line[i], line[i+2] = line[i+2], line[i]
			}
		}
	}
}

// Standard returns a copy of the image that the standard library can encode or draw.
func (m *Image) Standard() image.Image {
	if m.Channels == 1 {
		grey := image.NewGray(m.Bounds())
		copy(grey.Pix, m.Pix)
		return grey
	}
	rgba := image.NewRGBA(m.Bounds())
	for i := range m.Width * m.Height {
		copy(rgba.Pix[4*i:], m.Pix[3*i:][:3])
		rgba.Pix[4*i+3] = 255
	}
	return rgba
}

// check checks that the fields, which a caller may have set, describe an image that is not empty.
func (m *Image) check() error {
	sidesOK := min(m.Width, m.Height) >= 1 && max(m.Width, m.Height) <= len(m.Pix)
	channelsOK := m.Channels == 1 || m.Channels == 3
	if !sidesOK || !channelsOK || len(m.Pix) != m.Width*m.Height*m.Channels {
		return fmt.Errorf("%d bytes are not a grey or RGB image of %d×%d with %d channels",
			len(m.Pix), m.Width, m.Height, m.Channels)
	}
	return nil
}

// checkBox checks that a box is a part of the image, and is not empty.
func (m *Image) checkBox(box image.Rectangle) error {
	if box.Empty() || !box.In(m.Bounds()) {
		return fmt.Errorf("the box %v is empty, or not within the image of %d×%d", box, m.Width, m.Height)
	}
	return nil
}
