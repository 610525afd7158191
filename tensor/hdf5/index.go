package hdf5

import (
	"cmp"
	"slices"
	"sort"
)

// The chunk indexing types, as a layout message numbers them.
const (
	btree1Index          = 0 // the only one before version 4 of the message
	singleChunkIndex     = 1 // the address is that of the array's one chunk
	implicitIndex        = 2 // the address is that of all the chunks, unfiltered and in order
	fixedArrayIndex      = 3 // for no unlimited dimension
	extensibleArrayIndex = 4 // for one
	btree2Index          = 5 // for more
)

// The sizes of fields in an index.
const (
	filterMaskSize  = 4
	chunkOffsetSize = 8 // a chunk's position along one dimension, in a B-tree's key
)

// A chunkRecord says where and how a chunk is stored.
type chunkRecord struct {
	addr       uint64
	size       int // in the file, after filtering
	filterMask int // bit i is set if the pipeline's filter i was skipped
}

// skipAllFilters is the filter mask with every bit set.
const skipAllFilters = -1

// skipped reports whether the pipeline's ith filter was left out for this chunk.
func (c chunkRecord) skipped(i int) bool { return c.filterMask>>i&1 != 0 }

// unwrittenChunk is the record of a chunk that takes no room in the file, and reads as the fill value.
var unwrittenChunk = chunkRecord{addr: undefined}

// chunkCoords is a chunk's position along each dimension, counted in chunks: the specification's "scaled offsets".
type chunkCoords [maxRank]int

// A chunkIndex finds a chunk by its coordinates.
type chunkIndex func(chunkCoords) (chunkRecord, error)

// A linearIndex finds a chunk by its number. See chunkStrides.
type linearIndex func(int) (chunkRecord, error)

// openIndex opens the index of a chunked array.
func (a *Array) openIndex() (chunkIndex, error) {
	if a.addr == undefined {
		return func(chunkCoords) (chunkRecord, error) { return unwrittenChunk, nil }, nil
	}
	switch a.indexType {
	case btree1Index:
		return a.searchBTree1, nil
	case btree2Index:
		return a.openBTree2Index()
	case singleChunkIndex:
		return a.findSingleChunk, nil
	default:
		return a.openLinearIndex()
	}
}

// findSingleChunk is the chunkIndex of an array that has one chunk.
func (a *Array) findSingleChunk(coords chunkCoords) (chunkRecord, error) {
	if coords != (chunkCoords{}) {
		return unwrittenChunk, corrupt("a single chunk of %v cannot hold %v", a.chunkShape, a.shape)
	}
	return chunkRecord{
		addr:       a.addr,
		size:       cmp.Or(a.singleChunk.size, a.chunkBytes),
		filterMask: a.singleChunk.filterMask,
	}, nil
}

// openLinearIndex opens an index that goes by chunks' numbers: implicit, a fixed array or an extensible array.
func (a *Array) openLinearIndex() (chunkIndex, error) {
	unlimitedDim := slices.Index(a.maxShape, unlimited)
	if (unlimitedDim >= 0) != (a.indexType == extensibleArrayIndex) {
		return nil, corrupt("a chunk index of type %d does not suit the array's limits", a.indexType)
	}
	strides, chunks, err := a.chunkStrides(unlimitedDim)
	if err != nil {
		return nil, err
	}

	var lookup linearIndex
	switch a.indexType {
	case fixedArrayIndex:
		lookup, err = a.openFixedArray()
	case extensibleArrayIndex:
		lookup, err = a.openExtensibleArray()
	default:
		lookup, err = a.openImplicitIndex(chunks)
	}
	if err != nil {
		return nil, err
	}
	return func(coords chunkCoords) (chunkRecord, error) {
		number := 0
		for d, stride := range strides {
			number += coords[d] * stride
		}
		return lookup(number)
	}, nil
}

// chunkStrides returns what a step along each dimension adds to a chunk's number, and how many numbers there are.
//
// Numbers must not change as an array grows. So they count, in row-major order, the chunks of the array at its
// maximum shape, and the unlimited dimension is moved outermost. If there is none, unlimitedDim is negative.
func (a *Array) chunkStrides(unlimitedDim int) (strides []int, chunks int, err error) {
	var innermostFirst []int
	for d := range slices.Backward(a.shape) {
		if d != unlimitedDim {
			innermostFirst = append(innermostFirst, d)
		}
	}
	if unlimitedDim >= 0 {
		innermostFirst = append(innermostFirst, unlimitedDim)
	}

	strides = make([]int, len(a.shape))
	chunks = 1
	for _, d := range innermostFirst {
		length := a.shape[d]
		if d != unlimitedDim {
			length = int(min(a.maxShape[d], maxProduct))
		}
		n := max(1, ceilDiv(length, a.chunkShape[d]))
		if chunks > maxCount/n {
			return nil, 0, unsupported("an array with room for more than 2^%d chunks", maxCountBits)
		}
		strides[d] = chunks
		chunks *= n
	}
	return strides, chunks, nil
}

// openImplicitIndex returns the index of so many chunks that lie one after another.
func (a *Array) openImplicitIndex(chunks int) (linearIndex, error) {
	if a.addr > a.f.size || uint64(chunks) > a.f.size/uint64(a.chunkBytes) {
		return nil, corrupt("%d chunks of %d bytes at %d lie outside the file", chunks, a.chunkBytes, a.addr)
	}
	return func(i int) (chunkRecord, error) {
		return chunkRecord{addr: a.addr + uint64(i*a.chunkBytes), size: a.chunkBytes}, nil
	}, nil
}

// checkEntrySize checks the size of the entries in a fixed array, an extensible array or a version-2 B-tree. An
// entry is a chunk's address. If the array has filters, that is followed by the chunk's size, in 1 to 8 bytes, and
// by its filter mask.
func (a *Array) checkEntrySize(entrySize int) error {
	valid := entrySize == a.f.offsetSize
	if len(a.filters) > 0 {
		sizeWidth := entrySize - a.f.offsetSize - filterMaskSize
		valid = 1 <= sizeWidth && sizeWidth <= 8
	}
	if !valid {
		return corrupt("the chunk index has entries of %d bytes", entrySize)
	}
	return nil
}

// readEntry decodes the ith of the entries that begin at c. See checkEntrySize for their format.
func (a *Array) readEntry(c cursor, i, entrySize int) (chunkRecord, error) {
	c.skip(i * entrySize)
	record := chunkRecord{addr: c.address(), size: a.chunkBytes}
	if entrySize > a.f.offsetSize {
		record.size = c.int(entrySize - a.f.offsetSize - filterMaskSize)
		record.filterMask = c.int(filterMaskSize)
	}
	return record, c.err
}

// compareOffsets compares the chunk offsets in a B-tree's key with coords, as cmp.Compare would. A version-1 B-tree
// counts offsets in elements, and a version-2 B-tree in chunks.
func (a *Array) compareOffsets(offsets cursor, coords *chunkCoords) int {
	for d, length := range a.chunkShape {
		want := coords[d]
		if a.indexType == btree1Index {
			want *= length
		}
		if order := cmp.Compare(offsets.uint(chunkOffsetSize), uint64(want)); order != 0 {
			return order
		}
	}
	return 0
}

// searchBTree1 is the chunkIndex of a version-1 B-tree. The key before each child describes the child's first
// chunk: its size, its filter mask, and its offsets, with a last one for the dimension of an element's bytes.
func (a *Array) searchBTree1(coords chunkCoords) (chunkRecord, error) {
	const chunkSizeWidth = 4
	offsetsSize := chunkOffsetSize * (len(a.chunkShape) + 1)
	keySize := chunkSizeWidth + filterMaskSize + offsetsSize

	addr, parentLevel := a.addr, aboveAllLevels
	for {
		node, err := a.f.readBTree1Node(addr, chunkNodeType, keySize, parentLevel)
		if err != nil {
			return unwrittenChunk, err
		}
		compare := func(i int) int {
			key := node.entry(i)
			key.skip(chunkSizeWidth + filterMaskSize)
			return a.compareOffsets(key, &coords)
		}
		// Take the last entry that does not begin after the chunk. In a leaf it must be the chunk itself.
		i := sort.Search(node.entriesUsed, func(i int) bool { return compare(i) > 0 }) - 1
		isLeaf := node.level == 0
		if i < 0 || (isLeaf && compare(i) != 0) {
			return unwrittenChunk, nil
		}

		entry := node.entry(i)
		size := entry.int(chunkSizeWidth)
		filterMask := entry.int(filterMaskSize)
		entry.skip(offsetsSize)
		child := entry.address()
		if isLeaf {
			return chunkRecord{addr: child, size: size, filterMask: filterMask}, entry.err
		}
		addr, parentLevel = child, node.level
	}
}

// openBTree2Index opens a version-2 B-tree of chunks. Each record is an entry followed by the chunk's offsets.
func (a *Array) openBTree2Index() (chunkIndex, error) {
	tree, err := a.f.openBTree2(a.addr)
	if err != nil {
		return nil, err
	}
	entrySize := tree.recordSize - chunkOffsetSize*len(a.chunkShape)
	if err := a.checkEntrySize(entrySize); err != nil {
		return nil, err
	}
	return func(coords chunkCoords) (chunkRecord, error) {
		record, found, err := tree.find(func(record cursor) int {
			record.skip(entrySize)
			return a.compareOffsets(record, &coords)
		})
		if err != nil || !found {
			return unwrittenChunk, err
		}
		return a.readEntry(record, 0, entrySize)
	}, nil
}
