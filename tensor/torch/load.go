package torch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A checkpoint is an open file of either format.
type checkpoint struct {
	root      any                // the value that was given to torch.save
	storages  map[string]storage // by key
	bigEndian bool
}

// A storage is a flat array of elements in the file, of which one or more tensors are views.
type storage struct {
	size           uint64
	compressedSize uint64                 // 0 in the legacy format
	read           func(dst []byte) error // fills dst, which must have size bytes
}

// load reads the tensors in a state dict, allocating no more than budget bytes for their data.
func (c *checkpoint) load(dict *object, budget int64) (map[string]tensor.Tensor, error) {
	views, err := parseViews(dict)
	if err != nil {
		return nil, err
	}
	// In this order each storage is read once, and can be dropped before the next.
	slices.SortStableFunc(views, compareStorages)

	l := loader{checkpoint: c, budget: uint64(budget)}
	weights := make(map[string]tensor.Tensor, len(views))
	var data []byte // of the current storage
	for i, v := range views {
		if i == 0 || compareStorages(views[i-1], v) != 0 {
			data, err = l.readStorage(v.storageKey, v.dtype)
			if err != nil {
				return nil, fmt.Errorf("tensor %q: %w", v.name, err)
			}
		}
		t, err := l.contiguous(v, data)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", v.name, err)
		}
		weights[v.name] = t
	}
	return weights, nil
}

// compareStorages orders views by their storage, and then by their type, since that decides how it is decoded.
func compareStorages(a, b view) int {
	if a.storageKey != b.storageKey {
		return cmp.Compare(a.storageKey, b.storageKey)
	}
	return cmp.Compare(a.dtype, b.dtype)
}

// A loader reads a checkpoint's tensors within a budget. A small file could otherwise ask for any amount of memory,
// through compression or through strides of zero.
type loader struct {
	*checkpoint
	budget uint64 // the bytes that may still be allocated
}

// charge takes n bytes from the budget.
func (l *loader) charge(n uint64) error {
	if n > l.budget {
		return fmt.Errorf("the weights unpack to over the limit of %d times the file's size plus %d MiB",
			maxExpansion, extraBudget>>20)
	}
	l.budget -= n
	return nil
}

var hostIsBigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

// readStorage returns a storage's elements, in this machine's byte order.
func (l *loader) readStorage(key string, dtype tensor.DType) ([]byte, error) {
	s, ok := l.storages[key]
	if !ok {
		return nil, fmt.Errorf("damaged: storage %q is missing", key)
	}
	// Compressed bytes count too, to bound the time: a zip archive can list the same long stream under many names.
	if err := l.charge(max(s.size, s.compressedSize)); err != nil {
		return nil, err
	}
	data := make([]byte, s.size)
	if err := s.read(data); err != nil {
		return nil, err
	}

	if l.bigEndian != hostIsBigEndian {
		for element := range slices.Chunk(data, dtype.Size()) {
			slices.Reverse(element)
		}
	}
	if dtype == tensor.Bool { // Go's bool must be 0 or 1
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return data, nil
}

// contiguous returns the tensor that v takes from the data of its storage. The tensor shares data if its elements
// already lie there in row-major order.
func (l *loader) contiguous(v view, data []byte) (tensor.Tensor, error) {
	size, err := tensor.ByteSize(v.dtype, v.shape)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if size == 0 {
		return tensor.FromBytes(v.dtype, v.shape, nil)
	}
	if !v.fits(len(data) / v.dtype.Size()) {
		return tensor.Tensor{}, errors.New("damaged: it reaches outside its storage")
	}

	data = data[v.storageOffset*v.dtype.Size():]
	axes, runSize := v.runs()
	if len(axes) == 0 {
		return tensor.FromBytes(v.dtype, v.shape, data[:size:size])
	}
	if err := l.charge(uint64(size)); err != nil {
		return tensor.Tensor{}, err
	}
	gathered := appendRuns(make([]byte, 0, size), data, axes, runSize)
	return tensor.FromBytes(v.dtype, v.shape, gathered)
}

// fits reports whether v, which must not be empty, stays within a storage of n elements.
func (v view) fits(n int) bool {
	room := n - 1 - v.storageOffset // the elements after the view's first
	for d, length := range v.shape {
		steps := length - 1
		if steps > 0 && v.stride[d] > room/steps { // dividing, since the product could overflow
			return false
		}
		room -= steps * v.stride[d]
	}
	return room >= 0
}

// An axis is a dimension whose stride is in bytes.
type axis struct{ length, stride int }

// runs describes v as runs of adjacent bytes. The innermost dimensions that are contiguous make up one run, and the
// others are returned as axes, outermost first. So a view that is wholly contiguous has no axes.
func (v view) runs() (axes []axis, runSize int) {
	runSize = v.dtype.Size()
	for d, length := range slices.Backward(v.shape) {
		stride := v.stride[d] * v.dtype.Size()
		switch {
		case length == 1: // its stride is never taken
		case len(axes) == 0 && stride == runSize:
			runSize *= length
		default:
			axes = append(axes, axis{length, stride})
		}
	}
	slices.Reverse(axes)
	return axes, runSize
}

// appendRuns appends to dst, in row-major order, the runs of src that one or more axes lead to.
func appendRuns(dst, src []byte, axes []axis, runSize int) []byte {
	for i := range axes[0].length {
		from := src[i*axes[0].stride:]
		if len(axes) == 1 {
			dst = append(dst, from[:runSize]...)
		} else {
			dst = appendRuns(dst, from, axes[1:], runSize)
		}
	}
	return dst
}
