package tensor

import "strconv"

// Element is the set of Go types that a tensor can hold.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		Float16 | BFloat16 | float32 | float64
}

// A DType names an element type. The zero DType is not a valid one.
type DType uint8

// The element types. Their numbers cross the wire between ranks, so they never change.
const (
	Bool DType = iota + 1
	I8
	I16
	I32
	I64
	U8
	U16
	U32
	U64
	F16
	BF16
	F32
	F64
)

// dtypes has the name and the size in bytes of each valid DType.
var dtypes = [...]struct {
	name string
	size int
}{
	Bool: {"bool", 1},
	I8:   {"int8", 1},
	I16:  {"int16", 2},
	I32:  {"int32", 4},
	I64:  {"int64", 8},
	U8:   {"uint8", 1},
	U16:  {"uint16", 2},
	U32:  {"uint32", 4},
	U64:  {"uint64", 8},
	F16:  {"float16", 2},
	BF16: {"bfloat16", 2},
	F32:  {"float32", 4},
	F64:  {"float64", 8},
}

// Size returns the bytes in one element, or 0 if d is not valid.
func (d DType) Size() int {
	if int(d) >= len(dtypes) {
		return 0
	}
	return dtypes[d].size
}

// String returns the name that NumPy and PyTorch use, such as "float32".
func (d DType) String() string {
	if d.Size() == 0 {
		return "dtype(" + strconv.Itoa(int(d)) + ")"
	}
	return dtypes[d].name
}

// DTypeOf returns the DType of T.
func DTypeOf[T Element]() DType {
	switch any((*T)(nil)).(type) {
	case *bool:
		return Bool
	case *int8:
		return I8
	case *int16:
		return I16
	case *int32:
		return I32
	case *int64:
		return I64
	case *uint8:
		return U8
	case *uint16:
		return U16
	case *uint32:
		return U32
	case *uint64:
		return U64
	case *Float16:
		return F16
	case *BFloat16:
		return BF16
	case *float32:
		return F32
	default:
		return F64
	}
}
