package kernel

import "unsafe"

// SumStep is the distance between the rows of IntGEMM's sums. No panel is wider.
const SumStep = 64

// An intTile is the argument of the vector routines, which compute count tiles of one shape, down a panel.
// The assembly finds the fields by their offsets, so they must match intTileFields in _asm/intgemm.go.
type intTile struct {
	sums         *int32
	a            *byte
	rows         *int32
	weights      *int8
	offsets      *int32
	runs         *uint8
	start        *int32
	count, steps int

	// The routine prefetches one address for each run, and moves it on by prefetchStep bytes.
	prefetch, prefetchStep uintptr
}

const intTileRows = 6

// IntGEMM multiplies rows of uint8s by a panel that the same set packed. For each row m and column n < p.Cols:
//
//	sums[m·SumStep + n] = Σ over k of (a[rows[m] + k] − zero) × weight[n][k]
//
// The sums are exact, whatever the weights, if they fit in an int32. Rows ascends. It reads a in groups of four bytes,
// so up to three must follow the last that counts. Meanwhile it brings prefetch into the cache.
func (s Set) IntGEMM(sums []int32, a []byte, rows []int32, p *IntPanel, prefetch []int8) {
	if len(rows) == 0 {
		return
	}
	_, _ = sums[(len(rows)-1)*SumStep+p.Cols-1], a[int(rows[len(rows)-1])+p.reach-1]
	s = s.forIntGEMM()
	if s == Portable {
		p.portable(sums, a, rows)
		return
	}

	t := intTile{
		a: &a[0], weights: &p.Weights[0], offsets: &p.offsets[0], runs: &p.runs[0], start: &p.start[0],
		steps: len(p.offsets), prefetch: uintptr(unsafe.Pointer(&p.Weights[0])),
	}
	runs, tiles := len(p.runs)-1, ceilDiv(len(rows), intTileRows)
	if len(prefetch) > 0 {
		t.prefetch = uintptr(unsafe.Pointer(&prefetch[0]))
		t.prefetchStep = uintptr(min(cacheLineBytes, ceilDiv(len(prefetch), tiles*runs)))
	}
	// This runs at most twice: for the taller tiles, and then for those with one row fewer.
	for m := 0; tiles > 0; tiles -= t.count {
		height := ceilDiv(len(rows)-m, tiles)
		t.count = len(rows) - m - tiles*(height-1)
		t.sums, t.rows = &sums[m*SumStep], &rows[m]
		s.intTiles(&t, height, p.Cols/s.Width())
		m += t.count * height
		t.prefetch += t.prefetchStep * uintptr(t.count*runs)
	}
}

func (p *IntPanel) portable(sums []int32, a []byte, rows []int32) {
	for m, row := range rows {
		line := sums[m*SumStep:][:p.Cols]
		copy(line, p.start)
		for step, offset := range p.offsets {
			x := (*[quad]byte)(a[int(row)+int(offset):])
			x0, x1, x2, x3 := int32(x[0]), int32(x[1]), int32(x[2]), int32(x[3])
			weights := p.Weights[step*p.Cols*quad:][:p.Cols*quad]
			for n := range line {
				w := (*[quad]int8)(weights[n*quad:])
				line[n] += x0*int32(w[0]) + x1*int32(w[1]) + x2*int32(w[2]) + x3*int32(w[3])
			}
		}
	}
}
