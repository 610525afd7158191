package vision

import (
	"bytes"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"
)

// A format says how to recognise and decode one kind of image file.
//
// Its last two functions are called only once decodeConfig has accepted the file, and are given the result. So they
// index the file's header without checking its length.
type format struct {
	name         string
	magics       []string // a file begins with one of these, in which ? stands for any byte
	decodeConfig func(io.Reader) (image.Config, error)

	// decode runs the format's decoder, and corrects the result where it differs from Pillow's.
	decode func(dst *Image, file []byte, config image.Config) error

	// maxPixelsPerByte returns the most pixels that a byte of the file can stand for, at the format's best
	// compression. It exposes a false size before the decoder allocates for it.
	maxPixelsPerByte func(file []byte, config image.Config) float64
}

// formats is used in place of the image package's own list, to which any import of the program can add.
var formats = []format{
	{
		name:             "JPEG",
		magics:           []string{"\xff\xd8\xff"},
		decodeConfig:     jpeg.DecodeConfig,
		decode:           decodeJPEG,
		maxPixelsPerByte: maxPixelsPerByteJPEG,
	},
	{
		name:             "PNG",
		magics:           []string{"\x89PNG\r\n\x1a\n"},
		decodeConfig:     png.DecodeConfig,
		decode:           decodePNG,
		maxPixelsPerByte: maxPixelsPerBytePNG,
	},
	{
		name:             "WebP",
		magics:           []string{"RIFF????WEBPVP8"},
		decodeConfig:     webp.DecodeConfig,
		decode:           decodeWebP,
		maxPixelsPerByte: maxPixelsPerByteWebP,
	},
	{
		name:             "BMP",
		magics:           []string{"BM?????????????\x00\x00\x00"}, // the zeros are the high bytes of biSize
		decodeConfig:     bmp.DecodeConfig,
		decode:           decodeBMP,
		maxPixelsPerByte: maxPixelsPerByteBMP,
	},
	{
		name:             "GIF",
		magics:           []string{"GIF87a", "GIF89a"},
		decodeConfig:     gif.DecodeConfig,
		decode:           decodeGIF,
		maxPixelsPerByte: maxPixelsPerByteGIF,
	},
	{
		name:             "TIFF",
		magics:           []string{"II*\x00", "MM\x00*"},
		decodeConfig:     tiff.DecodeConfig,
		decode:           decodeTIFF,
		maxPixelsPerByte: maxPixelsPerByteTIFF,
	},
}

// formatOf returns the format of a file that begins with head, or nil.
func formatOf(head []byte) *format {
	for i := range formats {
		for _, magic := range formats[i].magics {
			if hasMagic(head, magic) {
				return &formats[i]
			}
		}
	}
	return nil
}

// hasMagic reports whether head begins with magic, in which ? stands for any byte.
func hasMagic(head []byte, magic string) bool {
	if len(head) < len(magic) {
		return false
	}
	for i := range len(magic) {
		if magic[i] != '?' && magic[i] != head[i] {
			return false
		}
	}
	return true
}

// decodeWith runs a decoder of the usual signature, and converts its result into dst.
func decodeWith(decode func(io.Reader) (image.Image, error), dst *Image, file []byte) error {
	src, err := decode(bytes.NewReader(file))
	if err != nil {
		return err
	}
	return convert(dst, src)
}

// The most bytes that one compressed byte can expand to.
const (
	maxDeflateRatio = 1032
	maxLZWRatio     = 4096 * 8 / 12.0 // a code of 12 bits stands for at most 4,096 bytes
)

func decodePNG(dst *Image, file []byte, _ image.Config) error {
	return decodeWith(png.Decode, dst, file)
}

// pngSamplesPerPixel is indexed by a PNG's colour type.
var pngSamplesPerPixel = [8]byte{
	0: 1, // greyscale
	2: 3, // truecolour
	3: 1, // indexed-colour
	4: 2, // greyscale with alpha
	6: 4, // truecolour with alpha
}

func maxPixelsPerBytePNG(file []byte, _ image.Config) float64 {
	// The offsets of two fields of the IHDR chunk, which comes first.
	const (
		bitDepthOffset   = 24
		colourTypeOffset = 25
	)
	colourType := int(file[colourTypeOffset]) % len(pngSamplesPerPixel)
	bitsPerPixel := file[bitDepthOffset] * pngSamplesPerPixel[colourType]
	return maxDeflateRatio * 8 / float64(bitsPerPixel)
}

func decodeBMP(dst *Image, file []byte, _ image.Config) error {
	return decodeWith(bmp.Decode, dst, file)
}

func maxPixelsPerByteBMP(file []byte, _ image.Config) float64 {
	const bitCountOffset = 28 // of biBitCount, the bits in a pixel; the decoder reads no compressed files
	return 8 / float64(file[bitCountOffset])
}
