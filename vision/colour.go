package vision

import (
	"fmt"
	"image"
	"image/color"
)

// convert turns what a decoder returns into grey or RGB, with the arithmetic of Pillow's convert.
// It takes YCbCr to be a JPEG's.
func convert(dst *Image, src image.Image) error {
	// eachLine sizes dst, and fills each of its lines from the line of pix that matches it.
	eachLine := func(channels int, pix []byte, stride int, convertLine func(dst, src []byte)) {
		bounds := src.Bounds()
		dst.Reset(bounds.Dx(), bounds.Dy(), channels)
		dstStride := dst.Width * channels
		for y := range dst.Height {
			convertLine(dst.Pix[y*dstStride:][:dstStride], pix[y*stride:])
		}
	}
	const (
		straight      = false
		premultiplied = true
	)

	switch src := src.(type) {
	case *image.YCbCr:
		return convertJPEG(dst, src)
	case *image.Gray:
		eachLine(1, src.Pix, src.Stride, func(dst, src []byte) { copy(dst, src) })
	case *image.Gray16:
		eachLine(1, src.Pix, src.Stride, grey16ToGrey)
	case *image.NRGBA:
		eachLine(3, src.Pix, src.Stride, func(dst, src []byte) { rgbaToRGB(dst, src, 1, straight) })
	case *image.RGBA:
		eachLine(3, src.Pix, src.Stride, func(dst, src []byte) { rgbaToRGB(dst, src, 1, premultiplied) })
	case *image.NRGBA64:
		eachLine(3, src.Pix, src.Stride, func(dst, src []byte) { rgbaToRGB(dst, src, 2, straight) })
	case *image.RGBA64:
		eachLine(3, src.Pix, src.Stride, func(dst, src []byte) { rgbaToRGB(dst, src, 2, premultiplied) })
	case *image.CMYK:
		eachLine(3, src.Pix, src.Stride, cmykToRGB)
	case *image.Paletted:
		var palette [256]color.NRGBA // an index beyond the file's palette is black
		for i, c := range src.Palette[:min(len(src.Palette), len(palette))] {
			palette[i] = color.NRGBAModel.Convert(c).(color.NRGBA)
		}
		eachLine(3, src.Pix, src.Stride, func(dst, src []byte) { indexesToRGB(dst, src, &palette) })
	default:
		return unsupportedError(fmt.Sprintf("its pixels are of the kind %T", src))
	}
	return nil
}

// grey16ToGrey fills dst with the high byte of each big-endian sample. Pillow clips samples at 255 instead, which
// turns nearly all of them white.
func grey16ToGrey(dst, src []byte) {
	for i := range dst {
		dst[i] = src[2*i]
	}
}

// rgbaToRGB fills dst with the high bytes of red, green and blue, from big-endian samples of sampleSize bytes. If
// they are premultiplied by alpha, it undoes that.
func rgbaToRGB(dst, src []byte, sampleSize int, premultiplied bool) {
	for ; len(dst) >= 3; dst, src = dst[3:], src[4*sampleSize:] {
		dst[0], dst[1], dst[2] = src[0], src[sampleSize], src[2*sampleSize]
		alpha := int(src[3*sampleSize])
		if premultiplied && alpha != 0 && alpha != 255 {
			for c, x := range dst[:3] {
				dst[c] = byte(min(int(x)*255/alpha, 255))
			}
		}
	}
}

// cmykToRGB fills dst from pixels of four bytes. Each ink takes its share of the white that the black leaves.
func cmykToRGB(dst, src []byte) {
	for ; len(dst) >= 3; dst, src = dst[3:], src[4:] {
		white := 255 - int(src[3])
		for c, ink := range src[:3] {
			dst[c] = byte(white - (int(ink)*white+127)/255)
		}
	}
}

// indexesToRGB fills dst with the palette's colour for each byte of src.
func indexesToRGB(dst, src []byte, palette *[256]color.NRGBA) {
	for i, index := range src[:len(dst)/3] {
		c := palette[index]
		dst[3*i], dst[3*i+1], dst[3*i+2] = c.R, c.G, c.B
	}
}

// An upsampler fills line y of a chroma plane at the image's full size. The stored line near covers line y, and far
// is the next closest, or near again at the top and bottom of the image.
type upsampler func(line, near, far []byte, y int)

// convertYCbCr sets dst to src in RGB. For each line it upsamples both chroma planes, and calls toRGB.
func convertYCbCr(dst *Image, src *image.YCbCr, upsample upsampler, toRGB func(dst, y, cb, cr []byte)) {
	width, height := src.Rect.Dx(), src.Rect.Dy()
	dst.Reset(width, height, 3)
	evenWidth := width + width%2 // upsampling writes samples in pairs
	cb := make([]byte, evenWidth)
	cr := make([]byte, evenWidth)

	for y := range height {
		// Where two lines share their chroma, the upper also draws on the pair above, and the lower on the pair below.
		neighbour := max(y-1, 0)
		if y%2 == 1 {
			neighbour = min(y+1, height-1)
		}
		near := src.COffset(0, y)
		far := src.COffset(0, neighbour)
		upsample(cb, src.Cb[near:], src.Cb[far:], y)
		upsample(cr, src.Cr[near:], src.Cr[far:], y)

		luma := src.Y[y*src.YStride:][:width]
		toRGB(dst.Pix[3*y*width:], luma, cb, cr)
	}
}

// toGrey converts from RGB to the luma of ITU-R BT.601, in Pillow's fixed point.
func toGrey(dst, src *Image) {
	const (
		fractionBits = 16
		half         = 1 << (fractionBits - 1)
		redWeight    = 19595 // 0.299
		greenWeight  = 38470 // 0.587
		blueWeight   = 7471  // 0.114
	)
	dst.Reset(src.Width, src.Height, 1)
	for i := range dst.Pix {
		rgb := src.Pix[3*i:][:3]
		sum := redWeight*int(rgb[0]) + greenWeight*int(rgb[1]) + blueWeight*int(rgb[2])
		dst.Pix[i] = byte((sum + half) >> fractionBits)
	}
}
