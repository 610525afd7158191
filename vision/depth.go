package vision

import (
	"image/color"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
)

func init() { imagefile.Has16Bits = has16Bits }

func has16Bits(file []byte) bool {
	f := formatOf(file)
	if f == nil {
		return false
	}
	config, err := f.decodeConfig(file)
	model := config.ColorModel
	return err == nil && (model == color.Gray16Model || model == color.RGBA64Model || model == color.NRGBA64Model)
}
