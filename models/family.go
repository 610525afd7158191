package models

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// Default is the architecture that is used where none is named.
const Default = convNetName

// A family is a built-in architecture, at any size.
type family struct {
	build      func(*Architecture) (nn.Module, error)        // makes the module, and fills in default sizes
	readSizes  func(*Architecture, map[string]tensor.Tensor) // takes the sizes from a state dict, where it can
	preprocess func() vision.Preprocess
	traits     func() Traits
	head       string // the name of the last layer

	inTimm            bool                     // whether timm has it, with the same name and names of weights
	transformersNames func() map[string]string // of each layer; nil if transformers lacks it
}

var families = map[string]family{
	convNetName: convNetFamily,
	"resnet18":  resNetFamily(18),
	"resnet34":  resNetFamily(34),
	"resnet50":  resNetFamily(50),
	"resnet101": resNetFamily(101),
	"resnet152": resNetFamily(152),
}

// Names returns the names of the built-in architectures.
func Names() []string { return slices.SortedFunc(maps.Keys(families), byLength) }

// byLength orders shorter names first, which puts resnet50 before resnet101.
func byLength(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

func familyOf(name string) (family, error) {
	f, ok := families[name]
	if !ok {
		return f, fmt.Errorf("%q is not a built-in architecture: expected %s", name, strings.Join(Names(), ", "))
	}
	return f, nil
}

// Traits are what suits an architecture, so that no other package has to tell them apart by name.
type Traits struct {
	ServedAs   string // the name that it is published under by default
	Augment    bool   // whether training crops and flips at random by default
	FixedSize  bool   // whether it takes images of one size only
	Pretrained bool   // whether weights from elsewhere are likely to be of an unrelated task, such as ImageNet

	// TrialThreads is how many threads each trial of a search gets, while many run at once.
	// With 0 they take turns on all the cores, since each needs much memory.
	TrialThreads int
	Space        Space
}

// A Space gives the settings that a search draws from. A range is its least and its greatest value.
type Space struct {
	BatchSizes []int
	LayerSizes []int // nil if the architecture has none

	LR         [2]float64 // of SGD, from random weights
	FineTuneLR [2]float64 // of SGD, from trained weights
	Momentum   [2]float64

	// Zeros mean that a search uses no weight decay.
	WeightDecay      [2]float64 // of SGD
	AdamWWeightDecay [2]float64
}

// Traits returns what suits the architecture, or [Default] if it has no name. A custom one has only ServedAs.
func (a Architecture) Traits() Traits {
	f, builtin := families[cmp.Or(a.Name, Default)]
	if !builtin {
		return Traits{ServedAs: a.Name}
	}
	return f.traits()
}
