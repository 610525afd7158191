package h5

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

// An array is an HDF5 array, and the path of its file, for messages.
type array struct {
	*hdf5.Array
	path string
}

// errorf returns an error that names the file and the array.
func (a array) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %s", a.path, a.Key(), fmt.Sprintf(format, args...))
}

// element returns element i of b, which holds values of a type in this machine's byte order.
func element(dtype tensor.DType, b []byte, i int) float64 {
	order := binary.NativeEndian
	switch dtype {
	case tensor.I8:
		return float64(int8(b[i]))
	case tensor.I16:
		return float64(int16(order.Uint16(b[2*i:])))
	case tensor.I32:
		return float64(int32(order.Uint32(b[4*i:])))
	case tensor.I64:
		return float64(int64(order.Uint64(b[8*i:])))
	case tensor.U16:
		return float64(order.Uint16(b[2*i:]))
	case tensor.U32:
		return float64(order.Uint32(b[4*i:]))
	case tensor.U64:
		return float64(order.Uint64(b[8*i:]))
	case tensor.F16:
		return float64(tensor.Float16(order.Uint16(b[2*i:])).Float32())
	case tensor.BF16:
		return float64(tensor.BFloat16(order.Uint16(b[2*i:])).Float32())
	case tensor.F32:
		return float64(math.Float32frombits(order.Uint32(b[4*i:])))
	case tensor.F64:
		return math.Float64frombits(order.Uint64(b[8*i:]))
	}
	return float64(b[i]) // U8 or Bool
}
