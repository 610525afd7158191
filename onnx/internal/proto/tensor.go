package proto

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A DataType is ONNX's number for an element type.
type DataType int64

// StringType is the DataType of text.
const StringType DataType = 8

var dtypes = []tensor.DType{
	1: tensor.F32, 2: tensor.U8, 3: tensor.I8, 4: tensor.U16, 5: tensor.I16, 6: tensor.I32, 7: tensor.I64,
	9: tensor.Bool, 10: tensor.F16, 11: tensor.F64, 12: tensor.U32, 13: tensor.U64, 16: tensor.BF16,
}

// otherTypes names the types that package tensor lacks.
var otherTypes = map[DataType]string{
	StringType: "string", 14: "complex64", 15: "complex128",
	17: "float8e4m3fn", 18: "float8e4m3fnuz", 19: "float8e5m2", 20: "float8e5m2fnuz", 24: "float8e8m0",
	21: "uint4", 22: "int4", 23: "float4e2m1", 25: "uint2", 26: "int2",
}

// DataTypeOf returns ONNX's number for a valid type.
func DataTypeOf(d tensor.DType) DataType { return DataType(slices.Index(dtypes, d)) }

// DType returns the type that d stands for, or an error if package tensor has none.
func (d DataType) DType() (tensor.DType, error) {
	if d > 0 && d < DataType(len(dtypes)) && dtypes[d] != 0 {
		return dtypes[d], nil
	}
	if name := otherTypes[d]; name != "" {
		return 0, fmt.Errorf("the element type %s is not supported", name)
	}
	return 0, fmt.Errorf("there is no element type %d", d)
}

// TensorOf returns a message that shares t's elements.
func TensorOf(name string, t tensor.Tensor) Tensor {
	m := Tensor{Name: name, DataType: DataTypeOf(t.DType()), Raw: t.Bytes()}
	for _, d := range t.Shape() {
		m.Dims = append(m.Dims, int64(d))
	}
	return m
}

// Shape returns Dims as ints.
func (t *Tensor) Shape() []int {
	shape := make([]int, len(t.Dims))
	for i, d := range t.Dims {
		shape[i] = int(d)
	}
	return shape
}

// Value returns the elements that the message itself holds. It may share them.
func (t *Tensor) Value() (tensor.Tensor, error) {
	dtype, err := t.DataType.DType()
	if err != nil {
		return tensor.Tensor{}, err
	}
	data := t.Raw
	if len(data) == 0 {
		data = t.listed(dtype)
	}
	if dtype == tensor.Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
		return tensor.Tensor{}, fmt.Errorf("a bool is %d: expected 0 or 1", slices.Max(data))
	}
	return tensor.FromBytes(dtype, t.Shape(), data)
}

// listed returns the bytes of the elements in the list for a type.
func (t *Tensor) listed(dtype tensor.DType) []byte {
	list := t.Int32s
	switch dtype {
	case tensor.F32:
		return tensor.Of(t.Floats).Bytes()
	case tensor.F64:
		return tensor.Of(t.Doubles).Bytes()
	case tensor.I64:
		list = t.Int64s
	case tensor.U32, tensor.U64:
		list = t.Uint64s
	}
	data := make([]byte, 0, len(list)*dtype.Size())
	var word [8]byte
	for _, v := range list {
		binary.LittleEndian.PutUint64(word[:], uint64(v))
		data = append(data, word[:dtype.Size()]...)
	}
	return data
}
