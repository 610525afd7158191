// Package vision decodes images, and turns them into a model's input as torchvision does.
package vision

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // formats that Decode reads
	_ "image/jpeg"
	_ "image/png"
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
	n := width * height * channels
	*m = Image{width, height, channels, slices.Grow(m.Pix[:0], n)[:n]}
}

// maxPixels bounds what a small file can make Decode allocate.
const maxPixels = 1 << 27

// Decode reads a PNG, JPEG or GIF file of up to 134 million pixels into dst. The format is told from the content.
// Grey stays grey, and all else becomes RGB. As in Pillow, transparency is ignored.
func Decode(dst *Image, file []byte) error {
	size, _, err := image.DecodeConfig(bytes.NewReader(file))
	if errors.Is(err, image.ErrFormat) {
		return errors.New("not a PNG, JPEG or GIF image")
	} else if err != nil {
		return fmt.Errorf("damaged image: %w", err)
	}
	if n := int64(size.Width) * int64(size.Height); n <= 0 || n > maxPixels {
		return fmt.Errorf("the image is %d×%d: expected from 1 to %d pixels", size.Width, size.Height, maxPixels)
	}
	src, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return fmt.Errorf("damaged image: %w", err)
	}
	bounds, channels := src.Bounds(), 3
	if model := src.ColorModel(); model == color.GrayModel || model == color.Gray16Model {
		channels = 1
	}
	dst.Reset(bounds.Dx(), bounds.Dy(), channels)
	pix := dst.Pix
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			c := opaque(src.At(x, y))
			pix = pix[copy(pix, c[:channels]):]
		}
	}
	return nil
}

func opaque(c color.Color) [3]byte {
	if wide, ok := c.(color.NRGBA64); ok {
		return [3]byte{byte(wide.R >> 8), byte(wide.G >> 8), byte(wide.B >> 8)}
	}
	n := color.NRGBAModel.Convert(c).(color.NRGBA)
	return [3]byte{n.R, n.G, n.B}
}

// withChannels converts between grey and RGB, with Pillow's weights.
func (m Image) withChannels(channels int) Image {
	if m.Channels == channels {
		return m
	}
	var out Image
	out.Reset(m.Width, m.Height, channels)
	for i := range out.Pix {
		if channels == 3 {
			out.Pix[i] = m.Pix[i/3]
		} else {
			r, g, b := int(m.Pix[3*i]), int(m.Pix[3*i+1]), int(m.Pix[3*i+2])
			out.Pix[i] = byte((19595*r + 38470*g + 7471*b + 1<<15) >> 16)
		}
	}
	return out
}
