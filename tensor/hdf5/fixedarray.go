package hdf5

var (
	fixedArrayHeader    = blockType{name: "fixed array's header", signature: "FAHD\x00", checksummed: true}
	fixedArrayDataBlock = blockType{name: "fixed array's data block", signature: "FADB\x00", checksummed: true}
	dataBlockPage       = blockType{name: "chunk index's page", checksummed: true}
)

// clientIDSize is the size of the field that follows the signature in every block of a fixed or extensible array.
const clientIDSize = 1

// A pager reads the data blocks of a fixed or extensible array that have more entries than fit in a page. Such a
// block does not hold its entries. They follow it in pages, each with a checksum of its own.
type pager struct {
	a           *Array
	entrySize   int
	pageEntries int
}

// newPager returns a pager whose pages hold 2^pageBits entries.
func newPager(a *Array, entrySize, pageBits int) pager {
	return pager{a: a, entrySize: entrySize, pageEntries: 1 << min(pageBits, maxCountBits)}
}

// readPagedEntry returns the ith of the count entries whose pages begin at an address.
func (p pager) readPagedEntry(addr uint64, i, count int) (chunkRecord, error) {
	page := i / p.pageEntries
	pageSize := p.pageEntries*p.entrySize + dataBlockPage.overhead()
	entries := min(p.pageEntries, count-page*p.pageEntries) // the last page may be short
	c := p.a.f.block(dataBlockPage, addr+uint64(page*pageSize), entries*p.entrySize)
	return p.a.readEntry(c, i%p.pageEntries, p.entrySize)
}

// pageWritten returns bit i of a page bitmap, in which the high bit of each byte comes first.
func pageWritten(bitmap []byte, i int) bool {
	return i/8 < len(bitmap) && bitmap[i/8]&(0x80>>(i%8)) != 0
}

// A fixedArray indexes the chunks of an array that has no unlimited dimension. Its one data block has an entry for
// every chunk.
type fixedArray struct {
	pager
	entries       int
	dataBlockAddr uint64
}

// openFixedArray reads the header of the array's index.
func (a *Array) openFixedArray() (linearIndex, error) {
	f := a.f
	c := f.block(fixedArrayHeader, a.addr, clientIDSize+1+1+f.lengthSize+f.offsetSize)
	c.skip(clientIDSize)
	entrySize := c.int(1)
	pageBits := c.int(1)
	index := &fixedArray{pager: newPager(a, entrySize, pageBits)}
	index.entries = c.length()
	index.dataBlockAddr = c.address()
	if c.err != nil {
		return nil, c.err
	}
	if err := a.checkEntrySize(entrySize); err != nil {
		return nil, err
	}
	return index.lookup, nil
}

// lookup is the linearIndex.
func (x *fixedArray) lookup(i int) (chunkRecord, error) {
	if i >= x.entries {
		return unwrittenChunk, corrupt("the chunk index has %d entries, and lacks number %d", x.entries, i)
	}
	if x.dataBlockAddr == undefined {
		return unwrittenChunk, nil
	}
	f := x.a.f
	prefixSize := clientIDSize + f.offsetSize // with the header's address
	if x.entries <= x.pageEntries {
		c := f.block(fixedArrayDataBlock, x.dataBlockAddr, prefixSize+x.entries*x.entrySize)
		c.skip(prefixSize)
		return x.a.readEntry(c, i, x.entrySize)
	}

	// The data block has only a bitmap of the pages that were written.
	pages := ceilDiv(x.entries, x.pageEntries)
	bodySize := prefixSize + ceilDiv(pages, 8)
	c := f.block(fixedArrayDataBlock, x.dataBlockAddr, bodySize)
	c.skip(prefixSize)
	if !pageWritten(c.b, i/x.pageEntries) {
		return unwrittenChunk, c.err
	}
	firstPage := x.dataBlockAddr + uint64(bodySize+fixedArrayDataBlock.overhead())
	return x.readPagedEntry(firstPage, i, x.entries)
}
