package hdf5

import (
	"cmp"
	"slices"
)

var (
	heapHeader    = structure{"fractal heap", "FRHP\x00", true}
	indirectBlock = structure{"fractal heap's indirect block", "FHIB\x00", true}
	directBlock   = structure{"fractal heap's direct block", "FHDB\x00", false}
)

// A heap is a fractal heap, which holds the links of a large group. Its blocks form a table whose first two rows are
// of one size, and each later row of twice the last. A block too large to be direct is such a table itself.
type heap struct {
	f                           *File
	width, firstSize, maxDirect int
	offsetSize, lengthSize      int // within an object's ID
	checked                     bool
	root, huge                  uint64
	rootRows                    int
}

func (f *File) heap(at uint64) (*heap, error) {
	c := f.block(heapHeader, at, 17+12*f.lengthSize+3*f.offsetSize)
	c.skip(4)
	h := &heap{f: f, checked: c.int(1)&2 != 0}
	maxManaged := c.int(4)
	c.length()
	h.huge = c.address()
	c.skip(9*f.lengthSize + f.offsetSize)
	h.width, h.firstSize, h.maxDirect = c.int(2), c.length(), c.length()
	offsetBits := c.int(2)
	c.skip(2)
	h.root, h.rootRows = c.address(), c.int(2)
	if c.err != nil {
		if plain := f.block(structure{"fractal heap's start", heapHeader.magic, false}, at, 4); plain.uint(4)>>16 != 0 {
			return nil, unsupported("a group whose links are compressed")
		}
		return nil, c.err
	}
	if !isPowerOfTwo(h.width) || !isPowerOfTwo(h.firstSize) || !isPowerOfTwo(h.maxDirect) || h.firstSize > h.maxDirect ||
		offsetBits > 64 || log2(h.width)+log2(h.firstSize)+h.rootRows > 62 {
		return nil, corrupt("the fractal heap at %d has an impossible table", at)
	}
	h.offsetSize, h.lengthSize = ceilDiv(offsetBits, 8), min(ceilDiv(log2(h.maxDirect), 8), bytesFor(maxManaged))
	return h, nil
}

// get returns the object with an ID.
func (h *heap) get(id cursor) ([]byte, error) {
	switch first := id.int(1); first >> 4 {
	case 0:
		offset, size := id.int(h.offsetSize), id.int(h.lengthSize)
		if id.err != nil {
			return nil, id.err
		}
		return h.managed(offset, size)
	case 1:
		return h.outsized(id.int(min(len(id.b), 8)))
	case 2:
		tiny := id.bytes(first&15 + 1)
		return tiny, id.err
	}
	return nil, corrupt("a fractal heap's ID is of no known type")
}

func (h *heap) managed(offset, size int) ([]byte, error) {
	at, blockSize := h.root, h.firstSize
	for rows := h.rootRows; rows > 0; {
		row := log2(offset/(h.width*h.firstSize)) + 1
		if row >= rows {
			return nil, corrupt("an object lies outside its fractal heap")
		}
		if blockSize = h.firstSize << max(row-1, 0); row > 0 {
			offset -= h.width * blockSize
		}
		before := h.f.offsetSize + h.offsetSize
		c := h.f.block(indirectBlock, at, before+rows*h.width*h.f.offsetSize)
		c.skip(before + (row*h.width+offset/blockSize)*h.f.offsetSize)
		if at, offset = c.address(), offset%blockSize; c.err != nil {
			return nil, c.err
		} else if blockSize <= h.maxDirect {
			break
		}
		rows = row - log2(h.width)
	}
	c := h.direct(at, blockSize)
	c.skip(offset)
	object := c.bytes(size)
	return object, c.err
}

// direct returns a whole direct block. Its checksum lies in its header, and counts as zero in the sum.
func (h *heap) direct(at uint64, size int) cursor {
	b, err := cached(&h.f.metadata, cacheKey{directBlock.name, at, size}, func() ([]byte, int, error) {
		b, err := h.f.read(directBlock.name, at, uint64(size))
		if err != nil {
			return nil, 0, err
		}
		c := h.f.cursor(directBlock.name, b)
		sound := string(c.bytes(len(directBlock.magic))) == directBlock.magic
		if c.skip(h.f.offsetSize + h.offsetSize); h.checked {
			field := c.bytes(4)
			stored := h.f.cursor(directBlock.name, slices.Clone(field))
			clear(field)
			sound = sound && uint64(lookup3(b)) == stored.uint(4)
		}
		if !sound {
			return nil, 0, corrupt("the %s at %d fails its signature or checksum", directBlock.name, at)
		}
		return b, size, c.err
	})
	return cursor{h.f, directBlock.name, b, err}
}

// outsized returns an object that is too large for the table, such as a link with a very long name.
func (h *heap) outsized(id int) ([]byte, error) {
	t, err := h.f.tree2(h.huge)
	if err != nil {
		return nil, err
	}
	record, found, err := t.find(func(c cursor) int {
		c.skip(h.f.offsetSize + h.f.lengthSize)
		return cmp.Compare(c.length(), id)
	})
	if !found {
		return nil, cmp.Or(err, corrupt("a fractal heap lacks its object %d", id))
	}
	return h.f.read("fractal heap's object", record.address(), uint64(record.length()))
}
