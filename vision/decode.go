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

const (
	maxPixels    = 1 << 27 // bounds what a file can make Decode allocate
	modestPixels = 1 << 22 // up to here a header is believed, however short the file
)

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
	err := f.decode(dst, file)
	switch err.(type) {
	case nil:
		return nil
	case unsupported, jpeg.UnsupportedError, png.UnsupportedError, tiff.UnsupportedError:
	default:
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF // callers must not take it for the end of their data
		}
		if !errors.Is(err, bmp.ErrUnsupported) {
			return fmt.Errorf("damaged %s image: %w", f.name, err)
		}
	}
	return fmt.Errorf("cannot read this %s image: %w", f.name, err)
}

// DecodeSize returns the size that an image file claims, which is quick to read.
func DecodeSize(file []byte) (width, height int, err error) {
	f := formatOf(file)
	if f == nil {
		return 0, 0, errNotImage
	}
	defer survive(&err)
	c, err := f.config(bytes.NewReader(file))
	if err != nil {
		return 0, 0, fmt.Errorf("damaged %s image: %v", f.name, err) // not an io.EOF, as for Decode
	}
	return c.Width, c.Height, nil
}

var errNotImage = errors.New("not a PNG, JPEG, WebP, BMP, GIF or TIFF image")

// survive turns a panic into an error. The decoders are not ours, and one bad file must not end a night's training.
func survive(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("the decoder failed: %v", r)
	}
}

// An unsupported error is about a file that may well be valid.
type unsupported string

func (e unsupported) Error() string { return string(e) }

func (f *format) decode(dst *Image, file []byte) (err error) {
	defer survive(&err)
	c, err := f.config(bytes.NewReader(file))
	if err != nil {
		return err
	}
	pixels := float64(c.Width) * float64(c.Height)
	if min(c.Width, c.Height) < 1 || pixels > maxPixels {
		return unsupported(fmt.Sprintf("it is %d×%d: expected from 1 to %d pixels", c.Width, c.Height, maxPixels))
	}
	if pixels > modestPixels && pixels > f.densest(file, c)*float64(len(file)) {
		return fmt.Errorf("%d bytes cannot hold %d×%d pixels", len(file), c.Width, c.Height)
	}
	return f.read(dst, file, c)
}
