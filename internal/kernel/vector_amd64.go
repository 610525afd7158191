//go:build !purego

package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// widest returns the most capable set that the processor has.
func widest() Set {
	switch {
	case !cpu.X86.HasAVX2 || !cpu.X86.HasFMA:
		return Portable
	case cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW:
		return AVX512
	}
	return AVX2
}

// These functions pick a set's assembly by branching, since a call through a table of functions would move the caller's
// arguments to the heap. Structs are passed as *struct{}, since the generator does not know this package's types.

func (s Set) tiles(t *tile, rows, vectors int, interleaved bool) {
	opaque := (*struct{})(unsafe.Pointer(t))
	switch {
	case s == AVX512 && interleaved:
		interleavedTilesAVX512(opaque, rows, vectors)
	case s == AVX512:
		tilesAVX512(opaque, rows, vectors)
	case interleaved:
		interleavedTilesAVX2(opaque, rows, vectors)
	default:
		tilesAVX2(opaque, rows, vectors)
	}
}

func (s Set) reluGrad(dst, grad, y *float32, n int) {
	if s == AVX512 {
		reluGradAVX512(dst, grad, y, n)
	} else {
		reluGradAVX2(dst, grad, y, n)
	}
}

func (s Set) run(r routine, o *operands) {
	opaque := (*struct{})(unsafe.Pointer(o))
	if s == AVX512 {
		routinesAVX512(int(r), opaque)
	} else {
		routinesAVX2(int(r), opaque)
	}
}

func (s Set) scaleBytes(dst *float32, src *byte, n int, scale, shift float32) {
	if s == AVX512 {
		scaleBytesAVX512(dst, src, n, scale, shift)
	} else {
		scaleBytesAVX2(dst, src, n, scale, shift)
	}
}

func (s Set) maxPool(pooled *float32, argmax *int32, image *float32, p *Pool) {
	if s == AVX512 {
		maxPoolAVX512(pooled, argmax, image, p.Corners, p.Taps, p.Channels)
	} else {
		maxPoolAVX2(pooled, argmax, image, p.Corners, p.Taps, p.Channels)
	}
}

func (s Set) maxPoolGrad(pooled *float32, argmax *int32, image *float32, p *Pool) {
	switch {
	case s == AVX512 && p.Overlap:
		maxPoolGradSumAVX512(pooled, argmax, image, p.Corners, p.Taps, p.Channels)
	case s == AVX512:
		maxPoolGradAVX512(pooled, argmax, image, p.Corners, p.Taps, p.Channels)
	case p.Overlap:
		maxPoolGradSumAVX2(pooled, argmax, image, p.Corners, p.Taps, p.Channels)
	default:
		maxPoolGradAVX2(pooled, argmax, image, p.Corners, p.Taps, p.Channels)
	}
}

func (s Set) blend(dst, src *byte, n int, windows []Window, weights *int32) {
	opaque := (*struct{})(unsafe.Pointer(&windows[0]))
	if s == AVX512 {
		blendAVX512(dst, src, n, opaque, len(windows), weights)
	} else {
		blendAVX2(dst, src, n, opaque, len(windows), weights)
	}
}

func (s Set) upsample(dst, near, far *byte, n int, even, odd uint16) {
	if s == AVX512 {
		upsampleAVX512(dst, near, far, n, even, odd)
	} else {
		upsampleAVX2(dst, near, far, n, even, odd)
	}
}

func (s Set) upsampleHeight(dst, near, far *byte, n int, bias uint16) {
	if s == AVX512 {
		upsampleHeightAVX512(dst, near, far, n, bias)
	} else {
		upsampleHeightAVX2(dst, near, far, n, bias)
	}
}

func (s Set) rgb(dst, y, cb, cr *byte, n int) {
	if s == AVX512 {
		rgbAVX512(dst, y, cb, cr, n)
	} else {
		rgbAVX2(dst, y, cb, cr, n)
	}
}

func (s Set) inverseDCT(dst *byte, stride, side int, blocks, quant *int16, n int) {
	switch {
	case s == AVX512 && side == 8:
		inverseDCT8x8AVX512(dst, stride, blocks, quant, n)
	case s == AVX512 && side == 4:
		inverseDCT4x4AVX512(dst, stride, blocks, quant, n)
	case s == AVX512:
		inverseDCT2x2AVX512(dst, stride, blocks, quant, n)
	case side == 8:
		inverseDCT8x8AVX2(dst, stride, blocks, quant, n)
	case side == 4:
		inverseDCT4x4AVX2(dst, stride, blocks, quant, n)
	default:
		inverseDCT2x2AVX2(dst, stride, blocks, quant, n)
	}
}

// The rest have only an AVX2 version. The number in a name is the size of the block that it works on.

func transpose8(dst, src *float32, n, dstStep, srcStep int) {
	transposeAVX2(dst, src, n, dstStep, srcStep)
}

func transposeBytes16(dst, src *byte, n, dstStep, srcStep int) {
	transposeBytesAVX2(dst, src, n, dstStep, srcStep)
}
