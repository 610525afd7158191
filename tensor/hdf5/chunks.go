package hdf5

import (
	"slices"
	"sync"
)

// A piece is the part of one chunk that lies within a range of rows.
type piece struct {
	place    place
	extent   [maxRank]int // in elements
	firstRow int
	bytes    int
	overhang bool // the chunk reaches past the array
	whole    bool // no other rows need the chunk
}

func (a *Array) firstPiece(p *piece, start, end int) bool {
	p.place[0] = start / a.chunk[0]
	a.measure(p, start, end)
	return start < end
}

func (a *Array) nextPiece(p *piece, start, end int) bool {
	d := len(a.chunk) - 1
	for ; d > 0 && (p.place[d]+1)*a.chunk[d] >= a.shape[d]; d-- {
		p.place[d] = 0
	}
	p.place[d]++
	a.measure(p, start, end)
	return p.extent[0] > 0
}

func (a *Array) measure(p *piece, start, end int) {
	p.bytes, p.overhang = a.dtype.Size(), false
	for d, n := range a.chunk {
		origin := p.place[d] * n
		p.extent[d] = min(n, a.shape[d]-origin)
		p.overhang = p.overhang || p.extent[d] < n
		if d == 0 {
			p.firstRow = max(start, origin)
			rows := min(end, origin+n) - p.firstRow
			p.extent[0], p.whole = rows, rows == p.extent[0]
		}
		p.bytes *= p.extent[d]
	}
}

// find returns a piece's chunk, having checked that its stored bytes could decode to a whole one.
func (a *Array) find(p *piece) (chunk, error) {
	c, err := a.index(p.place)
	if err != nil || c.at == undefined {
		return unwritten, err
	}
	if a.rawEdges && p.overhang {
		c.mask = -1
	}
	least, most := a.chunkBytes, a.chunkBytes+4
	if a.applies(filterGzip, c) {
		least, most = a.chunkBytes/maxInflation, 2*a.chunkBytes+1024
	}
	if c.size < least || c.size > most {
		return c, corrupt("the chunk at %d cannot hold %d bytes in %d", c.at, a.chunkBytes, c.size)
	}
	return c, a.f.within("chunk", c.at, uint64(c.size))
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

func (a *Array) readChunks(dst []byte, start, end int) error {
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	var p piece
	for more := a.firstPiece(&p, start, end); more; more = a.nextPiece(&p, start, end) {
		src, err := a.chunkRows(&p, buffer)
		if err != nil {
			return err
		}
		a.copyPiece(dst[(p.firstRow-start)*a.rowBytes:], src, &p, 0)
	}
	return nil
}

// chunkRows returns a piece's chunk from the piece's first row on, or nil if it was never written.
func (a *Array) chunkRows(p *piece, buffer *[]byte) ([]byte, error) {
	c, err := a.find(p)
	if err != nil || c.at == undefined {
		return nil, err
	}
	rowBytes := a.chunkBytes / a.chunk[0]
	skip := p.firstRow % a.chunk[0] * rowBytes
	if len(a.filters) == 0 {
		n := p.extent[0] * rowBytes
		*buffer = slices.Grow((*buffer)[:0], n)[:n]
		return *buffer, a.f.readInto("chunk", *buffer, c.at+uint64(skip))
	} else if p.whole { // keeping it would only push out chunks that are half read
		return a.decode(c)
	}
	// The header is part of the key because in a corrupt file, arrays with chunks of different sizes can share one.
	b, err := cached(&a.f.chunks, cacheKey{at: a.header, n: int(c.at)}, func() ([]byte, int, error) {
		b, err := a.decode(c)
		return b, len(b), err
	})
	if err != nil {
		return nil, err
	}
	return b[skip:], nil
}

// copyPiece copies dimensions d onwards of a piece. They span the array in dst and the chunk in src, which is nil
// for the fill value.
func (a *Array) copyPiece(dst, src []byte, p *piece, d int) {
	size := a.dtype.Size()
	dstStride, srcStride, dense := size, size, true
	for inner := d + 1; inner < len(a.chunk); inner++ {
		dstStride, srcStride = dstStride*a.shape[inner], srcStride*a.chunk[inner]
		dense = dense && a.shape[inner] == a.chunk[inner]
	}
	if d > 0 {
		dst = dst[p.place[d]*a.chunk[d]*dstStride:]
	}
	switch n := p.extent[d]; {
	case dense && src == nil:
		a.fillIn(dst[:n*dstStride])
	case dense:
		copy(dst[:n*dstStride], src)
	case src != nil && srcStride == 1: // h5py likes to cut images into their channels
		for inner, stride := d+1, dstStride; inner < len(a.chunk); inner++ {
			stride /= a.shape[inner]
			dst = dst[p.place[inner]*stride:]
		}
		for i, v := range src[:n] {
			dst[i*dstStride] = v
		}
	default:
		for i := range n {
			var from []byte
			if src != nil {
				from = src[i*srcStride:]
			}
			a.copyPiece(dst[i*dstStride:], from, p, d+1)
		}
	}
}
