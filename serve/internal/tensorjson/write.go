package tensorjson

import "github.com/gaggle-ml/gaggle/tensor"

// AppendFlat appends the elements to b as one JSON list.
func (a *Array) AppendFlat(b []byte) []byte { return appendLists(b, a.Data, a.DType, []int{a.Len()}) }

// AppendNested appends the elements to b as a list for each dimension. An array with no elements is an empty list.
func (a *Array) AppendNested(b []byte) []byte {
	if len(a.Data) == 0 {
		return a.AppendFlat(b)
	}
	return appendLists(b, a.Data, a.DType, a.Shape)
}

func appendLists(b, data []byte, dtype tensor.DType, shape []int) []byte {
	if len(shape) == 0 {
		return appendElement(b, data, dtype)
	}
	size := len(data) / max(shape[0], 1)
	b = append(b, '[')
	for i := range shape[0] {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendLists(b, data[i*size:][:size], dtype, shape[1:])
	}
	return append(b, ']')
}
