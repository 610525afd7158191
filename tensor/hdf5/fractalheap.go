package hdf5

import (
	"cmp"
	"slices"
)

var (
	fractalHeapHeader = blockType{name: "fractal heap", signature: "FRHP\x00", checksummed: true}
	indirectBlock     = blockType{name: "fractal heap's indirect block", signature: "FHIB\x00", checksummed: true}
	directBlock       = blockType{name: "fractal heap's direct block", signature: "FHDB\x00"}

	// fractalHeapStart reads a header's first fields without knowing where its checksum is.
	fractalHeapStart = blockType{name: "fractal heap's start", signature: fractalHeapHeader.signature}
)

// A fractalHeap holds the link messages of a large group.
//
// Most objects are "managed": they lie at an offset in one space, which a doubling table divides into blocks. Each
// row of the table has tableWidth blocks. Those of the first two rows have startingBlockSize bytes, and those of
// each later row twice as many as the row before. A block of up to maxDirectBlockSize is direct, and holds objects.
// A larger one is indirect: it is a doubling table itself, and holds the addresses of its blocks.
type fractalHeap struct {
	f *File

	tableWidth         int
	startingBlockSize  int
	maxDirectBlockSize int
	rootAddr           uint64
	rootRows           int // 0 if the root is a direct block

	heapOffsetSize   int    // the bytes in an offset within the heap, in an ID or a block's header
	objectLengthSize int    // the bytes in an object's length, in an ID
	checksummed      bool   // whether direct blocks have checksums
	hugeTreeAddr     uint64 // of the B-tree that indexes huge objects
}

// openFractalHeap reads the heap's header at an address.
func (f *File) openFractalHeap(addr uint64) (*fractalHeap, error) {
	const (
		fixedFieldsSize         = 17 // those that are neither addresses nor lengths
		directBlocksChecksummed = 1 << 1
	)
	h := &fractalHeap{f: f}
	c := f.block(fractalHeapHeader, addr, fixedFieldsSize+12*f.lengthSize+3*f.offsetSize)
	c.skip(2 + 2) // heap ID length, I/O filters' encoded length
	flags := c.int(1)
	h.checksummed = flags&directBlocksChecksummed != 0
	maxManagedSize := c.int(4)
	c.skip(f.lengthSize) // next huge object ID
	h.hugeTreeAddr = c.address()
	c.skip(9*f.lengthSize + f.offsetSize) // statistics, and the address of the free-space manager
	h.tableWidth = c.int(2)
	h.startingBlockSize = c.length()
	h.maxDirectBlockSize = c.length()
	heapOffsetBits := c.int(2) // "maximum heap size"
	c.skip(2)                  // starting number of rows in the root
	h.rootAddr = c.address()
	h.rootRows = c.int(2)
	if c.err != nil {
		// Filters make the header longer, so that a sound one seems to fail its checksum.
		if f.fractalHeapHasFilters(addr) {
			return nil, unsupported("a group whose links are compressed")
		}
		return nil, c.err
	}

	if !h.hasValidTable() || heapOffsetBits > 64 {
		return nil, corrupt("the fractal heap at %d has an impossible table", addr)
	}
	h.heapOffsetSize = ceilDiv(heapOffsetBits, 8)
	h.objectLengthSize = min(ceilDiv(log2(h.maxDirectBlockSize), 8), bytesFor(maxManagedSize))
	return h, nil
}

// fractalHeapHasFilters reports whether the heap at an address passes its blocks through I/O filters.
func (f *File) fractalHeapHasFilters(addr uint64) bool {
	c := f.block(fractalHeapStart, addr, 2+2)
	c.skip(2) // heap ID length
	filtersLength := c.int(2)
	return filtersLength != 0
}

// hasValidTable reports whether the doubling table is well formed, and small enough that no offset overflows.
func (h *fractalHeap) hasValidTable() bool {
	return isPowerOfTwo(h.tableWidth) &&
		isPowerOfTwo(h.startingBlockSize) &&
		isPowerOfTwo(h.maxDirectBlockSize) &&
		h.startingBlockSize <= h.maxDirectBlockSize &&
		log2(h.tableWidth)+log2(h.startingBlockSize)+h.rootRows <= maxProductBits
}

// blockHeaderSize returns the size of the fields that follow the signature of a direct or indirect block: the
// address of the heap's header, and the block's offset within the heap.
func (h *fractalHeap) blockHeaderSize() int { return h.f.offsetSize + h.heapOffsetSize }

// The types of heap ID, as the high four bits of its first byte give them.
const (
	managedID = 0 // has the object's offset and length
	hugeID    = 1 // has a key into the B-tree of huge objects
	tinyID    = 2 // has the object itself
)

// object returns the object whose heap ID is at id.
func (h *fractalHeap) object(id cursor) ([]byte, error) {
	first := id.int(1)
	switch first >> 4 {
	case managedID:
		offset := id.int(h.heapOffsetSize)
		length := id.int(h.objectLengthSize)
		if id.err != nil {
			return nil, id.err
		}
		return h.managedObject(offset, length)
	case hugeID:
		key := id.int(min(len(id.b), 8))
		return h.hugeObject(key)
	case tinyID:
		length := first&0x0f + 1
		object := id.bytes(length)
		return object, id.err
	}
	return nil, corrupt("a fractal heap's ID is of no known type")
}

// managedObject descends through indirect blocks to the direct block that covers an offset, and returns the bytes
// there.
func (h *fractalHeap) managedObject(offset, length int) ([]byte, error) {
	addr, blockSize := h.rootAddr, h.startingBlockSize
	for rows := h.rootRows; rows > 0; {
		row := log2(offset/(h.tableWidth*h.startingBlockSize)) + 1
		if row >= rows {
			return nil, corrupt("an object lies outside its fractal heap")
		}
		blockSize = h.startingBlockSize << max(row-1, 0)
		if row > 0 {
			offset -= h.tableWidth * blockSize // the earlier rows together are as large as this one
		}
		entry := row*h.tableWidth + offset/blockSize
		offset %= blockSize

		c := h.f.block(indirectBlock, addr, h.blockHeaderSize()+rows*h.tableWidth*h.f.offsetSize)
		c.skip(h.blockHeaderSize() + entry*h.f.offsetSize)
		addr = c.address()
		if c.err != nil {
			return nil, c.err
		}
		if blockSize <= h.maxDirectBlockSize {
			break
		}
		rows = row - log2(h.tableWidth) // so many rows make up blockSize
	}

	block, err := cached(&h.f.metadata, cacheKey{directBlock.name, addr, blockSize}, func() ([]byte, int, error) {
		block, err := h.readDirectBlock(addr, blockSize)
		return block, blockSize, err
	})
	if err != nil {
		return nil, err
	}
	c := h.f.cursor(directBlock.name, block)
	c.skip(offset)
	object := c.bytes(length)
	return object, c.err
}

// readDirectBlock returns a whole direct block, since offsets within the heap count its header too. Unlike other
// blocks it has its checksum in that header, computed with the field itself set to zero.
func (h *fractalHeap) readDirectBlock(addr uint64, size int) ([]byte, error) {
	block, err := h.f.read(directBlock.name, addr, uint64(size))
	if err != nil {
		return nil, err
	}
	c := h.f.cursor(directBlock.name, block)
	found := c.bytes(len(directBlock.signature))
	valid := string(found) == directBlock.signature
	c.skip(h.blockHeaderSize())
	if h.checksummed {
		field := c.bytes(checksumSize)
		stored := h.f.cursor(directBlock.name, slices.Clone(field))
		clear(field)
		valid = valid && uint64(lookup3(block)) == stored.uint(checksumSize)
	}
	if !valid {
		return nil, corrupt("the %s at %d fails its signature or checksum", directBlock.name, addr)
	}
	return block, c.err
}

// hugeObject returns an object that is too large for a direct block, such as a link with a very long name.
func (h *fractalHeap) hugeObject(key int) ([]byte, error) {
	tree, err := h.f.openBTree2(h.hugeTreeAddr)
	if err != nil {
		return nil, err
	}
	// A record is an object's address, length and key.
	record, found, err := tree.find(func(record cursor) int {
		record.skip(h.f.offsetSize + h.f.lengthSize)
		return cmp.Compare(record.length(), key)
	})
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, corrupt("a fractal heap lacks its object %d", key)
	}
	addr := record.address()
	length := record.length()
	return h.f.read("fractal heap's object", addr, uint64(length))
}
