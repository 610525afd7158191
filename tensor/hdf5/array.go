package hdf5

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// An Array is an open dataset. Its rows are the slices of its first dimension. It is safe for concurrent use.
type Array struct {
	f          *File
	key        string
	headerAddr uint64 // of the dataset's object header

	dtype     tensor.DType
	bigEndian bool
	shape     []int
	maxShape  []uint64 // the size to which each dimension can grow, which may be unlimited
	rowBytes  int
	fillValue []byte // an unwritten element as it would be stored, or empty for zero

	layout
	filters []filter   // in the order in which the writer applied them
	index   chunkIndex // nil unless the layout is chunked
}

// Key returns the key by which the array was opened.
func (a *Array) Key() string { return a.key }

// DType returns the type of the elements.
func (a *Array) DType() tensor.DType { return a.dtype }

// Shape returns a copy of the length of each dimension, outermost first. A scalar has none.
func (a *Array) Shape() []int { return slices.Clone(a.shape) }

// RowsPerChunk returns how many rows must be decoded to read one: the height of a chunk if there are filters,
// and otherwise 1. Rows are cheapest to read in runs that begin at multiples of it.
func (a *Array) RowsPerChunk() int {
	if len(a.filters) == 0 {
		return 1
	}
	return a.chunkShape[0]
}

// Read returns the whole array.
func (a *Array) Read() (tensor.Tensor, error) {
	if len(a.shape) == 0 {
		return a.read(0, 1, nil) // a scalar is stored as one row of one element
	}
	return a.read(0, a.shape[0], a.shape)
}

// ReadRows returns the rows from start up to end, and reads only the chunks that hold them.
// Like [Array.Read], it refuses to allocate for rows of which nearly all were never written, once those pass 256 MiB:
// a corrupt shape looks just the same.
func (a *Array) ReadRows(start, end int) (tensor.Tensor, error) {
	if err := a.checkRows(start, end); err != nil {
		return tensor.Tensor{}, a.wrap(err)
	}
	shape := append([]int{end - start}, a.shape[1:]...)
	return a.read(start, end, shape)
}

// ReadRowsInto is like [Array.ReadRows], but fills dst, which must be exactly as long as the rows.
// The elements are in this machine's byte order, so dst may be the Bytes of a tensor.
func (a *Array) ReadRowsInto(dst []byte, start, end int) error {
	if err := a.checkRows(start, end); err != nil {
		return a.wrap(err)
	}
	if want := (end - start) * a.rowBytes; len(dst) != want {
		return a.wrap(fmt.Errorf("rows %d to %d take %d bytes, but the buffer has %d", start, end, want, len(dst)))
	}
	if err := a.readInto(dst, start, end); err != nil {
		return a.wrap(err)
	}
	return nil
}

// checkRows checks that the array has the rows from start up to end.
func (a *Array) checkRows(start, end int) error {
	if len(a.shape) == 0 {
		return fmt.Errorf("a scalar %v has no rows", a.dtype)
	}
	if start < 0 || end < start || end > a.shape[0] {
		return fmt.Errorf("there are no rows %d to %d among %d", start, end, a.shape[0])
	}
	return nil
}

// wrap adds the file's path and the array's key to an error.
func (a *Array) wrap(err error) error {
	return fmt.Errorf("%s: %s: %w", a.f.path, a.key, err)
}

// read returns a range of rows as a new tensor of the given shape.
func (a *Array) read(start, end int, shape []int) (tensor.Tensor, error) {
	if err := a.checkAllocation(start, end); err != nil {
		return tensor.Tensor{}, a.wrap(err)
	}
	dst := make([]byte, (end-start)*a.rowBytes)
	if err := a.readInto(dst, start, end); err != nil {
		return tensor.Tensor{}, a.wrap(err)
	}
	return tensor.FromBytes(a.dtype, shape, dst)
}

// readInto fills dst with a range of rows. The caller has checked the range, and that dst is its size.
func (a *Array) readInto(dst []byte, start, end int) error {
	if len(dst) == 0 {
		return nil
	}
	var err error
	switch {
	case a.class == compactLayout:
		copy(dst, a.compactData[start*a.rowBytes:])
	case a.class == chunkedLayout:
		err = a.readChunks(dst, start, end)
	case a.addr == undefined: // contiguous, and never written
		a.fill(dst)
	default:
		err = a.f.readInto("array", dst, a.addr+uint64(start*a.rowBytes))
	}
	a.toNative(dst)
	return err
}

// fill sets every element of dst to the fill value.
func (a *Array) fill(dst []byte) {
	if len(a.fillValue) == 0 {
		clear(dst)
		return
	}
	n := copy(dst, a.fillValue)
	for n < len(dst) {
		n += copy(dst[n:], dst[:n])
	}
}

// maxUnwritten bounds the bytes that a read allocates with nothing in the file to back them.
const maxUnwritten = 256 << 20

// checkAllocation checks that the file holds enough data to justify allocating a range of rows. Unwritten elements
// take no room in a file, so without this a few corrupt bytes in a shape could ask for terabytes.
func (a *Array) checkAllocation(start, end int) error {
	size := (end - start) * a.rowBytes
	switch {
	case a.class == chunkedLayout && size > 0:
		return a.checkChunksWritten(start, end)
	case a.class == contiguousLayout && a.addr == undefined && size > maxUnwritten:
		return a.tooSparse(start, end)
	}
	return nil // what is stored in one piece was checked against the file on opening
}

// checkChunksWritten is checkAllocation for a chunked array. It walks the chunks with a budget of bytes, to which
// each written chunk adds and from which each unwritten one takes.
func (a *Array) checkChunksWritten(start, end int) error {
	const (
		minChunkCost        = 256 // so that a walk over countless tiny chunks ends soon too
		unwrittenPerWritten = 16  // the unwritten bytes that each written one allows
	)
	budget := maxUnwritten
	var storedBytes uint64
	var p chunkPart
	for more := a.firstPart(&p, start, end); more; more = a.nextPart(&p, start, end) {
		c, err := a.findChunk(&p)
		if err != nil {
			return err
		}
		cost := max(p.bytes, minChunkCost)
		if c.addr == undefined {
			budget -= cost
			if budget < 0 {
				return a.tooSparse(start, end)
			}
			continue
		}
		budget += unwrittenPerWritten * cost
		storedBytes += uint64(c.size)
		if storedBytes > a.f.size {
			return corrupt("the chunks are larger than the file")
		}
	}
	return nil
}

// tooSparse returns the error with which checkAllocation refuses a range of rows.
func (a *Array) tooSparse(start, end int) error {
	return fmt.Errorf("rows %d to %d of %v%v are almost all unwritten, or the shape is corrupt: read fewer at a time",
		start, end, a.dtype, a.shape)
}
