package vision

import (
	"fmt"
	"image"
	"image/color"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// convert turns what a decoder returns into grey or RGB, with the arithmetic of Pillow's convert.
func convert(dst *Image, src image.Image) error {
	lines := func(channels int, pix []byte, stride int, line func(dst, src []byte)) {
		dst.Reset(src.Bounds().Dx(), src.Bounds().Dy(), channels)
		n := dst.Width * channels
		for y := range dst.Height {
			line(dst.Pix[y*n:][:n], pix[y*stride:])
		}
	}
	switch src := src.(type) {
	case *image.YCbCr:
		return fromJPEG(dst, src)
	case *image.Gray:
		lines(1, src.Pix, src.Stride, func(dst, src []byte) { copy(dst, src) })
	case *image.Gray16:
		lines(1, src.Pix, src.Stride, func(dst, src []byte) {
			for i := range dst {
				dst[i] = src[2*i] // Pillow clips at 255 instead, which whitens nearly all
			}
		})
	case *image.NRGBA:
		lines(3, src.Pix, src.Stride, func(dst, src []byte) { dropAlpha(dst, src, 1, false) })
	case *image.RGBA:
		lines(3, src.Pix, src.Stride, func(dst, src []byte) { dropAlpha(dst, src, 1, true) })
	case *image.NRGBA64:
		lines(3, src.Pix, src.Stride, func(dst, src []byte) { dropAlpha(dst, src, 2, false) })
	case *image.RGBA64:
		lines(3, src.Pix, src.Stride, func(dst, src []byte) { dropAlpha(dst, src, 2, true) })
	case *image.CMYK:
		lines(3, src.Pix, src.Stride, fromCMYK)
	case *image.Paletted:
		var colours [256]color.NRGBA
		for i, c := range src.Palette[:min(len(src.Palette), 256)] {
			colours[i] = color.NRGBAModel.Convert(c).(color.NRGBA)
		}
		lines(3, src.Pix, src.Stride, func(dst, src []byte) {
			for i, index := range src[:len(dst)/3] {
				c := colours[index]
				dst[3*i], dst[3*i+1], dst[3*i+2] = c.R, c.G, c.B
			}
		})
	default:
		return unsupported(fmt.Sprintf("its pixels are of the kind %T", src))
	}
	return nil
}

// dropAlpha keeps the high bytes of red, green and blue. A sample takes size bytes.
func dropAlpha(dst, src []byte, size int, premultiplied bool) {
	for ; len(dst) >= 3; dst, src = dst[3:], src[4*size:] {
		dst[0], dst[1], dst[2] = src[0], src[size], src[2*size]
		if alpha := int(src[3*size]); premultiplied && alpha != 0 && alpha != 255 {
			for c, x := range dst[:3] {
				dst[c] = byte(min(int(x)*255/alpha, 255))
			}
		}
	}
}

func fromCMYK(dst, src []byte) {
	for ; len(dst) >= 3; dst, src = dst[3:], src[4:] {
		white := 255 - int(src[3])
		for c, ink := range src[:3] {
			dst[c] = byte(white - (int(ink)*white+127)/255)
		}
	}
}

// fromJPEG spreads and converts colour as libjpeg does. Repeating samples instead would be wrong by
// tens of grey levels at coloured edges.
func fromJPEG(dst *Image, src *image.YCbCr) error {
	const r420, r422 = image.YCbCrSubsampleRatio420, image.YCbCrSubsampleRatio422
	set, err := kernel.Select()
	if err != nil {
		return err
	}
	width, ratio := src.Rect.Dx(), src.SubsampleRatio
	half := (width + 1) / 2
	fromYCbCr(dst, src, set.RGB, func(line, near, far []byte, y int) {
		switch {
		case ratio == image.YCbCrSubsampleRatio444:
			copy(line, near)
		case ratio == r420 && half > 2:
			set.Upsample(line, near[:half], far, 8, 7)
		case ratio == r422 && half > 2:
			set.Upsample(line, near[:half], near, 4, 8)
		case ratio == image.YCbCrSubsampleRatio440:
			for x := range width {
				line[x] = byte((3*int(near[x]) + int(far[x]) + 1 + y%2) >> 2)
			}
		default: // libjpeg does not smooth the rest
			for x := range width {
				line[x] = near[src.COffset(x, 0)]
			}
		}
	})
	return nil
}

// fromVP8 does as libwebp does. Unlike a JPEG's, the brightness of a lossy WebP runs from 16 to 235.
func fromVP8(dst *Image, src *image.YCbCr) error {
	set, err := kernel.Select()
	if err != nil {
		return err
	}
	clamp := func(x int) byte { return byte(min(max(x>>6, 0), 255)) }
	rgb := func(dst, y, cb, cr []byte) {
		for i := range y {
			luma, blue, red := int(y[i])*19077>>8, int(cb[i]), int(cr[i])
			dst[3*i] = clamp(luma + red*26149>>8 - 14234)
			dst[3*i+1] = clamp(luma - blue*6419>>8 - red*13320>>8 + 8708)
			dst[3*i+2] = clamp(luma + blue*33050>>8 - 17685)
		}
	}
	fromYCbCr(dst, src, rgb, func(line, near, far []byte, _ int) { set.Upsample(line, near[:len(line)/2], far, 8, 8) })
	return nil
}

// fromYCbCr converts line by line. spread makes line y of a colour plane from the two stored lines closest to it.
func fromYCbCr(dst *Image, src *image.YCbCr, rgb func(dst, y, cb, cr []byte), spread func(line, near, far []byte, y int)) {
	width, height := src.Rect.Dx(), src.Rect.Dy()
	dst.Reset(width, height, 3)
	cb, cr := make([]byte, width+width%2), make([]byte, width+width%2)
	for y := range height {
		near, far := src.COffset(0, y), src.COffset(0, min(max(y-1+y%2*2, 0), height-1))
		spread(cb, src.Cb[near:], src.Cb[far:], y)
		spread(cr, src.Cr[near:], src.Cr[far:], y)
		rgb(dst.Pix[3*y*width:], src.Y[y*src.YStride:][:width], cb, cr)
	}
}
