package onnx

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/tensor"
)

// An extent is a range of addresses.
type extent struct{ start, end uintptr }

func extentOf(data []byte) extent {
	start := reflect.ValueOf(data).Pointer()
	return extent{start, start + uintptr(len(data))}
}

// releaser returns a function that gives back the part of a file that holds a weight, once the Net has its copy.
// So a model is never in memory twice. If any weights overlap, as external ones may, it keeps them all.
func (f *files) releaser(weights map[string]tensor.Tensor) func(tensor.Tensor) {
	var extents []extent
	for _, t := range weights {
		if t.Len() > 0 {
			extents = append(extents, extentOf(t.Bytes()))
		}
	}
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(extents); i++ {
		if extents[i].start < extents[i-1].end {
			return func(tensor.Tensor) {}
		}
	}
	return func(t tensor.Tensor) {
		weight := extentOf(t.Bytes())
		for _, block := range f.blocks {
			file := extentOf(tensor.Of(block.Floats).Bytes())
			if file.start <= weight.start && weight.end <= file.end {
				memory.Release(t.Bytes())
			}
		}
	}
}
