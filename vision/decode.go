package vision

import (
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/vision/internal/jpeg"
)

const (
	// maxPixels bounds the size of an image, and so what a file can make Decode allocate.
	maxPixels = 1 << 27

	// A header is taken on trust for up to so many pixels, or so many for each byte of the file.
	maxUncheckedPixels        = 1 << 22
	maxUncheckedPixelsPerByte = 8
)

var errNotImage = errors.New("not a PNG, JPEG, WebP, BMP, GIF, TIFF or Netpbm image")

// Decode reads a JPEG, PNG, WebP, BMP, GIF, TIFF or Netpbm file of up to 134 million pixels into dst. The format is
// told from the content. Grey may stay grey, and all else becomes RGB. The picture is turned upright, as its EXIF or
// XMP orientation says, and what is transparent is laid over white. As in Pillow, colour profiles are ignored, and of
// several frames the first is read. After an error, the content of dst is undefined.
//
// A JPEG may be baseline or progressive, with any sampling, in grey, YCbCr, RGB, CMYK or YCCK, and may lack its Huffman
// tables. Unlike Pillow, Decode refuses one whose compressed pixels are damaged. A TIFF may be grey, paletted, RGB or
// RGBA, of 1, 8 or 16 bits, and compressed by LZW, deflate, PackBits or fax. A PNG may have spare data or no end, but a
// file that ends within its pixels is an error, and is never padded.
//
// Samples of 16 bits keep their high byte, whereas Pillow's convert clips grey ones at 255.
func Decode(dst *Image, file []byte) error {
	f := formatOf(file)
	if f == nil {
		return refuse(file)
	}
	if dst.Channels == imagefile.LegacyChannels {
		return decodeLegacy(dst, f, file)
	}
	src, err := f.decodeOrMend(dst, file)
	if err != nil {
		return f.explain(err)
	}
	layOverWhite(dst, src)
	orientationOf(file).turn(dst)
	return nil
}

// DecodeSize returns the size that an image file claims to have once it is upright, which is quick to read.
func DecodeSize(file []byte) (width, height int, err error) {
	f := formatOf(file)
	if f == nil {
		return 0, 0, refuse(file)
	}
	defer recoverDecoder(&err)
	config, err := f.decodeConfig(file)
	if err != nil {
		return 0, 0, f.explain(err)
	}
	width, height = orientationOf(file).size(config.Width, config.Height)
	return width, height, nil
}

// refuse returns the error for a file that is of none of the formats.
func refuse(file []byte) error {
	if name := imagefile.ForeignFormat("", file); name != "" {
		return fmt.Errorf("cannot read %s images: convert this one to JPEG or PNG", name)
	}
	return errNotImage
}

// explain adds the format's name to a decoder's error, and says whether the file is to blame.
func (f *format) explain(err error) error {
	if isUnsupported(err) {
		return fmt.Errorf("cannot read this %s image: %w", f.name, err)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // callers must not take it for the end of their data
	}
	return fmt.Errorf("damaged %s image: %w", f.name, err)
}

// decodeOrMend is like decodeStored, but also takes a faulty file that has all its pixels.
func (f *format) decodeOrMend(dst *Image, file []byte) (image.Image, error) {
	src, err := f.decodeStored(dst, file)
	if err == nil || isUnsupported(err) || f.mend == nil {
		return src, err
	}
	if mended := f.mend(file); mended != nil {
		return f.decodeStored(dst, mended)
	}
	return nil, err
}

// decodeStored calls f.decode, once it has checked that the size in the file's header is safe to allocate.
func (f *format) decodeStored(dst *Image, file []byte) (src image.Image, err error) {
	defer recoverDecoder(&err)
	config, err := f.decodeConfig(file)
	if err != nil {
		return nil, err
	}
	width, height := config.Width, config.Height
	if err := checkSize(width, height); err != nil {
		return nil, err
	}
	trusted := width*height <= max(maxUncheckedPixels, maxUncheckedPixelsPerByte*len(file))
	if !trusted && !f.canHold(file, config) {
		return nil, cannotHold(file, width, height)
	}
	return f.decode(dst, file, config)
}

func cannotHold(file []byte, width, height int) error {
	return fmt.Errorf("its %d bytes cannot hold %d×%d pixels", len(file), width, height)
}

func checkSize(width, height int) error {
	if min(width, height) < 1 || width > maxPixels/height {
		return unsupportedError(fmt.Sprintf("it is %d×%d: expected from 1 to %d pixels", width, height, maxPixels))
	}
	return nil
}

// recoverDecoder, when deferred, turns a panic into an error. One bad file must not end a night's training.
func recoverDecoder(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("the decoder failed: %v", r)
	}
}

// An unsupportedError is about a file that this package cannot read, though it may well be valid.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

// isUnsupported reports whether err is an unsupportedError, or a decoder's own way to say the same.
func isUnsupported(err error) bool {
	switch err.(type) {
	case unsupportedError, jpeg.UnsupportedError, png.UnsupportedError, tiff.UnsupportedError:
		return true
	}
	return errors.Is(err, bmp.ErrUnsupported)
}
