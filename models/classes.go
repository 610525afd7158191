package models

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/nn"
)

// WithClasses is like Clone for a built-in model, but the result has another number of classes. The first keep of them keep their rows
// of the last layer, and their names. The other rows are random, and those classes are named by number.
func (m *Model) WithClasses(classes, keep int, seed uint64) (*Model, error) {
	if classes < 1 || keep < 0 || keep > min(classes, m.Architecture.Classes) {
		return nil, fmt.Errorf("cannot keep %d of %d classes in a model with %d", keep, m.Architecture.Classes, classes)
	}
	f, err := familyOf(m.Architecture.Name)
	if err != nil {
		return nil, err
	}
	info := Info{Architecture: m.Architecture, Preprocess: m.Preprocess, Seen: slices.Clone(m.Seen)}
	if info.Architecture.Classes = classes; keep > 0 && len(m.Labels) > 0 {
		info.Labels = slices.Clone(m.Labels[:keep])
		for class := keep; class < classes; class++ {
			info.Labels = append(info.Labels, strconv.Itoa(class))
		}
	}
	result, err := build(info, nil, nn.Config{Seed: seed})
	if err != nil {
		return nil, err
	}
	weights, oldErr := m.Net.Weights()
	fresh, err := result.Net.Weights()
	if err = cmp.Or(oldErr, err); err != nil {
		return nil, err
	}
	for _, name := range []string{f.head + ".weight", f.head + ".bias"} {
		old := weights[name].Bytes()
		copy(fresh[name].Bytes(), old[:len(old)/m.Architecture.Classes*keep])
		weights[name] = fresh[name]
	}
	return result, result.Net.SetWeights(weights)
}
