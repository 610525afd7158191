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

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
)

// IsImage reports whether a file that begins with head is of a format that Decode reads. It looks at up to 32 bytes.
func IsImage(head []byte) bool {
	_, _, err := image.DecodeConfig(bytes.NewReader(head))
	return !errors.Is(err, image.ErrFormat)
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

