package vision

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"

	"golang.org/x/image/webp"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/vision/internal/vp8l"
)

// A WebP file is a RIFF chunk whose payload is "WEBP" and then other chunks. Every chunk has a header of a FourCC,
// which names its type, and the size of its payload. A payload of odd size is followed by a byte of padding.
const (
	fourCCSize      = 4
	riffHeaderSize  = fourCCSize + 4
	webpChunksStart = riffHeaderSize + len("WEBP")

	fourCCLossy    = "VP8 "
	fourCCLossless = "VP8L"
	fourCCAlpha    = "ALPH" // of a lossy picture; it begins with a byte of flags
	fourCCExtended = "VP8X" // comes first, and begins with a byte of flags

	webpAnimationFlag   = 1 << 1
	webpAlphaMethodMask = 0b11 // 0 is uncompressed, and 1 lossless
)

// riffSize returns the size of the payload that a chunk's header claims.
func riffSize(chunk []byte) int { return int(binary.LittleEndian.Uint32(chunk[fourCCSize:])) }

// webpChunk returns as much as the file has of the payload of its first chunk of a type, or nil.
func webpChunk(file []byte, fourCC string) []byte {
	for rest := file[webpChunksStart:]; len(rest) >= riffHeaderSize; {
		end := riffHeaderSize + riffSize(rest)
		if imagefile.HasMagic(rest, fourCC) {
			return rest[riffHeaderSize:min(end, len(rest))]
		}
		rest = rest[min(end+end%2, len(rest)):]
	}
	return nil
}

func webpMetadata(file []byte) (exif, xmp []byte) {
	return webpChunk(file, "EXIF"), webpChunk(file, "XMP ")
}

func canHoldWebP(file []byte, config image.Config) bool {
	width, height := config.Width, config.Height
	lossy, lossless := webpChunk(file, fourCCLossy), webpChunk(file, fourCCLossless)
	if lossy != nil && !canHoldVP8(lossy, width*height) {
		return false
	}
	if lossless != nil && !vp8l.Holds(lossless[min(vp8l.HeaderSize, len(lossless)):], width, height) {
		return false
	}
	alpha := webpChunk(file, fourCCAlpha)
	switch {
	case len(alpha) == 0:
		return true
	case alpha[0]&webpAlphaMethodMask == 0:
		return len(alpha) > width*height
	}
	return vp8l.Holds(alpha[1:], width, height)
}

// canHoldVP8 goes by a lossy frame's first partition, in which each macroblock of 16×16 pixels takes over a bit.
func canHoldVP8(frame []byte, pixels int) bool {
	if len(frame) < 4 {
		return false
	}
	partition := int(binary.LittleEndian.Uint32(frame) & 0xffffff >> 5) // its size ends the frame's tag of 24 bits
	return pixels <= 8*16*16*min(partition, len(frame))
}

func decodeWebP(dst *Image, file []byte, _ image.Config) (image.Image, error) {
	if size := riffHeaderSize + riffSize(file); size > len(file) {
		return nil, fmt.Errorf("expected %d bytes, found %d", size, len(file))
	}
	if flags := webpChunk(file, fourCCExtended); len(flags) > 0 && flags[0]&webpAnimationFlag != 0 {
		return nil, unsupportedError("it is animated")
	}

	src, err := webp.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	switch src := src.(type) {
	case *image.YCbCr:
		return nil, convertVP8(dst, src)
	case *image.NYCbCrA:
		return src, convertVP8(dst, &src.YCbCr)
	}
	return src, convert(dst, src)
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
