package vision

import (
	"bytes"
	"image"
	"image/gif"
	"image/png"
	"io"
	"slices"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
	"golang.org/x/image/webp"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
)

// A format says how to recognise and decode one kind of image file.
//
// canHold and decode are called only once decodeConfig has accepted the file, and are given the result. So they
// index the file's header without checking its length.
type format struct {
	name         string
	extensions   []string // the first suits any file of the format
	matches      func(head []byte) bool
	decodeConfig func(file []byte) (image.Config, error)

	// canHold reports whether the file has data enough for its size. It exposes a false header before the decoder
	// allocates for it.
	canHold func(file []byte, config image.Config) bool

	// decode runs the format's decoder, and corrects the result where it differs from Pillow's. It sets dst to the
	// colours as they are stored. The image that it returns, if any, has their alpha and all their bits.
	decode func(dst *Image, file []byte, config image.Config) (image.Image, error)

	// mend, if set, rewrites a file that decode has refused. It returns nil unless every pixel is there.
	mend func(file []byte) []byte

	// metadata, if set, returns the file's EXIF data and XMP packet. It takes any file that matches.
	metadata func(file []byte) (exif, xmp []byte)
}

// formats is used in place of the image package's own list, to which any import of the program can add.
var formats = []format{
	{
		name:         "JPEG",
		extensions:   []string{"jpeg", "jpg"},
		matches:      isJPEG,
		decodeConfig: jpegConfig,
		canHold:      func([]byte, image.Config) bool { return true }, // jpegConfig has checked
		decode:       decodeJPEG,
		metadata:     jpegMetadata,
	},
	{
		name:         "PNG",
		extensions:   []string{"png"},
		matches:      imagefile.Magic(pngSignature),
		decodeConfig: configFrom(png.DecodeConfig),
		canHold:      canHoldPNG,
		decode:       decodePNG,
		mend:         mendPNG,
		metadata:     pngMetadata,
	},
	{
		name:         "WebP",
		extensions:   []string{"webp"},
		matches:      imagefile.Magic("RIFF????WEBPVP8"),
		decodeConfig: configFrom(webp.DecodeConfig),
		canHold:      canHoldWebP,
		decode:       decodeWebP,
		metadata:     webpMetadata,
	},
	{
		name:         "BMP",
		extensions:   []string{"bmp"},
		matches:      imagefile.Magic("BM?????????????\x00\x00\x00"), // the zeros are the high bytes of biSize
		decodeConfig: configFrom(bmp.DecodeConfig),
		canHold:      canHoldBMP,
		decode:       decodeBMP,
	},
	{
		name:         "GIF",
		extensions:   []string{"gif"},
		matches:      imagefile.Magic("GIF87a", "GIF89a"),
		decodeConfig: configFrom(gif.DecodeConfig),
		canHold:      canHoldGIF,
		decode:       decodeGIF,
	},
	{
		name:         "TIFF",
		extensions:   []string{"tiff", "tif"},
		matches:      isTIFF,
		decodeConfig: configFrom(tiff.DecodeConfig),
		canHold:      canHoldTIFF,
		decode:       decodeTIFF,
		metadata:     tiffMetadata,
	},
	{
		name:         "Netpbm",
		extensions:   []string{"pnm", "pbm", "pgm", "ppm"},
		matches:      isNetpbm,
		decodeConfig: configFrom(netpbmConfig),
		canHold:      func([]byte, image.Config) bool { return true }, // decodeNetpbm checks
		decode:       decodeNetpbm,
	},
}

// IsImage reports whether a file that begins with head is of a format that [Decode] reads.
// The first 32 bytes are enough.
func IsImage(head []byte) bool { return formatOf(head) != nil }

// Extension returns an extension, without a dot, that suits a file that begins with head. It returns "" unless the
// format is one that [Decode] reads.
func Extension(head []byte) string {
	if f := formatOf(head); f != nil {
		return f.extensions[0]
	}
	return ""
}

// HasImageExtension reports whether a file's name ends, in any letter case, as those of a format that [Decode] reads.
func HasImageExtension(name string) bool {
	extension := imagefile.ExtensionOf(name)
	return slices.ContainsFunc(formats, func(f format) bool { return slices.Contains(f.extensions, extension) })
}

// formatOf returns the format of a file that begins with head, or nil.
func formatOf(head []byte) *format {
	for i := range formats {
		if formats[i].matches(head) {
			return &formats[i]
		}
	}
	return nil
}

// configFrom adapts a decoder's function of the usual signature.
func configFrom(read func(io.Reader) (image.Config, error)) func([]byte) (image.Config, error) {
	return func(file []byte) (image.Config, error) { return read(bytes.NewReader(file)) }
}

// decodeWith runs a decoder of the usual signature, and converts its result into dst.
func decodeWith(decode func(io.Reader) (image.Image, error), dst *Image, file []byte) (image.Image, error) {
	src, err := decode(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	return src, convert(dst, src)
}

// skip reads up to n bytes from r without keeping them, and returns how many there were.
func skip(r io.Reader, n int) int {
	found, _ := io.CopyN(io.Discard, r, int64(n))
	return int(found)
}
