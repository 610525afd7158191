// Package tensor describes arrays: an element type, a shape, and bytes in row-major order.
// It does no arithmetic. The packages below it read and write files of tensors.
package tensor

import (
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// A Tensor is a view of a dense array. Copies of it share the elements.
// The zero Tensor has no valid type and no elements.
type Tensor struct {
	dtype DType
	shape []int
	data  []byte // aligned for dtype
}

// Of returns a tensor that shares data. With no shape, it has one dimension.
// Like slicing out of range, it panics if the shape does not fit the data; [FromBytes] returns an error instead.
func Of[T Element](data []T, shape ...int) Tensor {
	if len(shape) == 0 {
		shape = []int{len(data)}
	}
	dtype := DTypeOf[T]()
	bytes := reinterpret[byte](data, len(data)*dtype.Size())
	t, err := FromBytes(dtype, shape, bytes)
	if err != nil {
		panic(err)
	}
	return t
}

// Scalar returns a tensor with no dimensions.
func Scalar[T Element](x T) Tensor {
	t := Of([]T{x})
	t.shape = nil
	return t
}

// FromBytes returns a tensor of the elements in data, which are in this machine's byte order.
// It shares data, unless that is misaligned for dtype. An empty shape is a scalar.
func FromBytes(dtype DType, shape []int, data []byte) (Tensor, error) {
	size, err := ByteSize(dtype, shape)
	if err != nil {
		return Tensor{}, err
	}
	if size != len(data) {
		// Printing a copy keeps shape from escaping, so that a caller's literal stays on its stack.
		return Tensor{}, fmt.Errorf("tensor: %v%v takes %d bytes, found %d", dtype, slices.Clone(shape), size, len(data))
	}
	address := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	if address%uintptr(dtype.Size()) != 0 {
		data = alignedCopy(data)
	}
	return Tensor{dtype: dtype, shape: slices.Clone(shape), data: data}, nil
}

// alignedCopy returns a copy of data that is aligned for any element type.
func alignedCopy(data []byte) []byte {
	words := make([]uint64, (len(data)+7)/8)
	aligned := reinterpret[byte](words, len(data))
	copy(aligned, data)
	return aligned
}

// reinterpret returns the memory of s as n values of another type. It must be large enough, and aligned for them.
func reinterpret[To, From any](s []From, n int) []To {
	first := unsafe.Pointer(unsafe.SliceData(s))
	return unsafe.Slice((*To)(first), n)
}

// ByteSize returns the bytes that a tensor would take, or an error if there can be no such tensor.
func ByteSize(dtype DType, shape []int) (int, error) {
	size := dtype.Size()
	if size == 0 {
		return 0, fmt.Errorf("tensor: %v is not an element type", dtype)
	}
	for _, n := range shape {
		if n < 0 || (n > 0 && size > math.MaxInt/n) {
			return 0, fmt.Errorf("tensor: shape %v is negative or too large", slices.Clone(shape))
		}
		size *= n
	}
	return size, nil
}

// Values returns the elements of t, which it shares. It fails if they are not of type T.
func Values[T Element](t Tensor) ([]T, error) {
	if want := DTypeOf[T](); t.dtype != want {
		return nil, fmt.Errorf("tensor: expected %v, found %v", want, t.dtype)
	}
	return reinterpret[T](t.data, t.Len()), nil
}

// DType returns the type of the elements.
func (t Tensor) DType() DType { return t.dtype }

// Shape returns a copy of the length of each dimension, outermost first.
func (t Tensor) Shape() []int { return slices.Clone(t.shape) }

// HasShape reports whether t has a shape. Unlike Shape, it does not allocate.
func (t Tensor) HasShape(shape ...int) bool { return slices.Equal(t.shape, shape) }

// Bytes returns the elements, which it shares, in this machine's byte order.
func (t Tensor) Bytes() []byte { return t.data }

// Len returns the number of elements.
func (t Tensor) Len() int { return len(t.data) / max(t.dtype.Size(), 1) }

// String describes the type and shape, as in "float32[3 4]".
func (t Tensor) String() string { return fmt.Sprintf("%v%v", t.dtype, t.shape) }
