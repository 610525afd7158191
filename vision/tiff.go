package vision

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"image"
	"io"
	"slices"

	"golang.org/x/image/tiff"
	"golang.org/x/image/tiff/lzw"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
)

// The tags of fields, and some of their values, as the TIFF 6.0 specification and its supplements name them.
const (
	tagBitsPerSample             = 258
	tagCompression               = 259
	tagPhotometricInterpretation = 262
	tagStripOffsets              = 273
	tagOrientation               = 274
	tagSamplesPerPixel           = 277
	tagPlanarConfiguration       = 284
	tagTileOffsets               = 324
	tagXMP                       = 700

	compressionCCITTGroup3 = 3
	compressionCCITTGroup4 = 4
	compressionLZW         = 5
	compressionDeflate     = 8
	compressionPackBits    = 32773
	compressionOldDeflate  = 32946
	photometricBlackIsZero = 1
	configurationPlanar    = 2 // as opposed to chunky, in which a pixel's samples lie together
)

func isTIFF(head []byte) bool {
	return imagefile.HasMagic(head, "II*\x00") || imagefile.HasMagic(head, "MM\x00*")
}

func decodeTIFF(dst *Image, file []byte, _ image.Config) (image.Image, error) {
	planar := tiffValue(file, tagPlanarConfiguration) == configurationPlanar
	if planar && tiffValue(file, tagSamplesPerPixel) > 1 {
		return nil, unsupportedError("its channels are stored apart") // which the decoder would not notice
	}
	src, err := decodeWith(tiff.Decode, dst, file)
	if err != nil {
		return nil, err
	}
	// The decoder always paints a fax's "white" runs white. To libtiff they are zeros, which may stand for black.
	compression := tiffValue(file, tagCompression)
	isFax := compression == compressionCCITTGroup3 || compression == compressionCCITTGroup4
	if isFax && tiffValue(file, tagPhotometricInterpretation) == photometricBlackIsZero {
		for i := range dst.Pix {
			dst.Pix[i] ^= 0xff
		}
	}
	return src, nil
}

func canHoldTIFF(file []byte, config image.Config) bool {
	bitsPerPixel := max(tiffValue(file, tagBitsPerSample), 1) * max(findTIFFField(file, tagBitsPerSample).count(), 1)
	size := config.Width * config.Height * bitsPerPixel / 8
	switch tiffValue(file, tagCompression) {
	case compressionCCITTGroup3, compressionCCITTGroup4:
		return config.Height <= 8*len(file) // a line takes as little as a bit
	case compressionPackBits:
		return size <= 64*len(file) // two bytes stand for at most 128
	case compressionDeflate, compressionOldDeflate:
		return tiffExpandsTo(file, size, zlib.NewReader)
	case compressionLZW:
		return tiffExpandsTo(file, size, func(r io.Reader) (io.ReadCloser, error) {
			return lzw.NewReader(r, lzw.MSB, 8), nil
		})
	}
	return size <= len(file)
}

// tiffExpandsTo reports whether the strips or tiles of a file have at least size bytes once they are decompressed.
func tiffExpandsTo(file []byte, size int, decompress func(io.Reader) (io.ReadCloser, error)) bool {
	offsets := findTIFFField(file, tagTileOffsets)
	if offsets.count() == 0 {
		offsets = findTIFFField(file, tagStripOffsets)
	}
	for i := 0; i < offsets.count() && size > 0; i++ {
		r, err := decompress(bytes.NewReader(file[min(offsets.at(i), len(file)):]))
		if err != nil {
			return false
		}
		found := skip(r, size)
		if found == 0 {
			return false
		}
		size -= found
	}
	return size == 0
}

// tiffMetadata gives the whole file as EXIF data, which has the same structure.
func tiffMetadata(file []byte) (exif, xmp []byte) { return file, findTIFFField(file, tagXMP).values }

// A TIFF file's header points to its first image file directory (IFD), which is a count and that many entries.
const (
	tiffFirstIFDOffset = 4
	tiffHeaderSize     = 8
	ifdCountSize       = 2

	// An entry is a tag, a type, a count of values, and the values or their offset.
	ifdEntrySize   = 12
	ifdTypeOffset  = 2
	ifdCountOffset = 4
	ifdValueOffset = 8
	ifdValueSize   = 4
)

// tiffTypeSizes has the bytes in a value of each unsigned type: BYTE, SHORT, LONG and UNDEFINED.
var tiffTypeSizes = map[uint16]int{1: 1, 3: 2, 4: 4, 7: 1}

// A tiffField is a list of unsigned integers. The zero value is empty.
type tiffField struct {
	values []byte
	size   int // of each
	order  binary.ByteOrder
}

// findTIFFField returns a field of the first IFD. It takes any bytes, and the field is empty if it is not whole.
func findTIFFField(file []byte, tag uint16) tiffField {
	if len(file) < tiffHeaderSize || !isTIFF(file) {
		return tiffField{}
	}
	var order binary.ByteOrder = binary.LittleEndian
	if file[0] == 'M' {
		order = binary.BigEndian
	}
	from := func(offset []byte) []byte { return file[min(int(order.Uint32(offset)), len(file)):] }
	ifd := from(file[tiffFirstIFDOffset:])
	if len(ifd) < ifdCountSize {
		return tiffField{}
	}
	entries := ifd[ifdCountSize:]
	count := min(int(order.Uint16(ifd)), len(entries)/ifdEntrySize)

	for entry := range slices.Chunk(entries[:count*ifdEntrySize], ifdEntrySize) {
		size := tiffTypeSizes[order.Uint16(entry[ifdTypeOffset:])]
		length := size * int(order.Uint32(entry[ifdCountOffset:]))
		values := entry[ifdValueOffset:]
		if length > ifdValueSize { // they do not fit in the entry
			values = from(values)
		}
		if order.Uint16(entry) == tag && 0 < length && length <= len(values) {
			return tiffField{values[:length], size, order}
		}
	}
	return tiffField{}
}

func (f tiffField) count() int { return len(f.values) / max(f.size, 1) }

func (f tiffField) at(i int) int {
	switch f.size {
	case 1:
		return int(f.values[i])
	case 2:
		return int(f.order.Uint16(f.values[2*i:]))
	}
	return int(f.order.Uint32(f.values[4*i:]))
}

// tiffValue returns the first value of a field, or 0 if there is none.
func tiffValue(file []byte, tag uint16) int {
	if f := findTIFFField(file, tag); f.count() > 0 {
		return f.at(0)
	}
	return 0
}
