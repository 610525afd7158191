package vision

import (
	"bytes"
	"errors"
	"fmt"
	"image/jpeg"
	"image/png"
	"io"

	"golang.org/x/image/bmp"
	"golang.org/x/image/tiff"
)

// DecoderVersion changes whenever [Decode] or [Preprocess.Apply] gives another result for the same file, so that what
// was computed from an image and stored can be told apart.
const DecoderVersion = 1

const (
	// maxPixels bounds the size of an image, and so what a file can make Decode allocate.
	maxPixels = 1 << 27

	// maxUncheckedPixels is the greatest size that is taken from a header without comparing it with the file's length.
	maxUncheckedPixels = 1 << 22
)

var errNotImage = errors.New("not a PNG, JPEG, WebP, BMP, GIF or TIFF image")

// IsImage reports whether a file that begins with head is of a format that [Decode] reads.
// The first 32 bytes are enough.
func IsImage(head []byte) bool { return formatOf(head) != nil }

// Decode reads a JPEG, PNG, WebP, BMP, GIF or TIFF file of up to 134 million pixels into dst. The format is
// told from the content. Grey may stay grey, and all else becomes RGB. As in Pillow, transparency and colour
// profiles are ignored, and of several frames the first is read. After an error, the content of dst is undefined.
func Decode(dst *Image, file []byte) error {
	f := formatOf(file)
	if f == nil {
		return errNotImage
	}
	err := f.checkAndDecode(dst, file)
	if err == nil {
		return nil
	}
	if isUnsupported(err) {
		return fmt.Errorf("cannot read this %s image: %w", f.name, err)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // callers must not take it for the end of their data
	}
	return fmt.Errorf("damaged %s image: %w", f.name, err)
}

// DecodeSize returns the size that an image file claims, which is quick to read.
func DecodeSize(file []byte) (width, height int, err error) {
	f := formatOf(file)
	if f == nil {
		return 0, 0, errNotImage
	}
	defer recoverDecoder(&err)
	config, err := f.decodeConfig(bytes.NewReader(file))
	if err != nil {
		return 0, 0, fmt.Errorf("damaged %s image: %v", f.name, err) // not wrapped, since it may be io.EOF
	}
	return config.Width, config.Height, nil
}

// checkAndDecode decodes a file, once it has checked that the size in its header is safe to allocate.
func (f *format) checkAndDecode(dst *Image, file []byte) (err error) {
	defer recoverDecoder(&err)
	config, err := f.decodeConfig(bytes.NewReader(file))
	if err != nil {
		return err
	}
	width, height := config.Width, config.Height
	pixels := float64(width) * float64(height) // an int could overflow
	if min(width, height) < 1 || pixels > maxPixels {
		return unsupportedError(fmt.Sprintf("it is %d×%d: expected from 1 to %d pixels", width, height, maxPixels))
	}
	if pixels > maxUncheckedPixels && pixels > f.maxPixelsPerByte(file, config)*float64(len(file)) {
		return fmt.Errorf("%d bytes cannot hold %d×%d pixels", len(file), width, height)
	}
	return f.decode(dst, file, config)
}

// recoverDecoder, when deferred, turns a panic into an error. The decoders come from other packages, and one bad file
// must not end a night's training.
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
