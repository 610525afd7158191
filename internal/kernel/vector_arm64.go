//go:build !purego

package kernel

import (
	"math"

	"golang.org/x/sys/cpu"
)

// hasDotProduct says that NEON can multiply bytes into 32-bit sums.
var hasDotProduct = cpu.ARM64.HasASIMDDP

func widest() Set { return NEON } // every arm64 processor has it

func (Set) tiles(t *tile, rows, vectors int, interleaved bool) {
	if interleaved {
		interleavedTilesNEON(t, rows, vectors)
	} else {
		tilesNEON(t, rows, vectors)
	}
}

func (Set) run(r routine, o *operands) {
	switch r {
	case affine:
		affineNEON(o)
	case affineAdd:
		affineAddNEON(o)
	case transform2:
		transform2NEON(o)
	case transform3:
		transform3NEON(o)
	case transform4:
		transform4NEON(o)
	case transform6:
		transform6NEON(o)
	default:
		panic(noVectors)
	}
}

func (Set) intTiles(t *intTile, rows, vectors int) { intTilesNEON(t, rows, vectors) }

// requantize takes only the functions that clip.
func (Set) requantize(f Function, o *operands) {
	switch inf := float32(math.Inf(1)); f {
	case Identity:
		o.scalars[0], o.scalars[1] = -inf, inf
	case ReLU:
		o.scalars[0], o.scalars[1] = 0, inf
	}
	requantizeNEON(o)
}

//go:noescape
func intTilesNEON(t *intTile, rows, vectors int)

//go:noescape
func requantizeNEON(o *operands)

//go:noescape
func tilesNEON(t *tile, rows, vectors int)

//go:noescape
func interleavedTilesNEON(t *tile, rows, vectors int)

//go:noescape
func affineNEON(o *operands)

//go:noescape
func affineAddNEON(o *operands)

//go:noescape
func transform2NEON(o *operands)

//go:noescape
func transform3NEON(o *operands)

//go:noescape
func transform4NEON(o *operands)

//go:noescape
func transform6NEON(o *operands)
