package hdf5

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// An Array is an open dataset. Its rows are the slices of its first dimension. It is safe for concurrent use.
type Array struct {
	f         *File
	key       string
	header    uint64
	dtype     tensor.DType
	bigEndian bool
	shape     []int
	limits    []uint64 // up to which each dimension can grow
	rowBytes  int
	fill      []byte // one element, or none for zero
	filters   []filter
	index     index
	layout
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
	return a.chunk[0]
}

// Read returns the whole array.
func (a *Array) Read() (tensor.Tensor, error) {
	if len(a.shape) == 0 {
		return a.read(0, 1, nil)
	}
	return a.read(0, a.shape[0], a.shape)
}

// ReadRows returns the rows from start up to end, and reads only the chunks that hold them.
// Like [Array.Read], it refuses to allocate for rows of which nearly all were never written, once those pass 256 MiB:
// a corrupt shape looks just the same.
func (a *Array) ReadRows(start, end int) (tensor.Tensor, error) {
	if err := a.checkRows(start, end); err != nil {
		return tensor.Tensor{}, a.named(err)
	}
	return a.read(start, end, append([]int{end - start}, a.shape[1:]...))
}

// ReadRowsInto is like [Array.ReadRows], but fills dst, which must be exactly as long as the rows.
// The elements are in this machine's byte order, so dst may be the Bytes of a tensor.
func (a *Array) ReadRowsInto(dst []byte, start, end int) error {
	if err := a.checkRows(start, end); err != nil {
		return a.named(err)
	} else if want := (end - start) * a.rowBytes; len(dst) != want {
		return a.named(fmt.Errorf("rows %d to %d take %d bytes, but the buffer has %d", start, end, want, len(dst)))
	}
	return a.named(a.readInto(dst, start, end))
}

func (a *Array) checkRows(start, end int) error {
	if len(a.shape) == 0 {
		return fmt.Errorf("a scalar %v has no rows", a.dtype)
	} else if start < 0 || end < start || end > a.shape[0] {
		return fmt.Errorf("there are no rows %d to %d among %d", start, end, a.shape[0])
	}
	return nil
}

func (a *Array) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s: %w", a.f.path, a.key, err)
}

func (a *Array) read(start, end int, shape []int) (tensor.Tensor, error) {
	if err := a.checkBacked(start, end); err != nil {
		return tensor.Tensor{}, a.named(err)
	}
	dst := make([]byte, (end-start)*a.rowBytes)
	if err := a.readInto(dst, start, end); err != nil {
		return tensor.Tensor{}, a.named(err)
	}
	return tensor.FromBytes(a.dtype, shape, dst)
}

func (a *Array) readInto(dst []byte, start, end int) (err error) {
	switch {
	case len(dst) == 0:
	case a.class == compact:
		copy(dst, a.inline[start*a.rowBytes:])
	case a.class == chunked:
		err = a.readChunks(dst, start, end)
	case a.at == undefined:
		a.fillIn(dst)
	default:
		err = a.f.readInto("array", dst, a.at+uint64(start*a.rowBytes))
	}
	a.toNative(dst)
	return err
}

func (a *Array) fillIn(dst []byte) {
	if len(a.fill) == 0 {
		clear(dst)
		return
	}
	for n := copy(dst, a.fill); n < len(dst); {
		n += copy(dst[n:], dst[:n])
	}
}

// maxUnwritten bounds the bytes that a read allocates with nothing in the file to back them.
const maxUnwritten = 256 << 20

// checkBacked checks, before rows are allocated, that the file can account for them.
func (a *Array) checkBacked(start, end int) error {
	tooSparse := func() error {
		return fmt.Errorf("rows %d to %d of %v%v are almost all unwritten, or the shape is corrupt: read fewer at a time", start, end, a.dtype, a.shape)
	}
	size := (end - start) * a.rowBytes
	if a.class != chunked || size == 0 {
		if a.class == contiguous && a.at == undefined && size > maxUnwritten {
			return tooSparse()
		}
		return nil
	}
	const (
		leastCharge = 256 // for a chunk, so that a flood of tiny ones ends soon too
		credit      = 16  // the unwritten bytes that a written one allows
	)
	allowed, stored := maxUnwritten, uint64(0)
	var p piece
	for more := a.firstPiece(&p, start, end); more; more = a.nextPiece(&p, start, end) {
		c, err := a.find(&p)
		if err != nil {
			return err
		}
		if charge := max(p.bytes, leastCharge); c.at != undefined {
			allowed += credit * charge
			if stored += uint64(c.size); stored > a.f.size {
				return corrupt("the chunks are larger than the file")
			}
		} else if allowed -= charge; allowed < 0 {
			return tooSparse()
		}
	}
	return nil
}
