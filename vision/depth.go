package vision

import (
	"image/color"
)

// Has16Bits reports whether an image file has samples of 16 bits, of which [Decode] keeps the high 8.
func Has16Bits(file []byte) bool {
	f := formatOf(file)
	if f == nil {
		return false
	}
	config, err := f.decodeConfig(file)
	model := config.ColorModel
	return err == nil && (model == color.Gray16Model || model == color.RGBA64Model || model == color.NRGBA64Model)
}
