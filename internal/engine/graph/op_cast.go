package graph

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(Cast, Def{
		Elementwise: true,
		Infer: func(n *Node) error {
			if err := checkOperands(n, 1, 1, allTypes); err != nil {
				return err
			}
			to, _ := n.Attr.(tensor.DType)
			if !slices.Contains(allTypes.types, to) {
				return fmt.Errorf("expected an element type, found %v", n.Attr)
			}
			n.DType, n.Shape = to, n.In[0].Shape
			return nil
		},
		Eval: func(_ *Node, out tensor.Tensor, in []tensor.Tensor) error {
			convert(out, in[0])
			return nil
		},
	})
}

// native has the element types that Go converts between.
type native interface {
	number | int8 | int16 | int32 | uint8 | uint16 | uint32
}

// converted returns x's elements as another type.
func converted(x tensor.Tensor, to tensor.DType) tensor.Tensor {
	out := zeros(to, x.Shape())
	convert(out, x)
	return out
}

// convert fills out with x's elements. Integers wrap, and floats are cut towards zero.
func convert(out, x tensor.Tensor) {
	switch x.DType() {
	case out.DType():
		copy(out.Bytes(), x.Bytes())
	case tensor.Bool, tensor.U8:
		convertFrom(out, elements[uint8](x))
	case tensor.U16:
		convertFrom(out, elements[uint16](x))
	case tensor.U32:
		convertFrom(out, elements[uint32](x))
	case tensor.U64:
		convertFrom(out, elements[uint64](x))
	case tensor.I8:
		convertFrom(out, elements[int8](x))
	case tensor.I16:
		convertFrom(out, elements[int16](x))
	case tensor.I32:
		convertFrom(out, elements[int32](x))
	case tensor.I64:
		convertFrom(out, elements[int64](x))
	case tensor.F16:
		convertFrom(out, fill(make([]float32, x.Len()), elements[tensor.Float16](x), tensor.Float16.Float32))
	case tensor.BF16:
		convertFrom(out, fill(make([]float32, x.Len()), elements[tensor.BFloat16](x), tensor.BFloat16.Float32))
	case tensor.F32:
		convertFrom(out, elements[float32](x))
	case tensor.F64:
		convertFrom(out, elements[float64](x))
	}
}

func convertFrom[T native](out tensor.Tensor, x []T) {
	switch out.DType() {
	case tensor.Bool:
		fill(elements[bool](out), x, func(v T) bool { return v != 0 })
	case tensor.U8:
		convertEach(elements[uint8](out), x)
	case tensor.U16:
		convertEach(elements[uint16](out), x)
	case tensor.U32:
		convertEach(elements[uint32](out), x)
	case tensor.U64:
		convertEach(elements[uint64](out), x)
	case tensor.I8:
		convertEach(elements[int8](out), x)
	case tensor.I16:
		convertEach(elements[int16](out), x)
	case tensor.I32:
		convertEach(elements[int32](out), x)
	case tensor.I64:
		convertEach(elements[int64](out), x)
	case tensor.F16:
		fill(elements[tensor.Float16](out), x, func(v T) tensor.Float16 { return tensor.ToFloat16(float32(v)) })
	case tensor.BF16:
		fill(elements[tensor.BFloat16](out), x, func(v T) tensor.BFloat16 { return tensor.ToBFloat16(float32(v)) })
	case tensor.F32:
		convertEach(elements[float32](out), x)
	case tensor.F64:
		convertEach(elements[float64](out), x)
	}
}

func convertEach[To, From native](out []To, x []From) {
	for i, v := range x {
		out[i] = To(v)
	}
}

// fill sets each element of out to f of x's, and returns out.
func fill[To, From any](out []To, x []From, f func(From) To) []To {
	for i, v := range x {
		out[i] = f(v)
	}
	return out
}
