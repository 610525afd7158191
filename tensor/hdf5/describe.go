package hdf5

import (
	"cmp"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// The classes of storage.
const (
	compact = iota
	contiguous
	chunked
	virtual
)

const (
	maxRank  = 32
	maxChunk = 1<<32 - 1 // bytes, which is the format's own limit before HDF5 2.0
)

// A layout says where a dataset's elements are.
type layout struct {
	class  int
	inline []byte // compact elements
	at     uint64 // of contiguous elements, or of the index of chunks

	chunk      []int // the shape of each
	chunkBytes int
	indexKind  int
	rawEdges   bool  // chunks that overhang the array are not filtered
	only       chunk // the size and mask of a single chunk
}

// describe fills in an array from its header. After a failure, the type and shape are set if they are known.
func (a *Array) describe(o object) error {
	c := a.f.message(o, msgDatatype, "datatype message")
	var err error
	a.dtype, a.bigEndian, err = readDatatype(&c)
	if err := cmp.Or(err, a.readDataspace(a.f.message(o, msgDataspace, "dataspace message"))); err != nil {
		return err
	}
	size, err := tensor.ByteSize(a.dtype, a.shape)
	if err == nil {
		a.rowBytes, err = tensor.ByteSize(a.dtype, a.shape[min(1, len(a.shape)):])
	}
	if err != nil {
		return corrupt("the shape %v is too large", a.shape)
	}
	if o.find(msgExternal) != nil {
		return unsupported("storage in external files")
	}
	if err := a.readLayout(a.f.message(o, msgLayout, "layout message"), size); err != nil {
		return err
	}
	if o.find(msgFilters) != nil && a.class == chunked {
		if a.filters, err = readFilters(a.f.message(o, msgFilters, "filter message")); err != nil {
			return err
		}
	}
	return a.readFill(o)
}

func (a *Array) readDataspace(c cursor) error {
	version, rank, flags, kind := c.int(1), c.int(1), c.int(1), c.int(1)
	switch {
	case c.err != nil:
		return c.err
	case version != 1 && version != 2:
		return unsupported("dataspace version %d", version)
	case rank > maxRank:
		return corrupt("an array claims %d dimensions", rank)
	case version == 1:
		c.skip(4)
	case kind == 2:
		return unsupported("a null dataspace (h5py.Empty)")
	}
	shape := make([]int, rank)
	a.limits = make([]uint64, rank)
	for d := range shape {
		a.limits[d] = c.uint(a.f.lengthSize)
		shape[d] = int(a.limits[d])
	}
	for d, n := range shape {
		if flags&1 != 0 {
			a.limits[d] = c.optional(a.f.lengthSize)
		}
		if c.err != nil || n < 0 || n > 1<<62 || uint64(n) > a.limits[d] {
			return cmp.Or(c.err, corrupt("dimension %d has length %d, beyond its limit", d, uint64(n)))
		}
	}
	a.shape = shape
	return c.err
}

func (a *Array) readLayout(c cursor, size int) error {
	version := c.int(1)
	if version < 3 || version > 5 {
		return cmp.Or(c.err, unsupported("layout version %d", version))
	}
	stored := 0
	switch a.class = c.int(1); a.class {
	case compact:
		stored = c.int(2)
		a.inline = c.bytes(stored)
	case contiguous:
		a.at, stored = c.address(), c.length()
		if a.at == undefined || size == 0 {
			return c.err
		} else if err := a.f.within("array", a.at, uint64(size)); err != nil {
			return cmp.Or(c.err, err)
		}
	case chunked:
		return a.readChunking(c, version)
	case virtual:
		return unsupported("a virtual dataset")
	default:
		return unsupported("storage of class %d", a.class)
	}
	if c.err == nil && stored != size {
		return corrupt("%v%v takes %d bytes, but %d are stored", a.dtype, a.shape, size, stored)
	}
	return c.err
}

func (a *Array) readChunking(c cursor, version int) error {
	flags, rank, width := 0, 0, 4
	if version == 3 {
		rank, a.at = c.int(1), c.address()
	} else {
		flags, rank, width = c.int(1), c.int(1), c.int(1)
	}
	dims := make([]int, rank) // the last is the size of an element
	for d := range dims {
		dims[d] = c.int(width)
	}
	if version > 3 {
		switch a.indexKind = c.int(1); a.indexKind {
		case singleIndex:
			if flags&2 != 0 {
				a.only = chunk{size: c.length(), mask: c.int(4)}
			}
		case implicitIndex:
		case fixedIndex: // these three repeat their settings in their own headers
			c.skip(1)
		case extensibleIndex:
			c.skip(5)
		case tree2Index:
			c.skip(6)
		default:
			return cmp.Or(c.err, unsupported("a chunk index of type %d", a.indexKind))
		}
		a.at, a.rawEdges = c.address(), flags&1 != 0
	}
	if c.err != nil {
		return c.err
	} else if rank < 2 || rank != len(a.shape)+1 || slices.Contains(dims, 0) || dims[rank-1] != a.dtype.Size() {
		return corrupt("chunks of %v do not suit %v%v", dims, a.dtype, a.shape)
	}
	size, err := tensor.ByteSize(tensor.U8, dims)
	if err != nil || size > maxChunk {
		return unsupported("a chunk of 4 GiB or more")
	}
	a.chunk, a.chunkBytes = dims[:rank-1], size
	return nil
}

// readFill finds the value of elements that were never written.
func (a *Array) readFill(o object) error {
	const never = 1 // of the times at which to fill
	var c cursor
	switch {
	case o.find(msgFill) != nil:
		c = a.f.message(o, msgFill, "fill value message")
		var when, defined int
		if version, flags := c.int(1), c.int(1); version < 3 {
			when, defined = c.int(1), c.int(1)
		} else {
			when, defined = flags>>2&3, flags&0x20
		}
		if when == never || defined == 0 {
			return c.err
		}
	case o.find(msgOldFill) != nil:
		c = a.f.message(o, msgOldFill, "fill value message")
	default:
		return nil
	}
	if a.fill = c.bytes(c.int(4)); len(a.fill) != 0 && len(a.fill) != a.dtype.Size() {
		return corrupt("a fill value of %d bytes does not suit %v", len(a.fill), a.dtype)
	}
	return c.err
}
