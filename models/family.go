package models

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// Default names the architecture that is used where none is named: see [ConvNet].
const Default = "convnet"

// A family is a built-in architecture, with any number of classes.
type family struct {
	name       string
	build      func(*Architecture) (nn.Module, error) // makes the module, and fills in default sizes
	resembles  func(stateDict) bool                   // tells its weights from those of the other families
	readSizes  func(*Architecture, stateDict)         // takes sizes but the classes from a state dict; may be nil
	preprocess func() vision.Preprocess
	traits     func() traits.Traits
	head       string // the name of the last layer

	timmPool          string                   // its global_pool in timm, which has the same names; "" if timm lacks it
	transformersNames func() map[string]string // of each layer; nil if transformers lacks it
}

var allFamilies = slices.Concat(
	[]family{convNetFamily},
	resNetFamilies(),
	vitFamilies(),
	dinov2Families(),
	convNeXtFamilies(),
	mobileNetFamilies(),
	efficientNetFamilies(),
)

var families = familiesByName()

func familiesByName() map[string]family {
	named := map[string]family{}
	for _, f := range allFamilies {
		named[f.name] = f
	}
	return named
}

// Names returns the names of the built-in architectures.
func Names() []string {
	var names []string
	for _, f := range allFamilies {
		names = append(names, f.name)
	}
	return names
}

func familyOf(name string) (family, error) {
	f, ok := families[name]
	if !ok {
		return f, fmt.Errorf("%q is not a built-in architecture: expected %s", name, strings.Join(Names(), ", "))
	}
	return f, nil
}
