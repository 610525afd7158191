// Package npy reads and writes NumPy's files: .npy for one array, and .npz for an archive of named ones.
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

// initialReadSize is the most that Read allocates for elements before any have arrived.
const initialReadSize = 1 << 20

// Read reads one array, and nothing beyond it. It allocates memory as elements arrive, so a header that claims a
// huge shape costs little.
func Read(r io.Reader) (tensor.Tensor, error) { return read(r, initialReadSize) }

// Decode returns the array in a file. The result does not share the file's memory.
func Decode(file []byte) (tensor.Tensor, error) { return read(bytes.NewReader(file), len(file)) }

// read reads one array. At first it allocates at most initialSize bytes for the elements.
func read(r io.Reader, initialSize int) (tensor.Tensor, error) {
	h, err := readHeader(r)
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("npy: %w", err)
	}
	data, err := readData(r, h, initialSize)
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("npy: %w", err)
	}

	if h.byteSwapped {
		for element := range slices.Chunk(data, h.dtype.Size()) {
			slices.Reverse(element)
		}
	}
	if h.dtype == tensor.Bool { // Go's bool must be 0 or 1
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	if h.fortranOrder {
		data = toRowMajor(data, h.shape, h.dtype.Size())
	}
	return tensor.FromBytes(h.dtype, h.shape, data)
}

// readData reads the bytes that follow a header, into a buffer that starts at initialSize and doubles as it fills.
func readData(r io.Reader, h header, initialSize int) ([]byte, error) {
	size, err := tensor.ByteSize(h.dtype, h.shape)
	if err != nil {
		return nil, err
	}
	var data []byte
	for len(data) < size {
		have := len(data)
		more := min(size-have, max(have, initialSize))
		data = slices.Grow(data, more)[:have+more]
		if n, err := io.ReadFull(r, data[have:]); err != nil {
			return nil, fmt.Errorf("%v%v takes %d bytes, found %d: %w", h.dtype, h.shape, size, have+n, noEOF(err))
		}
	}
	return data, nil
}

// noEOF turns io.EOF into io.ErrUnexpectedEOF, for reads that must find something.
func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// toRowMajor copies an array from Fortran order, in which the first index varies fastest, to C order, in which the
// last does.
func toRowMajor(src []byte, shape []int, elementSize int) []byte {
	strides := make([]int, len(shape)) // of src, in bytes
	stride := elementSize
	for d, length := range shape {
		strides[d] = stride
		stride *= length
	}

	dst := make([]byte, 0, len(src))
	index := make([]int, len(shape))
	offset := 0 // of the element at index, in src
	for len(dst) < len(src) {
		dst = append(dst, src[offset:offset+elementSize]...)

		// Step to the next index in C order, carrying from the last dimension.
		for d := len(shape) - 1; d >= 0; d-- {
			index[d]++
			offset += strides[d]
			if index[d] < shape[d] {
				break
			}
			index[d] = 0
			offset -= shape[d] * strides[d]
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
