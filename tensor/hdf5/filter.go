package hdf5

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zlib"
)

// The filters that can be undone.
const (
	filterGzip     = 1
	filterShuffle  = 2
	filterFletcher = 3
)

var otherFilters = map[int]string{
	4: "szip", 5: "nbit", 6: "scaleoffset", 305: "lzo", 307: "bzip2", 32000: "lzf", 32001: "blosc", 32004: "lz4",
	32008: "bitshuffle", 32013: "zfp", 32015: "zstd", 32026: "blosc2",
}

// maxInflation is the most by which deflate can shrink anything.
const maxInflation = 1032

type filter struct {
	id    int
	width int // of the elements that shuffle takes apart
}

func readFilters(c cursor) ([]filter, error) {
	version, count := c.int(1), c.int(1)
	if version == 1 {
		c.skip(6)
	} else if version != 2 {
		return nil, cmp.Or(c.err, unsupported("filter message version %d", version))
	}
	var filters []filter
	for range count {
		id, nameSize := c.int(2), 0
		if version == 1 || id >= 256 {
			nameSize = c.int(2)
		}
		c.skip(2)
		values := c.int(2)
		name := bytes.TrimRight(c.bytes(nameSize), "\x00")
		if version == 1 {
			values += values % 2
		}
		settings := c.f.cursor(c.what, c.bytes(4*values))
		switch {
		case c.err != nil:
			return nil, c.err
		case otherFilters[id] != "":
			return nil, unsupported("the %s filter", otherFilters[id])
		case id < filterGzip || id > filterFletcher:
			return nil, unsupported("filter %d %.40q", id, name)
		case slices.ContainsFunc(filters, func(f filter) bool { return f.id == id }):
			return nil, unsupported("a filter that is applied twice")
		}
		filters = append(filters, filter{id, settings.int(4)})
	}
	return filters, c.err
}

// applies reports whether a chunk passed through a filter.
func (a *Array) applies(id int, c chunk) bool {
	for i, f := range a.filters {
		if f.id == id {
			return c.mask>>i&1 == 0
		}
	}
	return false
}

// decode reads a chunk and undoes its filters, last first.
func (a *Array) decode(c chunk) ([]byte, error) {
	b := make([]byte, c.size)
	if err := a.f.readInto("chunk", b, c.at); err != nil {
		return nil, err
	}
	summed := a.applies(filterFletcher, c)
	for i, f := range slices.Backward(a.filters) {
		if c.mask>>i&1 != 0 {
			continue
		}
		switch f.id {
		case filterGzip:
			size := a.chunkBytes
			if summed {
				size += 4
			}
			var err error
			if b, err = inflate(b, size); err != nil {
				return nil, corrupt("the chunk at %d does not inflate to %d bytes: %v", c.at, size, err)
			}
		case filterShuffle:
			b = unshuffle(b, f.width)
		case filterFletcher:
			n := len(b) - 4
			if n < 0 || fletcher32(b[:n]) != binary.LittleEndian.Uint32(b[n:]) {
				return nil, corrupt("the chunk at %d fails its fletcher32 checksum", c.at)
			}
			b, summed = b[:n], false
		}
	}
	if len(b) != a.chunkBytes {
		return nil, corrupt("the chunk at %d has %d bytes, expected %d", c.at, len(b), a.chunkBytes)
	}
	return b, nil
}

var inflaters sync.Pool

func inflate(stored []byte, size int) (b []byte, err error) {
	z, reused := inflaters.Get().(io.Reader)
	if reused {
		err = z.(zlib.Resetter).Reset(bytes.NewReader(stored), nil)
	} else {
		z, err = zlib.NewReader(bytes.NewReader(stored))
	}
	if err != nil {
		return nil, err
	}
	defer inflaters.Put(z)
	b = make([]byte, size)
	if _, err := io.ReadFull(z, b); err != nil {
		return nil, err
	}
	// Only reading to the end verifies the stream's checksum.
	if _, err := io.ReadFull(z, make([]byte, 1)); err != io.EOF {
		return nil, cmp.Or(err, errors.New("there are more"))
	}
	return b, nil
}

// unshuffle gathers elements whose first bytes are stored together, then their second, and so on.
func unshuffle(b []byte, width int) []byte {
	if width < 2 || width > len(b) {
		return b
	}
	out, n := make([]byte, len(b)), len(b)/width
	for place := range width {
		for i, v := range b[place*n:][:n] {
			out[i*width+place] = v
		}
	}
	copy(out[n*width:], b[n*width:])
	return out
}
