package hdf5

import (
	"slices"
	"sync"
)

// A chunkPart is the part of one chunk that lies within both the array and a range of rows. It also serves as an
// iterator over all such parts, in row-major order:
//
//	var p chunkPart
//	for more := a.firstPart(&p, start, end); more; more = a.nextPart(&p, start, end) {
type chunkPart struct {
	coords   chunkCoords
	shape    [maxRank]int // in elements
	firstRow int          // counted from the start of the array
	bytes    int          // that the part's elements take
	atEdge   bool         // the chunk reaches past the array in some dimension
	allRows  bool         // the range has every row of the array that crosses the chunk
}

// firstPart sets p, which must be zero, to the first part of a range of rows. It reports whether there is one.
func (a *Array) firstPart(p *chunkPart, start, end int) bool {
	p.coords[0] = start / a.chunkShape[0]
	a.measurePart(p, start, end)
	return start < end
}

// nextPart advances p, and reports whether it is still within the range of rows.
func (a *Array) nextPart(p *chunkPart, start, end int) bool {
	// Count like an odometer: each dimension that is at its last chunk goes back to 0, and carries.
	d := len(a.chunkShape) - 1
	for d > 0 && (p.coords[d]+1)*a.chunkShape[d] >= a.shape[d] {
		p.coords[d] = 0
		d--
	}
	p.coords[d]++
	a.measurePart(p, start, end)
	return p.shape[0] > 0
}

// measurePart sets the other fields of p from its coords.
func (a *Array) measurePart(p *chunkPart, start, end int) {
	p.bytes = a.dtype.Size()
	p.atEdge = false
	for d, n := range a.chunkShape {
		origin := p.coords[d] * n
		length := min(n, a.shape[d]-origin)
		if length < n {
			p.atEdge = true
		}
		if d == 0 {
			p.firstRow = max(start, origin)
			rows := min(end, origin+n) - p.firstRow
			p.allRows = rows == length
			length = rows
		}
		p.shape[d] = length
		p.bytes *= length
	}
}

// findChunk returns the record of a part's chunk, or unwrittenChunk. It checks that the stored bytes lie within the
// file and could decode to a whole chunk, so that a corrupt record cannot cause a large allocation.
func (a *Array) findChunk(p *chunkPart) (chunkRecord, error) {
	c, err := a.index(p.coords)
	if err != nil || c.addr == undefined {
		return unwrittenChunk, err
	}
	if a.unfilteredEdges && p.atEdge {
		c.filterMask = skipAllFilters
	}

	minSize, maxSize := a.chunkBytes, a.chunkBytes+checksumSize
	if a.wasApplied(filterLZF, c) { // it is skipped for a chunk that it would not shrink
		minSize = a.chunkBytes / maxLZFRatio
	}
	if a.wasApplied(filterDeflate, c) {
		minSize = a.chunkBytes / maxDeflateRatio
		maxSize = 2*a.chunkBytes + 1024 // ample for data that does not compress
	}
	if c.size < minSize || c.size > maxSize {
		return c, corrupt("the chunk at %d cannot hold %d bytes in %d", c.addr, a.chunkBytes, c.size)
	}
	return c, a.f.checkBounds("chunk", c.addr, uint64(c.size))
}

// readBuffers holds the buffers into which unfiltered chunks are read.
var readBuffers = sync.Pool{New: func() any { return new([]byte) }}

// readChunks fills dst with a range of a chunked array's rows, in the stored byte order.
func (a *Array) readChunks(dst []byte, start, end int) error {
	buffer := readBuffers.Get().(*[]byte)
	defer readBuffers.Put(buffer)

	var p chunkPart
	for more := a.firstPart(&p, start, end); more; more = a.nextPart(&p, start, end) {
		src, err := a.chunkRows(&p, buffer)
		if err != nil {
			return err
		}
		offset := (p.firstRow - start) * a.rowBytes
		a.copyPart(dst[offset:], src, &p, 0)
	}
	return nil
}

// chunkRows returns the elements of a part's chunk from the part's first row on, or nil if the chunk was never
// written. The result may lie in *buffer or in the cache, and must not be changed.
func (a *Array) chunkRows(p *chunkPart, buffer *[]byte) ([]byte, error) {
	c, err := a.findChunk(p)
	if err != nil || c.addr == undefined {
		return nil, err
	}
	chunkRowBytes := a.chunkBytes / a.chunkShape[0]
	offset := (p.firstRow % a.chunkShape[0]) * chunkRowBytes

	if len(a.filters) == 0 { // only the rows that are wanted need be read
		n := p.shape[0] * chunkRowBytes
		*buffer = slices.Grow((*buffer)[:0], n)[:n]
		return *buffer, a.f.readInto("chunk", *buffer, c.addr+uint64(offset))
	}
	if p.allRows { // no other rows need the chunk, so caching it would only evict some that are half read
		return a.decodeChunk(c)
	}

	// The key includes the array because in a corrupt file, arrays with chunks of different sizes can share a chunk.
	key := cacheKey{addr: a.headerAddr, n: int(c.addr)}
	decoded, err := cached(&a.f.chunks, key, func() ([]byte, int, error) {
		decoded, err := a.decodeChunk(c)
		return decoded, len(decoded), err
	})
	if err != nil {
		return nil, err
	}
	return decoded[offset:], nil
}

// copyPart copies a part's dimensions from d onwards. In dst those dimensions have the array's lengths, and in src
// the chunk's. A nil src stands for the fill value.
func (a *Array) copyPart(dst, src []byte, p *chunkPart, d int) {
	// The strides are those of dimension d, in bytes.
	dstStride := a.dtype.Size()
	srcStride := dstStride
	contiguous := true // the chunk is as wide as the array in every later dimension
	for inner := d + 1; inner < len(a.chunkShape); inner++ {
		dstStride *= a.shape[inner]
		srcStride *= a.chunkShape[inner]
		contiguous = contiguous && a.shape[inner] == a.chunkShape[inner]
	}
	if d > 0 { // for rows, the caller has done this
		dst = dst[p.coords[d]*a.chunkShape[d]*dstStride:]
	}

	n := p.shape[d]
	switch {
	case contiguous && src == nil:
		a.fill(dst[:n*dstStride])
	case contiguous:
		copy(dst[:n*dstStride], src)
	case src != nil && srcStride == 1:
		// Each step is a single byte, as when h5py gives each channel of an image its own chunk. Scattering them
		// here saves a call for each.
		innerStride := dstStride
		for inner := d + 1; inner < len(a.chunkShape); inner++ {
			innerStride /= a.shape[inner]
			dst = dst[p.coords[inner]*innerStride:]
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
			a.copyPart(dst[i*dstStride:], from, p, d+1)
		}
	}
}
