package vision

import (
	"encoding/binary"
	"image"
	"slices"

	"golang.org/x/image/tiff"
)

// The tags of fields, and some of their values, as the TIFF 6.0 specification names them.
const (
	tagBitsPerSample             = 258
	tagCompression               = 259
	tagPhotometricInterpretation = 262
	tagSamplesPerPixel           = 277
	tagPlanarConfiguration       = 284

	compressionNone        = 1
	compressionCCITTGroup3 = 3
	compressionCCITTGroup4 = 4
	photometricBlackIsZero = 1
	configurationPlanar    = 2 // as opposed to chunky, in which a pixel's samples lie together
)

func decodeTIFF(dst *Image, file []byte, _ image.Config) error {
	planar := tiffField(file, tagPlanarConfiguration) == configurationPlanar
	if planar && tiffField(file, tagSamplesPerPixel) > 1 {
		return unsupportedError("its channels are stored apart") // which the decoder would not notice
	}
	if err := decodeWith(tiff.Decode, dst, file); err != nil {
		return err
	}
	// The decoder always paints a fax's "white" runs white. To libtiff they are zeros, which may stand for black.
	if isFax(file) && tiffField(file, tagPhotometricInterpretation) == photometricBlackIsZero {
		for i := range dst.Pix {
			dst.Pix[i] ^= 0xff
		}
	}
	return nil
}

// isFax reports whether a TIFF file is compressed as a fax is.
func isFax(file []byte) bool {
	compression := tiffField(file, tagCompression)
	return compression == compressionCCITTGroup3 || compression == compressionCCITTGroup4
}

func maxPixelsPerByteTIFF(file []byte, config image.Config) float64 {
	bitsPerSample := max(tiffField(file, tagBitsPerSample), 1)
	uncompressed := 8 / float64(bitsPerSample)
	switch {
	case isFax(file):
		return uncompressed * float64(config.Width) // a line takes as little as a bit
	case tiffField(file, tagCompression) <= compressionNone: // or the field is absent
		return uncompressed
	default:
		return uncompressed * maxLZWRatio // which is more than deflate's or PackBits'
	}
}

// A TIFF file's header points to its first image file directory (IFD), which is a count and that many entries.
const (
	tiffFirstIFDOffset = 4
	ifdCountSize       = 2

	// An entry is a tag, a type, a count of values, and the values or their offset.
	ifdEntrySize   = 12
	ifdTypeOffset  = 2
	ifdCountOffset = 4
	ifdValueOffset = 8
	ifdValueSize   = 4
)

// tiffField returns the first value of a field of unsigned integers, or 0 if there is none. The decoder must have
// checked that the IFD lies within the file.
func tiffField(file []byte, tag uint16) int {
	var order binary.ByteOrder = binary.LittleEndian
	if file[0] == 'M' {
		order = binary.BigEndian
	}
	ifd := file[order.Uint32(file[tiffFirstIFDOffset:]):]
	count := int(order.Uint16(ifd))
	entries := ifd[ifdCountSize:][:count*ifdEntrySize]
	for entry := range slices.Chunk(entries, ifdEntrySize) {
		if order.Uint16(entry) != tag {
			continue
		}
		if value, ok := firstTIFFValue(file, order, entry); ok {
			return value
		}
	}
	return 0
}

// tiffTypeSizes has the bytes in a value of each unsigned type: BYTE, SHORT and LONG.
var tiffTypeSizes = map[uint16]int64{1: 1, 3: 2, 4: 4}

// firstTIFFValue returns the first value of an IFD entry, if it has one of an unsigned type.
func firstTIFFValue(file []byte, order binary.ByteOrder, entry []byte) (value int, ok bool) {
	size, ok := tiffTypeSizes[order.Uint16(entry[ifdTypeOffset:])]
	count := int64(order.Uint32(entry[ifdCountOffset:]))
	if !ok || count == 0 {
		return 0, false
	}
	values := entry[ifdValueOffset:]
	if count*size > ifdValueSize { // they do not fit in the entry
		offset := int64(order.Uint32(values))
		if offset+size > int64(len(file)) {
			return 0, false
		}
		values = file[offset:]
	}

	switch size {
	case 1:
		return int(values[0]), true
	case 2:
		return int(order.Uint16(values)), true
	default:
		return int(order.Uint32(values)), true
	}
}
