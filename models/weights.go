package models

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// FromWeights returns a built-in model that holds a PyTorch state dict, from which its sizes are read.
// With no name, the architecture is told from the weights too.
func FromWeights(name string, weights map[string]tensor.Tensor) (*Model, error) {
	likely, prefix := resNetOf(weights)
	if name == "" && likely == "" && !hasConvNetLayer(weights) {
		return nil, fmt.Errorf("the weights are of no built-in architecture: expected %s, found names such as %s",
			strings.Join(Names(), ", "), classes.List(slices.Sorted(maps.Keys(weights))))
	}
	a := Architecture{Name: cmp.Or(name, likely, Default)}
	f, err := familyOf(a.Name)
	if err != nil {
		return nil, err
	}
	f.readSizes(&a, weights)
	m, err := build(Info{Architecture: a, Preprocess: f.preprocess()}, nil, nn.Config{Weights: nonNil(weights)})
	if err == nil {
		return m, nil
	}

	hint := ""
	switch {
	case prefix != "":
		hint = fmt.Sprintf("; they look like those of %s, if %q is taken off their names", likely, prefix)
	case likely != "" && likely != a.Name:
		hint = "; they look like those of " + likely
	case likely == "" && name == "":
		hint = "; nor are they those of a built-in ResNet"
	}
	return nil, fmt.Errorf("as %s: %w%s", a.Name, err, hint)
}

// nonNil keeps a state dict with nothing in it from meaning random weights.
func nonNil(weights map[string]tensor.Tensor) map[string]tensor.Tensor {
	if weights == nil {
		return map[string]tensor.Tensor{}
	}
	return weights
}
