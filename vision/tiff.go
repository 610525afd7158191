package vision

import (
	"encoding/binary"
	"image"
	"slices"

	"golang.org/x/image/tiff"
)

// The tags of TIFF fields.
const (
	tagBitsPerSample   = 258
	tagCompression     = 259
	tagPhotometric     = 262
	tagSamplesPerPixel = 277
	tagPlanar          = 284
)

func readTIFF(dst *Image, file []byte, c image.Config) error {
	const apart, blackIsZero = 2, 1
	if tiffField(file, tagPlanar) == apart && tiffField(file, tagSamplesPerPixel) > 1 {
		return unsupported("its channels are stored apart") // which the decoder would not notice
	}
	if err := plain(tiff.Decode)(dst, file, c); err != nil {
		return err
	}
	// The decoder paints a fax's white runs white. To libtiff they are zeros, which may stand for black.
	if isFax(file) && tiffField(file, tagPhotometric) == blackIsZero {
		for i := range dst.Pix {
			dst.Pix[i] ^= 0xff
		}
	}
	return nil
}

func isFax(file []byte) bool {
	compression := tiffField(file, tagCompression)
	return compression == 3 || compression == 4
}

func densestTIFF(file []byte, c image.Config) float64 {
	perByte := 8 / float64(max(tiffField(file, tagBitsPerSample), 1))
	if isFax(file) {
		return perByte * float64(c.Width) // a line takes as little as a bit
	} else if tiffField(file, tagCompression) <= 1 {
		return perByte
	}
	return perByte * lzwRatio
}

// tiffField returns the first value of a field of unsigned numbers, or 0. The decoder has checked the directory.
func tiffField(file []byte, tag uint16) int {
	var order binary.ByteOrder = binary.LittleEndian
	if file[0] == 'M' {
		order = binary.BigEndian
	}
	directory := file[order.Uint32(file[4:]):]
	for entry := range slices.Chunk(directory[2:][:12*int(order.Uint16(directory))], 12) {
		if order.Uint16(entry) != tag {
			continue
		}
		size := map[uint16]int64{1: 1, 3: 2, 4: 4}[order.Uint16(entry[2:])]
		count, value := int64(order.Uint32(entry[4:])), entry[8:]
		if count*size > 4 { // the values lie elsewhere
			value = file[min(int64(order.Uint32(value)), int64(len(file))):]
		}
		switch {
		case count == 0 || int64(len(value)) < size:
		case size == 1:
			return int(value[0])
		case size == 2:
			return int(order.Uint16(value))
		case size == 4:
			return int(order.Uint32(value))
		}
	}
	return 0
}
