package vision

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"math"

	"golang.org/x/image/webp"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A WebP file is a RIFF chunk whose payload is "WEBP" and then other chunks. Every chunk has a header of a FourCC,
// which names its type, and the size of its payload. A payload of odd size is followed by a byte of padding.
const (
	fourCCSize      = 4
	riffHeaderSize  = fourCCSize + 4
	webpChunksStart = riffHeaderSize + len("WEBP")

	fourCCLossy    = "VP8 "
	fourCCLossless = "VP8L"
	fourCCExtended = "VP8X" // comes first, and begins with a byte of flags

	webpAnimationFlag = 1 << 1
)

// riffHeader decodes the header at the start of a chunk.
func riffHeader(chunk []byte) (fourCC string, payloadSize int64) {
	return string(chunk[:fourCCSize]), int64(binary.LittleEndian.Uint32(chunk[fourCCSize:]))
}

func maxPixelsPerByteWebP(file []byte, _ image.Config) float64 {
	for chunks := file[webpChunksStart:]; len(chunks) >= riffHeaderSize; {
		fourCC, size := riffHeader(chunks)
		if fourCC == fourCCLossy {
			return 8 * 16 * 16 // the prediction modes of a macroblock of 16×16 pixels take over a bit
		}
		if fourCC == fourCCLossless {
			break
		}
		next := riffHeaderSize + size + size%2
		chunks = chunks[min(next, int64(len(chunks))):]
	}
	return math.Inf(1) // a lossless picture of one colour takes no bits at all
}

func decodeWebP(dst *Image, file []byte, _ image.Config) error {
	_, payloadSize := riffHeader(file)
	if size := riffHeaderSize + payloadSize; size > int64(len(file)) {
		return fmt.Errorf("expected %d bytes, found %d", size, len(file))
	}
	first := file[webpChunksStart:]
	if fourCC, _ := riffHeader(first); fourCC == fourCCExtended && first[riffHeaderSize]&webpAnimationFlag != 0 {
		return unsupportedError("it is animated")
	}

	src, err := webp.Decode(bytes.NewReader(file))
	if err != nil {
		return err
	}
	switch src := src.(type) {
	case *image.YCbCr:
		return convertVP8(dst, src)
	case *image.NYCbCrA:
		return convertVP8(dst, &src.YCbCr)
	}
	return convert(dst, src)
}

// convertVP8 turns the 4:2:0 planes of a lossy WebP into RGB, as libwebp does.
func convertVP8(dst *Image, src *image.YCbCr) error {
	kernels, err := kernel.Select()
	if err != nil {
		return err
	}
	upsample := func(line, near, far []byte, _ int) {
		const half = 8 // sixteenths: libwebp rounds every column to nearest
		kernels.Upsample(line, near[:len(line)/2], far, half, half)
	}
	convertYCbCr(dst, src, upsample, vp8LineToRGB)
	return nil
}

// The conversion of ITU-R BT.601, in libwebp's fixed point. Unlike a JPEG's, its luma runs from 16 to 235. The
// factors have 14 fractional bits. Each product drops 8 of them, and the offsets, which centre the chroma, subtract
// the 16 and round, have the other 6.
const (
	vp8LumaFactor = 19077
	vp8CrToRed    = 26149
	vp8CbToGreen  = 6419
	vp8CrToGreen  = 13320
	vp8CbToBlue   = 33050

	vp8RedOffset   = -14234
	vp8GreenOffset = 8708
	vp8BlueOffset  = -17685
)

// vp8LineToRGB converts len(y) pixels to three bytes each.
func vp8LineToRGB(dst, y, cb, cr []byte) {
	scale := func(sample byte, factor int) int { return (int(sample) * factor) >> 8 }
	toByte := func(x int) byte { return byte(min(max(x>>6, 0), 255)) }
	for i := range y {
		luma := scale(y[i], vp8LumaFactor)
		blue, red := cb[i], cr[i]
		dst[3*i] = toByte(luma + scale(red, vp8CrToRed) + vp8RedOffset)
		dst[3*i+1] = toByte(luma - scale(blue, vp8CbToGreen) - scale(red, vp8CrToGreen) + vp8GreenOffset)
		dst[3*i+2] = toByte(luma + scale(blue, vp8CbToBlue) + vp8BlueOffset)
	}
}
