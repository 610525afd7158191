package hdf5

import (
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// The layout classes.
const (
	compactLayout    = 0 // the elements are in the layout message
	contiguousLayout = 1 // they are in one block of the file
	chunkedLayout    = 2 // they are in chunks of one shape, which an index finds
	virtualLayout    = 3 // they are in other datasets
)

// The flags of a chunked layout, from version 4 on.
const (
	dontFilterPartialBoundChunks = 1 << 0
	singleIndexWithFilter        = 1 << 1
)

// maxChunkBytes is the format's own limit on a chunk before HDF5 2.0.
const maxChunkBytes = 1<<32 - 1

// A layout is a data layout message: it says where a dataset's elements are.
type layout struct {
	class       int
	compactData []byte
	addr        uint64 // of contiguous elements, or of the chunk index; undefined if nothing was written

	// The rest is for the chunked class.
	chunkShape      []int
	chunkBytes      int // in a chunk before it is filtered
	indexType       int
	unfilteredEdges bool        // chunks that reach past the array are stored without filters
	singleChunk     chunkRecord // the size and filter mask, if the only chunk is filtered
}

// readLayout reads the data layout message of an array whose elements take size bytes.
func (a *Array) readLayout(c cursor, size int) error {
	version := c.int(1)
	if version < 3 || version > 5 {
		return c.fail(unsupported("layout version %d", version))
	}

	var storedSize int
	a.class = c.int(1)
	switch a.class {
	case compactLayout:
		storedSize = c.int(2)
		a.compactData = c.bytes(storedSize)
	case contiguousLayout:
		a.addr = c.address()
		storedSize = c.length()
		if a.addr == undefined || size == 0 {
			return c.err
		}
		if err := a.f.checkBounds("array", a.addr, uint64(size)); err != nil {
			return c.fail(err)
		}
	case chunkedLayout:
		return a.readChunkedLayout(c, version)
	case virtualLayout:
		return unsupported("a virtual dataset")
	default:
		return unsupported("storage of class %d", a.class)
	}
	if storedSize != size {
		return c.fail(corrupt("%v%v takes %d bytes, but %d are stored", a.dtype, a.shape, size, storedSize))
	}
	return c.err
}

// readChunkedLayout reads the properties of the chunked class, which follow the class in a layout message.
func (a *Array) readChunkedLayout(c cursor, version int) error {
	var dims []int // the shape of a chunk, and then the size of an element
	if version == 3 {
		dimensionality := c.int(1)
		a.indexType = btree1Index
		a.addr = c.address()
		dims = readChunkDims(&c, dimensionality, 4)
	} else {
		flags := c.int(1)
		dimensionality := c.int(1)
		dimSize := c.int(1)
		dims = readChunkDims(&c, dimensionality, dimSize)
		a.unfilteredEdges = flags&dontFilterPartialBoundChunks != 0
		if err := a.readIndexingInfo(&c, flags); err != nil {
			return err
		}
		a.addr = c.address()
	}
	if c.err != nil {
		return c.err
	}

	rank := len(a.shape)
	if rank == 0 || len(dims) != rank+1 || slices.Contains(dims, 0) || dims[rank] != a.dtype.Size() {
		return corrupt("chunks of %v do not suit %v%v", dims, a.dtype, a.shape)
	}
	size, err := tensor.ByteSize(tensor.U8, dims)
	if err != nil || size > maxChunkBytes {
		return unsupported("a chunk of 4 GiB or more")
	}
	a.chunkShape = dims[:rank]
	a.chunkBytes = size
	return nil
}

// readChunkDims reads n dimensions of size bytes each.
func readChunkDims(c *cursor, n, size int) []int {
	dims := make([]int, n)
	for d := range dims {
		dims[d] = c.int(size)
	}
	return dims
}

// readIndexingInfo reads the chunk indexing type and the information that goes with it. Most of that is skipped,
// since an index's own header repeats it.
func (a *Array) readIndexingInfo(c *cursor, flags int) error {
	a.indexType = c.int(1)
	switch a.indexType {
	case singleChunkIndex:
		if flags&singleIndexWithFilter != 0 {
			a.singleChunk.size = c.length()
			a.singleChunk.filterMask = c.int(filterMaskSize)
		}
	case implicitIndex:
	case fixedArrayIndex:
		c.skip(1) // page bits
	case extensibleArrayIndex:
		c.skip(5) // max bits, index elements, min pointers, min elements, page bits
	case btree2Index:
		c.skip(4 + 1 + 1) // node size, split percent, merge percent
	default:
		return c.fail(unsupported("a chunk index of type %d", a.indexType))
	}
	return c.err
}
