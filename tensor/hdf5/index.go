package hdf5

import (
	"cmp"
	"slices"
	"sort"
)

// The kinds of chunk index, as the layout message numbers them.
const (
	tree1Index = iota
	singleIndex
	implicitIndex
	fixedIndex
	extensibleIndex
	tree2Index
)

// A chunk says where one is stored.
type chunk struct {
	at   uint64
	size int
	mask int // bit i is set if filter i was skipped
}

var unwritten = chunk{at: undefined}

// A place is a chunk's position along each dimension, counted in chunks.
type place [maxRank]int

// An index finds the chunk at a place.
type index func(place) (chunk, error)

func (a *Array) openIndex() (err error) {
	switch {
	case a.class != chunked:
	case a.at == undefined:
		a.index = func(place) (chunk, error) { return unwritten, nil }
	case a.indexKind == tree1Index:
		a.index = a.searchTree1
	case a.indexKind == tree2Index:
		a.index, err = a.openTree2()
	case a.indexKind == singleIndex:
		only := chunk{a.at, cmp.Or(a.only.size, a.chunkBytes), a.only.mask}
		a.index = func(p place) (chunk, error) {
			if p != (place{}) {
				return unwritten, corrupt("a single chunk of %v cannot hold %v", a.chunk, a.shape)
			}
			return only, nil
		}
	default:
		a.index, err = a.openNumbered()
	}
	return err
}

// openNumbered opens an index that numbers the chunks of the array at its greatest size, in row-major order but
// with an unlimited dimension outermost.
func (a *Array) openNumbered() (index, error) {
	unlimited := slices.Index(a.limits, undefined)
	if (unlimited >= 0) != (a.indexKind == extensibleIndex) {
		return nil, corrupt("a chunk index of type %d does not suit the array's limits", a.indexKind)
	}
	var order []int // innermost first
	for d := range slices.Backward(a.shape) {
		if d != unlimited {
			order = append(order, d)
		}
	}
	if unlimited >= 0 {
		order = append(order, unlimited)
	}
	strides, total := make([]int, len(a.shape)), 1
	for _, d := range order {
		length := a.shape[d]
		if d != unlimited {
			length = int(min(a.limits[d], 1<<62))
		}
		n := max(1, ceilDiv(length, a.chunk[d]))
		if total > 1<<48/n {
			return nil, unsupported("an array with room for more than 2^48 chunks")
		}
		strides[d], total = total, total*n
	}

	var lookup func(int) (chunk, error)
	var err error
	switch a.indexKind {
	case fixedIndex:
		lookup, err = a.openFixed()
	case extensibleIndex:
		lookup, err = a.openExtensible()
	default:
		if a.at > a.f.size || uint64(total) > a.f.size/uint64(a.chunkBytes) {
			return nil, corrupt("%d chunks of %d bytes at %d lie outside the file", total, a.chunkBytes, a.at)
		}
		lookup = func(i int) (chunk, error) {
			return chunk{at: a.at + uint64(i*a.chunkBytes), size: a.chunkBytes}, nil
		}
	}
	return func(p place) (chunk, error) {
		i := 0
		for d, stride := range strides {
			i += p[d] * stride
		}
		return lookup(i)
	}, err
}

// checkEntrySize checks the size of an index's entries: an address, and with filters, a size and a mask.
func (a *Array) checkEntrySize(size int) error {
	if extra := size - a.f.offsetSize; extra != 0 && (extra < 5 || extra > 12) || (extra == 0) != (len(a.filters) == 0) {
		return corrupt("the chunk index has entries of %d bytes", size)
	}
	return nil
}

// entry decodes the ith of a list of entries.
func (a *Array) entry(c cursor, i, size int) (chunk, error) {
	c.skip(i * size)
	found := chunk{at: c.address(), size: a.chunkBytes}
	if size > a.f.offsetSize {
		found.size, found.mask = c.int(size-a.f.offsetSize-4), c.int(4)
	}
	return found, c.err
}

// compareKey tells how a key of a B-tree stands to a place. Version 1 counts in elements, and version 2 in chunks.
func (a *Array) compareKey(key cursor, p *place) int {
	for d, n := range a.chunk {
		if a.indexKind == tree2Index {
			n = 1
		}
		if order := cmp.Compare(key.uint(8), uint64(p[d]*n)); order != 0 {
			return order
		}
	}
	return 0
}

func (a *Array) searchTree1(p place) (chunk, error) {
	keySize := 8 + 8*(len(a.chunk)+1)
	for at, level := a.at, aboveAllLevels; ; {
		n, err := a.f.node1(at, 1, keySize, level)
		if err != nil {
			return unwritten, err
		}
		compare := func(i int) int {
			key := n.entry(i)
			key.skip(8)
			return a.compareKey(key, &p)
		}
		i := sort.Search(n.count, func(i int) bool { return compare(i) > 0 }) - 1
		if i < 0 || n.level == 0 && compare(i) != 0 {
			return unwritten, nil
		}
		e := n.entry(i)
		size, mask := e.int(4), e.int(4)
		e.skip(keySize - 8)
		if at, level = e.address(), n.level; level == 0 {
			return chunk{at, size, mask}, e.err
		}
	}
}

func (a *Array) openTree2() (index, error) {
	t, err := a.f.tree2(a.at)
	if err != nil {
		return nil, err
	}
	size := t.recordSize - 8*len(a.chunk)
	return func(p place) (chunk, error) {
		record, found, err := t.find(func(key cursor) int {
			key.skip(size)
			return a.compareKey(key, &p)
		})
		if !found {
			return unwritten, err
		}
		return a.entry(record, 0, size)
	}, a.checkEntrySize(size)
}
