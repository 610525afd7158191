//go:build !purego

package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// hasDotProduct says that AVX512 can multiply bytes into 32-bit sums.
var hasDotProduct = cpu.X86.HasAVX512VNNI

func (s Set) intTiles(t *intTile, rows, vectors int) {
	opaque := (*struct{})(unsafe.Pointer(t))
	if s == AVX512 {
		intTilesAVX512(opaque, rows, vectors)
	} else {
		intTilesAVX2(opaque, rows, vectors)
	}
}

func (s Set) requantize(f Function, o *operands) {
	opaque := (*struct{})(unsafe.Pointer(o))
	if s == AVX512 {
		requantizeAVX512(int(f), opaque)
	} else {
		requantizeAVX2(int(f), opaque)
	}
}

func (s Set) runBytes(r byteRoutine, o *operands) {
	opaque := (*struct{})(unsafe.Pointer(o))
	if s == AVX512 {
		byteRoutinesAVX512(int(r), opaque)
	} else {
		byteRoutinesAVX2(int(r), opaque)
	}
}
