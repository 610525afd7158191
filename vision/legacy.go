package vision

// This file keeps the decoding of the first release, by whose pixels stored models and checkpoints know their data.
// Neither its results nor its refusals may change. See [imagefile.LegacyChannels].

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/jpeg"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

func decodeLegacy(dst *Image, f *format, file []byte) error {
	switch f.name {
	case "Netpbm":
		return errNotImage
	case "JPEG":
		f = &legacyJPEG
	}
	if _, err := f.decodeStored(dst, file); err != nil {
		return f.explain(err)
	}
	return nil
}

var legacyJPEG = format{
	name:         "JPEG",
	decodeConfig: configFrom(jpeg.DecodeConfig),
	canHold: func(file []byte, c image.Config) bool {
		return c.Width*c.Height <= 8*64*len(file) // a block of 64 pixels takes at least a bit
	},
	decode: func(dst *Image, file []byte, _ image.Config) (image.Image, error) {
		if err := checkScans(file); err != nil {
			return nil, err
		}
		return decodeWith(jpeg.Decode, dst, file)
	},
}

// maxScans bounds the time to decode a JPEG: each scan is a pass over the picture, and may take only a few bytes of
// the file. Encoders write about ten.
const maxScans = 256

// A JPEG marker is markerPrefix and one of these codes, as ITU-T T.81 names them.
const (
	markerPrefix = 0xff // more of them may come first, as fill
	stuffedZero  = 0x00 // no marker: the prefix was a byte of entropy-coded data

	markerSOF0 = 0xc0 // start of frame: baseline
	markerSOF1 = 0xc1 // extended sequential
	markerSOF2 = 0xc2 // progressive
	markerRST0 = 0xd0 // the first of the eight restart markers, which SOI follows
	markerSOI  = 0xd8 // start of image
	markerEOI  = 0xd9 // end of image
	markerSOS  = 0xda // start of scan
)

// checkScans walks a JPEG's markers for two faults that the decoder lets pass: a colour component that no scan
// supplies, which it would leave blank, and more than maxScans scans.
func checkScans(file []byte) error {
	// Both headers list components, and each entry begins with the component's identifier.
	const (
		frameComponentsOffset = 6 // after the precision, height, width and number of components
		frameComponentSize    = 3
		scanComponentsOffset  = 1 // after the number of components
		scanComponentSize     = 2
		scanTrailerSize       = 3 // the spectral selection and the successive approximation
	)
	var unscanned [256]bool // by identifier
	scans := 0
	for {
		marker, segment, rest, ok := nextMarker(file)
		if !ok {
			return errors.New("it ends before its end marker")
		}
		file = rest

		switch marker {
		case markerSOF0, markerSOF1, markerSOF2:
			for i := frameComponentsOffset; i < len(segment); i += frameComponentSize {
				unscanned[segment[i]] = true
			}
		case markerSOS:
			for i := scanComponentsOffset; i < len(segment)-scanTrailerSize; i += scanComponentSize {
				unscanned[segment[i]] = false
			}
			scans++
			if scans > maxScans {
				return unsupportedError(fmt.Sprintf("it has over %d scans", maxScans))
			}
		case markerEOI:
			if unscanned != [256]bool{} {
				return errors.New("a colour component has no data")
			}
			return nil
		}
	}
}

// nextMarker finds the first marker in b that is EOI or begins a segment. It returns the marker's code, the segment
// without its length, and what follows. A segment that runs past the end of b is cut short.
func nextMarker(b []byte) (marker byte, segment, rest []byte, ok bool) {
	const lengthSize = 2 // a segment's length counts these bytes too
	for {
		i := bytes.IndexByte(b, markerPrefix)
		if i < 0 || i+1 == len(b) {
			return 0, nil, nil, false
		}
		b = b[i+1:] // the code stays in b, since it may be the next prefix
		marker, rest = b[0], b[1:]
		if marker == markerEOI {
			return marker, nil, rest, true
		}
		standsAlone := markerRST0 <= marker && marker <= markerSOI
		if marker == stuffedZero || marker == markerPrefix || standsAlone || len(rest) < lengthSize {
			continue
		}
		length := int(binary.BigEndian.Uint16(rest))
		end := min(max(length, lengthSize), len(rest))
		return marker, rest[lengthSize:end], rest[end:], true
	}
}

// convertJPEG turns the planes of a JPEG into RGB, as libjpeg does. That includes its "fancy upsampling", which
// interpolates chroma. Repeating samples instead would be wrong by tens of grey levels at coloured edges.
func convertJPEG(dst *Image, src *image.YCbCr) error {
	kernels, err := kernel.Select()
	if err != nil {
		return err
	}
	width := src.Rect.Dx()
	halfWidth := (width + 1) / 2
	wideEnough := halfWidth > 2 // for libjpeg to interpolate along a line
	ratio := src.SubsampleRatio

	// The small numbers are libjpeg's biases for rounding, which alternate between even and odd columns or lines.
	upsample := func(line, near, far []byte, y int) {
		switch {
		case ratio == image.YCbCrSubsampleRatio444:
			copy(line, near)
		case ratio == image.YCbCrSubsampleRatio420 && wideEnough:
			kernels.Upsample(line, near[:halfWidth], far, 8, 7)
		case ratio == image.YCbCrSubsampleRatio422 && wideEnough:
			kernels.Upsample(line, near[:halfWidth], near, 4, 8) // mixing near with itself doubles only the width
		case ratio == image.YCbCrSubsampleRatio440:
			bias := 1 + y%2
			for x := range width {
				line[x] = byte((3*int(near[x]) + int(far[x]) + bias) >> 2)
			}
		default: // libjpeg repeats samples too
			for x := range width {
				line[x] = near[src.COffset(x, 0)]
			}
		}
	}
	convertYCbCr(dst, src, upsample, kernels.RGB)
	return nil
}
