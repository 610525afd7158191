//go:build !purego

package kernel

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
