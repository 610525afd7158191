package models

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

type stateDict = map[string]tensor.Tensor

// FromWeights returns a built-in model that holds a PyTorch state dict, from which its sizes are read.
// With no name, the architecture is told from the weights too. Without its last layer, it is a backbone.
func FromWeights(name string, weights map[string]tensor.Tensor) (*Model, error) {
	likely := recognise(weights)
	a, err := chooseArchitecture(name, likely, weights)
	if err != nil {
		return nil, err
	}
	f, err := familyOf(a.Name)
	if err != nil {
		return nil, err
	}
	own := a.ownNames(weights)
	f.fit(&a, own)
	m, err := build(Info{Architecture: a, Preprocess: reduced(f.preprocess())}, nil, nn.Config{Weights: own})
	if err == nil {
		return m, nil
	}

	var hint string
	if len(likely) == 0 {
		hint = prefixHint(weights)
	}
	switch {
	case len(likely) > 0 && !slices.ContainsFunc(likely, func(l Architecture) bool { return l.Name == a.Name }):
		hint = "; they look like those of " + namesOf(likely)
	case a.Backbone && hint == "":
		hint = fmt.Sprintf("; they are missing %s.weight, so they were taken for a backbone's", f.head)
	}
	if name == "" {
		hint += ". If their architecture is another, which is not built in, " + exportAny
	}
	return nil, fmt.Errorf("as %s: %w%s", a.Name, err, hint)
}

// chooseArchitecture returns the architecture that was named, or else the only one that is likely.
func chooseArchitecture(name string, likely []Architecture, weights stateDict) (Architecture, error) {
	switch {
	case name != "" && len(likely) > 0:
		return Architecture{Name: name, Library: likely[0].Library}, nil
	case name != "":
		return Architecture{Name: name}, nil
	case len(likely) == 1:
		return likely[0], nil
	case len(likely) > 1:
		return Architecture{}, fmt.Errorf("the weights may be those of %s, whose answers differ: "+
			"name the architecture, as gaggle models import --model does", namesOf(likely))
	}
	found := classes.List(slices.Sorted(maps.Keys(weights)))
	if hint := prefixHint(weights); hint != "" {
		return Architecture{}, fmt.Errorf("the weights have names such as %s%s", found, hint)
	}
	return Architecture{}, fmt.Errorf("the weights are of no built-in architecture: expected %s, "+
		"found names such as %s. To run the model, %s", familyList, found, exportAny)
}

// recognise returns the architectures that a state dict resembles, under their own names or those of transformers.
func recognise(weights stateDict) []Architecture {
	var likely []Architecture
	for _, f := range allFamilies {
		theirs := Architecture{Name: f.name, Library: transformers}
		if f.resembles(weights) {
			likely = append(likely, Architecture{Name: f.name})
		} else if f.transformersNames != nil && f.resembles(theirs.ownNames(weights)) {
			likely = append(likely, theirs)
		}
	}
	return likely
}

func namesOf(architectures []Architecture) string {
	var names []string
	for _, a := range architectures {
		names = append(names, a.Name)
	}
	return strings.Join(names, " or ")
}

// prefixHint says so if a state dict would be recognised without the start of its names, such as "backbone.".
func prefixHint(weights stateDict) string {
	prefixes := networkPrefixes(weights)
	if prefixes == nil {
		return ""
	}
	likely := recognise(under(weights, prefixes[0]))
	return fmt.Sprintf("; they look like those of %s, if %q is taken off their names", namesOf(likely), prefixes[0])
}

// fit takes an architecture's sizes from a state dict, where it can.
func (f family) fit(a *Architecture, weights stateDict) {
	a.Classes = sizeOf(weights, f.head+".weight", 0)
	a.Backbone = f.name != convNetName && !has(weights, f.head+".weight") && !has(weights, f.head+".bias")
	if f.readSizes != nil {
		f.readSizes(a, weights)
	}
}

func has(w stateDict, name string) bool {
	_, ok := w[name]
	return ok
}

func hasShape(w stateDict, name string, shape ...int) bool {
	return slices.Equal(w[name].Shape(), shape)
}

// sizeOf returns the size of a weight along an axis, or 0 if there is no such weight or axis.
func sizeOf(w stateDict, name string, axis int) int {
	if shape := w[name].Shape(); axis < len(shape) {
		return shape[axis]
	}
	return 0
}

// count returns how many weights have the names that a format makes of 0, 1, 2 and so on.
func count(w stateDict, format string) int {
	n := 0
	for has(w, fmt.Sprintf(format, n)) {
		n++
	}
	return n
}
