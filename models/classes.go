package models

import (
	"fmt"
	"slices"
	"strings"

	classnames "github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/nn"
)

// WithClasses is like Clone, but the result has another number of classes, which only a built-in model can have.
// The first keep of them keep their rows of the last layer, and their names.
// The other rows are random, and those classes are named by number. A backbone gains a last layer.
func (m *Model) WithClasses(classes, keep int, seed uint64) (*Model, error) {
	had := m.Architecture.Classes
	if classes < 1 || keep < 0 || keep > min(classes, had) {
		return nil, fmt.Errorf("cannot keep %d of %d classes in a model with %d", keep, had, classes)
	}
	f, builtin := m.architecture().family()
	if !builtin && classes == had && keep == had {
		return m.Clone()
	}
	if !builtin {
		return nil, fmt.Errorf("the model needs a new last layer, for %d classes, and only a built-in architecture "+
			"can be given one: this is %q, with %d", classes, m.Architecture.Name, had)
	}
	info := Info{Architecture: m.Architecture, Preprocess: m.Preprocess, Seen: slices.Clone(m.Seen)}
	info.Architecture.Classes = classes
	info.Architecture.Backbone, info.Architecture.Pooler = false, false
	if keep > 0 && len(m.Labels) > 0 {
		info.Labels = classnames.Names(m.Labels[:keep], classes)
	}
	result, err := build(info, nil, nn.Config{Seed: seed})
	if err != nil {
		return nil, err
	}

	weights, err := m.Net.Weights()
	if err != nil {
		return nil, err
	}
	random, err := result.Net.Weights()
	if err != nil {
		return nil, err
	}
	for name, t := range random {
		if !strings.HasPrefix(name, f.head+".") {
			random[name] = weights[name]
			continue
		}
		rowSize := len(t.Bytes()) / classes
		copy(t.Bytes(), weights[name].Bytes()[:keep*rowSize])
	}
	return result, result.Net.SetWeights(random)
}
