package hdf5

var (
	extensibleHeader     = blockType{name: "extensible array's header", signature: "EAHD\x00", checksummed: true}
	extensibleIndexBlock = blockType{name: "extensible array's index block", signature: "EAIB\x00", checksummed: true}
	extensibleSuperBlock = blockType{name: "extensible array's super block", signature: "EASB\x00", checksummed: true}
	extensibleDataBlock  = blockType{name: "extensible array's data block", signature: "EADB\x00", checksummed: true}
)

// An extensibleArray indexes the chunks of an array that has one unlimited dimension.
//
// The first few entries are in its index block. The rest are in data blocks, which are grouped into super blocks
// (the specification also calls them secondary blocks). Each super block has twice as many entries as the one
// before: by turns, its data blocks are twice as large or twice as many. So super block s has 2^(s/2) data blocks,
// each of minDataBlockEntries × 2^((s+1)/2) entries.
//
// The first super blocks are "inline": they are not stored, and the index block points straight to their data
// blocks. So the index block holds its entries, then the addresses of those data blocks, then the addresses of the
// other super blocks.
type extensibleArray struct {
	pager
	entries int // one more than the number of the last entry that was written

	indexBlock          cursor // at its entries
	indexBlockEntries   int
	minDataBlockEntries int
	inlineSuperBlocks   int
	inlineDataBlocks    int // in all the inline super blocks together

	// prefixSize is the size of the fields after the signature of a super block or a data block: the client ID, the
	// header's address and the block's offset.
	prefixSize int
}

// openExtensibleArray reads the header and the index block of the array's index.
func (a *Array) openExtensibleArray() (linearIndex, error) {
	const parametersSize = 6 // a byte each
	f := a.f
	c := f.block(extensibleHeader, a.addr, clientIDSize+parametersSize+6*f.lengthSize+f.offsetSize)
	c.skip(clientIDSize)
	entrySize := c.int(1)
	maxEntriesBits := c.int(1)
	indexBlockEntries := c.int(1)
	minDataBlockEntries := c.int(1)
	minDataBlockPointers := c.int(1) // the data blocks in the first super block that is stored
	pageBits := c.int(1)
	c.skip(4 * f.lengthSize) // the number and size of super blocks, and of data blocks
	maxIndexSet := c.length()
	c.skip(f.lengthSize) // the number of entries that have room
	indexBlockAddr := c.address()
	if c.err != nil {
		return nil, c.err
	}
	if err := a.checkEntrySize(entrySize); err != nil {
		return nil, err
	}

	x := &extensibleArray{
		pager:               newPager(a, entrySize, pageBits),
		indexBlockEntries:   indexBlockEntries,
		minDataBlockEntries: minDataBlockEntries,
		inlineSuperBlocks:   2 * log2(minDataBlockPointers),
		inlineDataBlocks:    2 * (minDataBlockPointers - 1),
		prefixSize:          clientIDSize + f.offsetSize + ceilDiv(maxEntriesBits, 8),
	}
	superBlocks := 1 + maxEntriesBits - log2(minDataBlockEntries)
	storedSuperBlocks := superBlocks - x.inlineSuperBlocks
	powersOfTwo := isPowerOfTwo(minDataBlockEntries) && isPowerOfTwo(minDataBlockPointers)
	if !powersOfTwo || maxEntriesBits > 64 || storedSuperBlocks < 0 {
		return nil, corrupt("the extensible array at %d has impossible settings", a.addr)
	}
	if indexBlockAddr == undefined {
		return x.lookup, nil // with no entries
	}

	x.entries = maxIndexSet
	indexPrefixSize := clientIDSize + f.offsetSize // with the header's address
	addresses := x.inlineDataBlocks + storedSuperBlocks
	bodySize := indexPrefixSize + indexBlockEntries*entrySize + addresses*f.offsetSize
	x.indexBlock = f.block(extensibleIndexBlock, indexBlockAddr, bodySize)
	x.indexBlock.skip(indexPrefixSize)
	if x.indexBlock.err != nil {
		return nil, x.indexBlock.err
	}
	return x.lookup, nil
}

// An entryPosition says where an extensible array keeps an entry that is not in its index block.
type entryPosition struct {
	superBlock int
	dataBlock  int // within the super block
	entry      int // within the data block

	dataBlocks       int // in the super block
	dataBlockEntries int // in each of them
}

// position locates the ith of the entries that follow the index block's.
func (x *extensibleArray) position(i int) entryPosition {
	s := log2(i/x.minDataBlockEntries + 1)
	i -= (1<<s - 1) * x.minDataBlockEntries // the entries in earlier super blocks
	entries := x.minDataBlockEntries << ((s + 1) / 2)
	return entryPosition{
		superBlock:       s,
		dataBlock:        i / entries,
		entry:            i % entries,
		dataBlocks:       1 << (s / 2),
		dataBlockEntries: entries,
	}
}

// lookup is the linearIndex.
func (x *extensibleArray) lookup(i int) (chunkRecord, error) {
	if i >= x.entries {
		return unwrittenChunk, nil
	}
	if i < x.indexBlockEntries {
		return x.a.readEntry(x.indexBlock, i, x.entrySize)
	}

	pos := x.position(i - x.indexBlockEntries)
	addr, err := x.findDataBlock(pos)
	if err != nil || addr == undefined {
		return unwrittenChunk, err
	}
	if pages := pos.dataBlockEntries / x.pageEntries; pages > 1 {
		firstPage := addr + uint64(x.prefixSize+extensibleDataBlock.overhead())
		return x.readPagedEntry(firstPage, pos.entry, pos.dataBlockEntries)
	}
	c := x.a.f.block(extensibleDataBlock, addr, x.prefixSize+pos.dataBlockEntries*x.entrySize)
	c.skip(x.prefixSize)
	return x.a.readEntry(c, pos.entry, x.entrySize)
}

// findDataBlock returns the address of an entry's data block. That is undefined if the entry's super block, data
// block or page was never written.
func (x *extensibleArray) findDataBlock(pos entryPosition) (uint64, error) {
	f := x.a.f
	c := x.indexBlock
	c.skip(x.indexBlockEntries * x.entrySize)

	if pos.superBlock < x.inlineSuperBlocks {
		earlierDataBlocks := pos.dataBlock
		for s := range pos.superBlock {
			earlierDataBlocks += 1 << (s / 2)
		}
		c.skip(earlierDataBlocks * f.offsetSize)
		addr := c.address()
		return addr, c.err
	}

	c.skip((x.inlineDataBlocks + pos.superBlock - x.inlineSuperBlocks) * f.offsetSize)
	superBlockAddr := c.address()
	if c.err != nil || superBlockAddr == undefined {
		return undefined, c.err
	}

	// A super block holds a bitmap of the written pages if its data blocks are paged, and then their addresses.
	pages := pos.dataBlockEntries / x.pageEntries
	bitmapSize := 0
	if pages > 1 {
		bitmapSize = pos.dataBlocks * ceilDiv(pages, 8)
	}
	c = f.block(extensibleSuperBlock, superBlockAddr, x.prefixSize+bitmapSize+pos.dataBlocks*f.offsetSize)
	c.skip(x.prefixSize)
	bitmap := c.bytes(bitmapSize)
	if pages > 1 && !pageWritten(bitmap, pos.dataBlock*pages+pos.entry/x.pageEntries) {
		return undefined, c.err
	}
	c.skip(pos.dataBlock * f.offsetSize)
	addr := c.address()
	return addr, c.err
}
