package data

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// Tensors is a sample of named tensors, none of which has an axis for the batch.
type Tensors = map[string]tensor.Tensor

// FromTensors returns the dataset whose sample i has row i of each of some tensors, such as those of an .npz or
// a .safetensors file. It shares their memory. The first axis of each counts the samples, so a vector gives scalars.
func FromTensors(whole map[string]tensor.Tensor) (Dataset[Tensors], error) {
	if len(whole) == 0 {
		return nil, errors.New("there are no tensors to take samples from")
	}
	var t table
	for _, name := range slices.Sorted(maps.Keys(whole)) {
		shape := whole[name].Shape()
		if len(shape) == 0 {
			return nil, fmt.Errorf("the tensor %q has no axis to count samples", name)
		}
		if len(t.columns) > 0 && shape[0] != t.rows {
			return nil, fmt.Errorf("the tensor %q has %d rows, and %q has %d", name, shape[0], t.columns[0].name, t.rows)
		}
		t.rows = shape[0]
		t.columns = append(t.columns, column{name: name, whole: whole[name], rowShape: shape[1:]})
	}
	return &t, nil
}

// A table is a dataset of the rows of some tensors.
type table struct {
	rows    int
	columns []column
}

type column struct {
	name     string
	whole    tensor.Tensor
	rowShape []int
}

func (t *table) Len() int { return t.rows }

func (t *table) Read(_ context.Context, i int, dst *Tensors) error {
	if i < 0 || i >= t.rows {
		return fmt.Errorf("there is no sample %d among %d", i, t.rows)
	}
	if !t.hasRoom(*dst) {
		*dst = t.newSample()
	}
	for _, c := range t.columns {
		row := (*dst)[c.name].Bytes()
		copy(row, c.whole.Bytes()[i*len(row):])
	}
	return nil
}

// hasRoom reports whether a sample has just the names, types and shapes of the table's.
func (t *table) hasRoom(sample Tensors) bool {
	for _, c := range t.columns {
		if row := sample[c.name]; row.DType() != c.whole.DType() || !row.HasShape(c.rowShape...) {
			return false
		}
	}
	return len(sample) == len(t.columns)
}

func (t *table) newSample() Tensors {
	sample := Tensors{}
	for _, c := range t.columns {
		room := make([]byte, len(c.whole.Bytes())/t.rows)
		sample[c.name], _ = tensor.FromBytes(c.whole.DType(), c.rowShape, room) // it fits, as the whole does
	}
	return sample
}
