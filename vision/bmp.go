package vision

import (
	"image"

	"golang.org/x/image/bmp"
)

// Two fields of a BMP's header, by the names that Windows gives them.
const (
	bmpBitCountOffset    = 28
	bmpCompressionOffset = 30
	bmpBitFields         = 3 // a value of the second: masks say which bits are each channel's
)

func canHoldBMP(file []byte, config image.Config) bool {
	return config.Width*config.Height*int(file[bmpBitCountOffset]) <= 8*len(file) // compressed files are refused
}

// decodeBMP takes a pixel's fourth byte for alpha only if a mask says so, and it is not zero throughout.
// Many programs leave it unset.
func decodeBMP(dst *Image, file []byte, _ image.Config) (image.Image, error) {
	src, err := decodeWith(bmp.Decode, dst, file)
	if rgba, ok := src.(*image.NRGBA); ok && file[bmpCompressionOffset] == bmpBitFields {
		for i := 3; i < len(rgba.Pix); i += 4 {
			if rgba.Pix[i] != 0 {
				return src, err
			}
		}
	}
	return nil, err
}
