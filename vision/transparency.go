package vision

import (
	"image"
	"image/color"
)

// layOverWhite blends the RGB pixels of dst with white, by the alpha of src, from which they were converted.
// It rounds as Pillow's alpha_composite does. If src is nil or has no alpha, it does nothing.
func layOverWhite(dst *Image, src image.Image) {
	var alphaOf [256]byte // for each value of a sample
	for i := range alphaOf {
		alphaOf[i] = byte(i)
	}
	blend := func(samples []byte, stride, step int) {
		for y := range dst.Height {
			line := dst.Pix[3*y*dst.Width:]
			for x := range dst.Width {
				if alpha := int(alphaOf[samples[y*stride+x*step]]); alpha != 255 {
					blendWithWhite(line[3*x:][:3], alpha)
				}
			}
		}
	}

	switch src := src.(type) {
	case *image.NRGBA:
		blend(src.Pix[3:], src.Stride, 4)
	case *image.RGBA:
		blend(src.Pix[3:], src.Stride, 4)
	case *image.NRGBA64:
		blend(src.Pix[6:], src.Stride, 8)
	case *image.RGBA64:
		blend(src.Pix[6:], src.Stride, 8)
	case *image.NYCbCrA:
		blend(src.A, src.AStride, 1)
	case *image.Paletted:
		for i := range alphaOf {
			alphaOf[i] = 255
			if i < len(src.Palette) {
				alphaOf[i] = color.NRGBAModel.Convert(src.Palette[i]).(color.NRGBA).A
			}
		}
		blend(src.Pix, src.Stride, 1)
	}
}

func blendWithWhite(pixel []byte, alpha int) {
	for c, x := range pixel {
		pixel[c] = byte((int(x)*alpha + 255*(255-alpha) + 127) / 255)
	}
}
