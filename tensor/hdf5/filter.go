package hdf5

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zlib"
)

// The identifiers of the filters that can be undone.
const (
	filterDeflate    = 1 // h5py calls it gzip
	filterShuffle    = 2
	filterFletcher32 = 3
	filterLZF        = 32000 // h5py's own
)

// firstThirdPartyFilter is the least identifier that is not reserved for the HDF5 library's own filters.
const firstThirdPartyFilter = 256

// unsupportedFilters names the well-known filters that are refused.
var unsupportedFilters = map[int]string{
	4:     "szip",
	5:     "nbit",
	6:     "scaleoffset",
	305:   "lzo",
	307:   "bzip2",
	32001: "blosc",
	32004: "lz4",
	32008: "bitshuffle",
	32013: "zfp",
	32015: "zstd",
	32026: "blosc2",
}

// maxDeflateRatio is the most by which deflate can shrink anything.
const maxDeflateRatio = 1032

// A filter is one stage of a dataset's filter pipeline.
type filter struct {
	id          int
	elementSize int // the first value of the client data, which is used only for shuffle
}

// readFilterPipeline reads a filter pipeline message.
func readFilterPipeline(c cursor) ([]filter, error) {
	version := c.int(1)
	count := c.int(1)
	if version != 1 && version != 2 {
		return nil, c.fail(unsupported("filter message version %d", version))
	}
	if version == 1 {
		c.skip(6) // reserved
	}

	var filters []filter
	for range count {
		next, err := readFilter(&c, version)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(filters, func(f filter) bool { return f.id == next.id }) {
			return nil, unsupported("a filter that is applied twice")
		}
		filters = append(filters, next)
	}
	return filters, c.err
}

// readFilter reads one filter description from a pipeline message of the given version.
func readFilter(c *cursor, version int) (filter, error) {
	const valueSize = 4 // of each value of the client data
	id := c.int(2)
	nameLength := 0
	if version == 1 || id >= firstThirdPartyFilter {
		nameLength = c.int(2)
	}
	c.skip(2) // flags
	values := c.int(2)
	if version == 1 {
		values += values % 2 // padding
	}
	name := bytes.TrimRight(c.bytes(nameLength), "\x00")
	clientData := c.f.cursor(c.what, c.bytes(values*valueSize))
	if c.err != nil {
		return filter{}, c.err
	}

	switch id {
	case filterDeflate, filterLZF, filterShuffle, filterFletcher32:
		return filter{id: id, elementSize: clientData.int(valueSize)}, nil
	}
	if known, ok := unsupportedFilters[id]; ok {
		return filter{}, unsupported("the %s filter", known)
	}
	return filter{}, unsupported("filter %d %.40q", id, name)
}

// wasApplied reports whether a chunk passed through the filter with an identifier.
func (a *Array) wasApplied(id int, c chunkRecord) bool {
	for i, f := range a.filters {
		if f.id == id {
			return !c.skipped(i)
		}
	}
	return false
}

// decodeChunk reads a chunk and undoes its filters, last first.
func (a *Array) decodeChunk(c chunkRecord) ([]byte, error) {
	b := make([]byte, c.size)
	if err := a.f.readInto("chunk", b, c.addr); err != nil {
		return nil, err
	}

	// A checksum that has yet to be taken off was compressed along with the elements.
	inflatedSize := a.chunkBytes
	if a.wasApplied(filterFletcher32, c) {
		inflatedSize += checksumSize
	}
	for i, f := range slices.Backward(a.filters) {
		if c.skipped(i) {
			continue
		}
		switch f.id {
		case filterDeflate:
			inflated, err := inflate(b, inflatedSize)
			if err != nil {
				return nil, corrupt("the chunk at %d does not inflate to %d bytes: %v", c.addr, inflatedSize, err)
			}
			b = inflated
		case filterLZF:
			unpacked, err := unpackLZF(b, inflatedSize)
			if err != nil {
				return nil, corrupt("the lzf chunk at %d does not unpack to %d bytes: %v", c.addr, inflatedSize, err)
			}
			b = unpacked
		case filterShuffle:
			b = unshuffle(b, f.elementSize)
		case filterFletcher32:
			n := len(b) - checksumSize
			if n < 0 || fletcher32(b[:n]) != binary.LittleEndian.Uint32(b[n:]) {
				return nil, corrupt("the chunk at %d fails its fletcher32 checksum", c.addr)
			}
			b = b[:n]
			inflatedSize = a.chunkBytes
		}
	}
	if len(b) != a.chunkBytes {
		return nil, corrupt("the chunk at %d has %d bytes, expected %d", c.addr, len(b), a.chunkBytes)
	}
	return b, nil
}

// zlibReaders holds idle decompressors, which are costly to make.
var zlibReaders sync.Pool

// newZlibReader returns a decompressor of r, from zlibReaders if there is one.
func newZlibReader(r io.Reader) (io.Reader, error) {
	z, ok := zlibReaders.Get().(io.Reader)
	if !ok {
		return zlib.NewReader(r)
	}
	return z, z.(zlib.Resetter).Reset(r, nil)
}

// inflate decompresses a zlib stream, which must hold exactly size bytes.
func inflate(compressed []byte, size int) ([]byte, error) {
	z, err := newZlibReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	defer zlibReaders.Put(z)

	b := make([]byte, size)
	if _, err := io.ReadFull(z, b); err != nil {
		return nil, err
	}
	// Only reading to the end verifies the stream's checksum.
	_, err = io.ReadFull(z, make([]byte, 1))
	if err == nil {
		return nil, errors.New("there are more")
	}
	if err != io.EOF {
		return nil, err
	}
	return b, nil
}

// unshuffle undoes the shuffle filter, which stores the first byte of every element, then the second of every
// element, and so on. Bytes left over after the last whole element stay where they are.
func unshuffle(b []byte, elementSize int) []byte {
	if elementSize < 2 || elementSize > len(b) {
		return b
	}
	out := make([]byte, len(b))
	elements := len(b) / elementSize
	for byteIndex := range elementSize {
		for i, v := range b[byteIndex*elements:][:elements] {
			out[i*elementSize+byteIndex] = v
		}
	}
	end := elements * elementSize
	copy(out[end:], b[end:])
	return out
}
