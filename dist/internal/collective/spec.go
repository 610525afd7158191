package collective

import (
	"encoding/binary"
	"fmt"

	"github.com/gaggle-ml/gaggle/tensor"
)

const (
	maxDims = 64 // as in NumPy
	// specSize is the length of an encoded tensorSpec: a little-endian 64-bit word each for the type,
	// the number of dimensions, and maxDims lengths.
	specSize = 8 * (2 + maxDims)
)

// A tensorSpec is a tensor's type and shape, as one rank describes them to another.
type tensorSpec struct {
	dtype tensor.DType
	shape []int
}

func specOf(t tensor.Tensor) tensorSpec { return tensorSpec{dtype: t.DType(), shape: t.Shape()} }

func (s tensorSpec) String() string { return fmt.Sprintf("%v%v", s.dtype, s.shape) }

// encode returns specSize bytes. It takes even a spec with too many dimensions, so that every rank's
// parseSpec can reject that in the same words.
func (s tensorSpec) encode() []byte {
	b := make([]byte, specSize)
	b[0] = byte(s.dtype)
	binary.LittleEndian.PutUint64(b[8:], uint64(len(s.shape)))
	for i, n := range s.shape[:min(len(s.shape), maxDims)] {
		binary.LittleEndian.PutUint64(b[16+8*i:], uint64(n))
	}
	return b
}

// parseSpec accepts only the spec of a valid tensor with at least minDims dimensions.
func parseSpec(b [specSize]byte, minDims uint64) (tensorSpec, error) {
	dims := binary.LittleEndian.Uint64(b[8:])
	if dims < minDims || dims > maxDims {
		return tensorSpec{}, fmt.Errorf("expected a tensor of %d to %d dimensions, found %d", minDims, maxDims, dims)
	}

	s := tensorSpec{dtype: tensor.DType(b[0])}
	for i := range dims {
		s.shape = append(s.shape, int(binary.LittleEndian.Uint64(b[16+8*i:])))
	}
	if _, err := tensor.ByteSize(s.dtype, s.shape); err != nil {
		return tensorSpec{}, err
	}
	return s, nil
}

// withRows returns s with another length for its first dimension.
func (s tensorSpec) withRows(rows int) tensorSpec {
	return tensorSpec{dtype: s.dtype, shape: append([]int{rows}, s.shape[1:]...)}
}

// zeros allocates a tensor of that type and shape.
func (s tensorSpec) zeros() (tensor.Tensor, error) {
	size, err := tensor.ByteSize(s.dtype, s.shape)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return tensor.FromBytes(s.dtype, s.shape, make([]byte, size))
}
