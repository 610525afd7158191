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
	case mix2:
		mix2NEON(o)
	case mix3:
		mix3NEON(o)
	case mix4:
		mix4NEON(o)
	case mix6:
		mix6NEON(o)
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
func mix2NEON(o *operands)

//go:noescape
func mix3NEON(o *operands)

//go:noescape
func mix4NEON(o *operands)

//go:noescape
func mix6NEON(o *operands)
