package kernel

import "unsafe"

// A tile is a block of a GEMM's result that is summed wholly in registers: a few rows by a few vectors.
// This struct is the argument of the vector routines, which compute count tiles of one shape, down a column.
// The assembly finds the fields by their offsets, so they must match tileFields in _asm/tile.go.
type tile struct {
	c, a, b      *float32
	bias, addend *float32 // nil means zeros
	rows         *int32
	taps         *Tap
	count        int // of tiles
	tapCount     int
	depth        int
	aStep        int // in elements
	bStep, cStep int // in bytes
	relu         int // 0 or 1

	// The routine prefetches one address for each term of a sum, and moves it on by prefetchStep bytes.
	// It may pass the end of its slice, so it is not a pointer.
	prefetch, prefetchStep uintptr
}

// maxTileRows gives, for each set, the most rows in a tile that is 1, 2, … vectors wide. It must match the generator.
var maxTileRows = [...][]int{NEON: {9, 6}, AVX2: {9, 6, 4}, AVX512: {9, 9, 8, 6}}

// Panel returns the width of the right operand for which GEMM is fastest.
func (s Set) Panel() int {
	if s == AVX512 {
		return 64
	}
	return 16
}

// PanelFor is Panel for a right operand of known size. On AVX2 three vectors are better than two where that avoids a
// last panel of one, or where the sums are so short that starting and storing a tile is much of the work.
func (s Set) PanelFor(cols, depth int) int {
	const three, short = 3 * Lanes, 128
	if s == AVX2 && (cols%s.Panel() == Lanes && cols%three != Lanes || cols%three == 0 && depth <= short) {
		return three
	}
	return min(s.Panel(), cols)
}

// DeepestSum returns the most terms that a GEMM should sum in one call, for its panel to stay in the second-level
// cache. That is 128 KiB.
func (s Set) DeepestSum() int { return 32 << 10 / s.Panel() }

// vectorColumns computes the columns from n on that fill whole vectors, and returns the first one left.
//
// A thin tile cannot keep the multipliers busy. So the columns, and then the rows, are cut into as few tiles as fit
// in the registers, with sizes that differ by at most one.
func (s Set) vectorColumns(c, a, b, bias []float32, p *GEMM, n int) int {
	t := tile{
		a:        &a[0],
		taps:     &p.Taps[0],
		tapCount: len(p.Taps),
		depth:    p.Depth,
		aStep:    p.AStep,
		bStep:    floatBytes * p.BStep,
		cStep:    floatBytes * p.CStep,
		prefetch: uintptr(unsafe.Pointer(&b[0])), // harmless, for when there is nothing to prefetch
	}
	if p.ReLU {
		t.relu = 1
	}
	terms := len(p.Taps) * p.Depth // in each sum

	for vectorsLeft := (p.Cols - n) / s.Width(); vectorsLeft > 0; {
		tilesAcross := ceilDiv(vectorsLeft, len(maxTileRows[s]))
		vectors := ceilDiv(vectorsLeft, tilesAcross)
		tilesDown := ceilDiv(len(p.Rows), maxTileRows[s][vectors-1])

		t.b = &b[n]
		if bias != nil {
			t.bias = &bias[n]
		}
		if n == 0 && len(p.Prefetch) > 0 { // spread the prefetches over the first column of tiles
			step := ceilDiv(floatBytes*len(p.Prefetch), tilesDown*terms)
			t.prefetch = uintptr(unsafe.Pointer(&p.Prefetch[0]))
			t.prefetchStep = uintptr(min(cacheLineBytes, step))
		}

		// This runs at most twice: for the taller tiles, and then for those with one row fewer.
		for m := 0; tilesDown > 0; tilesDown -= t.count {
			rows := ceilDiv(len(p.Rows)-m, tilesDown)
			t.count = len(p.Rows) - m - tilesDown*(rows-1)
			t.c = &c[m*p.CStep+n]
			t.rows = &p.Rows[m]
			if p.Addend != nil {
				t.addend = &p.Addend[m*p.CStep+n]
			}
			s.tiles(&t, rows, vectors, p.Interleave > 1)

			m += t.count * rows
			t.prefetch += t.prefetchStep * uintptr(t.count*terms)
		}

		t.prefetchStep = 0
		vectorsLeft -= vectors
		n += vectors * s.Width()
	}
	return n
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
