// Package npy reads and writes NumPy's files of one array.
//
// It reads versions 1 to 3, in either byte order and either C or Fortran order. Arrays of anything but booleans,
// integers and floats are refused, so nothing is ever unpickled.
package npy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// Read reads one array, and nothing beyond it. Memory is taken as elements arrive, not on the header's word.
func Read(r io.Reader) (tensor.Tensor, error) { return read(r, 1<<20) }

// Decode returns the array in a file. The result does not share the file's memory.
func Decode(file []byte) (tensor.Tensor, error) { return read(bytes.NewReader(file), len(file)) }

// read allocates no more than trusted bytes before it has seen them.
func read(r io.Reader, trusted int) (tensor.Tensor, error) {
	h, err := readHeader(r)
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("npy: %w", err)
	}
	size, err := tensor.ByteSize(h.dtype, h.shape)
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("npy: %w", err)
	}
	var elements []byte
	for len(elements) < size {
		have := len(elements)
		more := min(size-have, max(have, trusted))
		elements = slices.Grow(elements, more)[:have+more]
		if n, err := io.ReadFull(r, elements[have:]); err != nil {
			return tensor.Tensor{}, fmt.Errorf("npy: %v%v takes %d bytes, found %d: %w", h.dtype, h.shape, size, have+n, unexpected(err))
		}
	}
	if h.swapped {
		for element := range slices.Chunk(elements, h.dtype.Size()) {
			slices.Reverse(element)
		}
	}
	if h.dtype == tensor.Bool {
		for i, b := range elements {
			elements[i] = min(b, 1)
		}
	}
	if h.fortran {
		elements = rowMajor(elements, h.shape, h.dtype.Size())
	}
	return tensor.FromBytes(h.dtype, h.shape, elements)
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// rowMajor reorders elements of the given width, whose first index varies fastest, so that their last does.
func rowMajor(src []byte, shape []int, width int) []byte {
	dst, index, strides := make([]byte, 0, len(src)), make([]int, len(shape)), make([]int, len(shape))
	for i, stride := 0, width; i < len(shape); i++ {
		strides[i], stride = stride, stride*shape[i]
	}
	for at := 0; len(dst) < len(src); {
		dst = append(dst, src[at:at+width]...)
		for i := len(shape) - 1; i >= 0; i-- {
			index[i], at = index[i]+1, at+strides[i]
			if index[i] < shape[i] {
				break
			}
			index[i], at = 0, at-shape[i]*strides[i]
		}
	}
	return dst
}

// Write writes t in version 1 of the format. NumPy has no bfloat16.
func Write(w io.Writer, t tensor.Tensor) error {
	head, err := formatHeader(t.DType(), t.Shape())
	if err != nil {
		return fmt.Errorf("npy: %w", err)
	}
	if _, err := w.Write(head); err != nil {
		return err
	}
	_, err = w.Write(t.Bytes())
	return err
}
