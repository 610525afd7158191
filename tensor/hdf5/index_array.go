package hdf5

import "cmp"

var (
	fixedHeader      = structure{"fixed array's header", "FAHD\x00", true}
	fixedData        = structure{"fixed array's data block", "FADB\x00", true}
	extensibleHeader = structure{"extensible array's header", "EAHD\x00", true}
	extensibleRoot   = structure{"extensible array's index block", "EAIB\x00", true}
	extensibleSuper  = structure{"extensible array's super block", "EASB\x00", true}
	extensibleData   = structure{"extensible array's data block", "EADB\x00", true}
	indexPage        = structure{"chunk index's page", "", true}
)

// blockFraming is the size of the magic and checksum of each of those blocks but a page.
const blockFraming = 9

// A paging describes the entries of a data block, which follow it in pages if they are many.
type paging struct {
	a                   *Array
	entrySize, pageSize int
}

// entry returns the ith of the count entries whose pages begin at an address.
func (p paging) entry(at uint64, i, count int) (chunk, error) {
	page := i / p.pageSize
	at += uint64(page * (p.pageSize*p.entrySize + 4))
	c := p.a.f.block(indexPage, at, min(p.pageSize, count-page*p.pageSize)*p.entrySize)
	return p.a.entry(c, i%p.pageSize, p.entrySize)
}

// isSet reads the bitmap of the pages that were written.
func isSet(bitmap []byte, i int) bool { return i/8 < len(bitmap) && bitmap[i/8]&(0x80>>(i%8)) != 0 }

// openFixed opens a fixed array, the index of an array with no unlimited dimension.
func (a *Array) openFixed() (func(int) (chunk, error), error) {
	f := a.f
	c := f.block(fixedHeader, a.at, 3+f.lengthSize+f.offsetSize)
	c.skip(1)
	p := paging{a, c.int(1), 1 << min(c.int(1), 48)}
	count, at := c.length(), c.address()
	before := 1 + f.offsetSize
	return func(i int) (chunk, error) {
		if i >= count {
			return unwritten, corrupt("the chunk index has %d entries, and lacks number %d", count, i)
		} else if at == undefined {
			return unwritten, nil
		} else if count <= p.pageSize {
			c := f.block(fixedData, at, before+count*p.entrySize)
			c.skip(before)
			return a.entry(c, i, p.entrySize)
		}
		size := before + ceilDiv(ceilDiv(count, p.pageSize), 8)
		c := f.block(fixedData, at, size)
		if c.skip(before); !isSet(c.b, i/p.pageSize) {
			return unwritten, c.err
		}
		return p.entry(at+uint64(size+blockFraming), i, count)
	}, cmp.Or(c.err, a.checkEntrySize(p.entrySize))
}

// An extensible array is the index of an array with one unlimited dimension. Its root holds the first entries, and
// the rest lie in levels, each of twice as many entries as the last: by turns, its data blocks are twice as large or
// twice as many. The root points to the data blocks of the first levels, and to a super block for each other level.
type extensible struct {
	paging
	root         cursor // at its entries
	inRoot       int    // entries
	smallest     int    // the entries in a data block of level 0
	directLevels int
	directBlocks int
	before       int // the bytes between the magic of a data or super block and its contents
	count        int // one more than the last entry written
}

func (a *Array) openExtensible() (func(int) (chunk, error), error) {
	f := a.f
	c := f.block(extensibleHeader, a.at, 7+6*f.lengthSize+f.offsetSize)
	c.skip(1)
	entrySize, countBits, inRoot, smallest, fewest, pageBits := c.int(1), c.int(1), c.int(1), c.int(1), c.int(1), c.int(1)
	c.skip(4 * f.lengthSize)
	count, _, rootAt := c.length(), c.length(), c.address()
	if err := cmp.Or(c.err, a.checkEntrySize(entrySize)); err != nil {
		return nil, err
	}
	e := &extensible{
		paging: paging{a, entrySize, 1 << min(pageBits, 48)}, inRoot: inRoot, smallest: smallest,
		directLevels: 2 * log2(fewest), directBlocks: 2 * (fewest - 1), before: 1 + f.offsetSize + ceilDiv(countBits, 8),
	}
	superBlocks := 1 + countBits - log2(smallest) - e.directLevels
	if !isPowerOfTwo(smallest) || !isPowerOfTwo(fewest) || countBits > 64 || superBlocks < 0 {
		return nil, corrupt("the extensible array at %d has impossible settings", a.at)
	}
	if rootAt != undefined {
		e.count = count
		e.root = f.block(extensibleRoot, rootAt, 1+f.offsetSize+inRoot*entrySize+(e.directBlocks+superBlocks)*f.offsetSize)
		e.root.skip(1 + f.offsetSize)
	}
	return e.lookup, e.root.err
}

func (e *extensible) lookup(i int) (chunk, error) {
	f, c := e.a.f, e.root
	if i >= e.count {
		return unwritten, nil
	} else if i < e.inRoot {
		return e.a.entry(c, i, e.entrySize)
	}
	c.skip(e.inRoot * e.entrySize)
	i -= e.inRoot
	level := log2(i/e.smallest + 1)
	i -= (1<<level - 1) * e.smallest
	blocks, count := 1<<(level/2), e.smallest<<((level+1)/2)
	block, i := i/count, i%count
	pages := count / e.pageSize

	if level < e.directLevels {
		for lower := range level {
			block += 1 << (lower / 2)
		}
	} else {
		c.skip((e.directBlocks + level - e.directLevels) * f.offsetSize)
		at := c.address()
		if at == undefined || c.err != nil {
			return unwritten, c.err
		}
		bitmapSize := 0
		if pages > 1 {
			bitmapSize = blocks * ceilDiv(pages, 8)
		}
		c = f.block(extensibleSuper, at, e.before+bitmapSize+blocks*f.offsetSize)
		c.skip(e.before)
		if bitmap := c.bytes(bitmapSize); pages > 1 && !isSet(bitmap, block*pages+i/e.pageSize) {
			return unwritten, c.err
		}
	}
	c.skip(block * f.offsetSize)
	at := c.address()
	if at == undefined || c.err != nil {
		return unwritten, c.err
	} else if pages > 1 {
		return e.entry(at+uint64(e.before+blockFraming), i, count)
	}
	c = f.block(extensibleData, at, e.before+count*e.entrySize)
	c.skip(e.before)
	return e.a.entry(c, i, e.entrySize)
}
