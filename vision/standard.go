package vision

import "image"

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
