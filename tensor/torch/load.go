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
	root      any
	storages  map[string]storage
	bigEndian bool
}

// A storage is a run of bytes in the file, which tensors view.
type storage struct {
	size, packedSize uint64
	read             func(dst []byte) error
}

// load reads the tensors in a state dict, allocating no more than budget bytes for their data.
func (c *checkpoint) load(dict *object, budget int64) (map[string]tensor.Tensor, error) {
	if len(dict.pairs)/2 > maxTensors {
		return nil, fmt.Errorf("the state dict is over the limit of %d tensors", maxTensors)
	}
	var views []view
	for key, value := range dict.entries() {
		if name, ok := key.(string); ok && isTensor(value) {
			v, err := parseView(name, value.(*object))
			if err != nil {
				return nil, fmt.Errorf("tensor %q: %w", name, err)
			}
			views = append(views, v)
		}
	}
	// In this order each storage is read once, and can be dropped before the next.
	slices.SortStableFunc(views, compareStorages)

	l := loader{c, uint64(budget)}
	weights := make(map[string]tensor.Tensor, len(views))
	var data []byte
	for i, v := range views {
		var err error
		if i == 0 || compareStorages(views[i-1], v) != 0 {
			data, err = l.readStorage(v.storage, v.dtype)
		}
		if err == nil {
			weights[v.name], err = l.contiguous(v, data)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", v.name, err)
		}
	}
	return weights, nil
}

func compareStorages(a, b view) int {
	return cmp.Or(cmp.Compare(a.storage, b.storage), cmp.Compare(a.dtype, b.dtype))
}

type loader struct {
	*checkpoint
	budget uint64
}

func (l *loader) spend(bytes uint64) error {
	if bytes > l.budget {
		return fmt.Errorf("the weights unpack to over the limit of %d times the file's size plus %d MiB", maxExpansion, spareBytes>>20)
	}
	l.budget -= bytes
	return nil
}

// readStorage returns a storage's elements as Go holds them.
func (l *loader) readStorage(key string, dtype tensor.DType) ([]byte, error) {
	s, ok := l.storages[key]
	if !ok {
		return nil, fmt.Errorf("damaged: storage %q is missing", key)
	}
	// Packed bytes count too, since a zip archive can list the same long stream under many names.
	if err := l.spend(max(s.size, s.packedSize)); err != nil {
		return nil, err
	}
	data := make([]byte, s.size)
	if err := s.read(data); err != nil {
		return nil, err
	}
	if hostBigEndian := binary.NativeEndian.Uint16([]byte{0, 1}) == 1; l.bigEndian != hostBigEndian {
		for element := range slices.Chunk(data, dtype.Size()) {
			slices.Reverse(element)
		}
	}
	if dtype == tensor.Bool { // Go's bool has only two values
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return data, nil
}

// contiguous returns the elements of v in row-major order. It copies them only if they are not so in data.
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
	data = data[v.offset*v.dtype.Size():]
	axes, run := v.runs()
	if len(axes) == 0 {
		return tensor.FromBytes(v.dtype, v.shape, data[:size:size])
	}
	if err := l.spend(uint64(size)); err != nil {
		return tensor.Tensor{}, err
	}
	return tensor.FromBytes(v.dtype, v.shape, gather(make([]byte, 0, size), data, axes, run))
}

// fits reports whether a view that is not empty stays within n elements.
func (v view) fits(n int) bool {
	room := n - 1 - v.offset
	for i, length := range v.shape {
		if length > 1 && v.stride[i] > room/(length-1) {
			return false
		}
		room -= (length - 1) * v.stride[i]
	}
	return room >= 0
}

// An axis is a dimension whose stride is in bytes.
type axis struct{ length, stride int }

// runs describes v as runs of adjacent bytes: the axes that lead to each run, and its length.
func (v view) runs() (axes []axis, run int) {
	run = v.dtype.Size()
	for i, length := range slices.Backward(v.shape) {
		switch stride := v.stride[i] * v.dtype.Size(); {
		case length == 1:
		case len(axes) == 0 && stride == run:
			run *= length
		default:
			axes = append(axes, axis{length, stride})
		}
	}
	slices.Reverse(axes)
	return axes, run
}

func gather(dst, src []byte, axes []axis, run int) []byte {
	for i := range axes[0].length {
		if from := src[i*axes[0].stride:]; len(axes) == 1 {
			dst = append(dst, from[:run]...)
		} else {
			dst = gather(dst, from, axes[1:], run)
		}
	}
	return dst
}
