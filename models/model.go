// Package models holds the built-in architectures, and the model folder: weights that PyTorch can load,
// and all else that is needed to predict with them.
//
// [New] makes a built-in model with random weights, [FromWeights] one from a PyTorch state dict, and [Custom] one of
// your own module. [Model.Save] and [Load] write and read the folder.
package models

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// An Architecture names a model and gives its sizes. A size of 0 means the default.
type Architecture struct {
	Name      string `json:"name"`                 // one of [Names], or a custom model's
	Classes   int    `json:"classes"`              // by default, 10 for a ConvNet and 1,000 for a ResNet
	LayerSize int    `json:"layer_size,omitempty"` // of a ConvNet; 192 by default
}

// Info is all that a model folder holds beside the weights.
type Info struct {
	Architecture Architecture       `json:"architecture"`
	Preprocess   vision.Preprocess  `json:"preprocess"`
	Labels       []string           `json:"labels,omitempty"`  // the classes' names, if they have any
	Config       map[string]any     `json:"config,omitempty"`  // the settings it was trained with
	Metrics      map[string]float64 `json:"metrics,omitempty"` // finite numbers, such as "accuracy"
	Seen         []Seen             `json:"seen,omitempty"`
	Day          *int               `json:"day,omitempty"`      // the simulated day of its training, if any
	Published    time.Time          `json:"published,omitzero"` // when a registry stored it
}

// Seen records how much of a growing dataset a model, or one that it started from, has been shown.
type Seen struct {
	Name        string `json:"name,omitempty"`        // of a built-in dataset
	Fingerprint string `json:"fingerprint,omitempty"` // of the dataset's first images
	Rows        int    `json:"rows,omitempty"`        // it has seen the rows before this one
	// Before this row, training may have used the validation rows too, so they can no longer score it.
	Tainted int `json:"tainted,omitempty"`
	// For folders of classes, which have no fingerprint, these encoded sets take the place of Rows and Tainted.
	Files        string `json:"files,omitempty"`
	TaintedFiles string `json:"tainted_files,omitempty"`
}

// Label returns the name of a class, or its number if it has no name.
func (i *Info) Label(class int) string {
	if class >= 0 && class < len(i.Labels) {
		return i.Labels[class]
	}
	return strconv.Itoa(class)
}

// A Model is a classifier of images.
type Model struct {
	Info
	Net *nn.Net

	custom nn.Module // nil if it is built in
}

// A family is a built-in architecture, at any size.
type family struct {
	build      func(*Architecture) (nn.Module, error) // it fills in default sizes
	preprocess func() vision.Preprocess
	head       string                                        // the name of the last layer
	measure    func(*Architecture, map[string]tensor.Tensor) // it reads sizes from weights, where it can
}

var families = map[string]family{
	"convnet": convNetFamily, "resnet18": resNetFamily(18), "resnet34": resNetFamily(34), "resnet50": resNetFamily(50),
	"resnet101": resNetFamily(101), "resnet152": resNetFamily(152),
}

// Names returns the names of the built-in architectures.
func Names() []string { return slices.SortedFunc(maps.Keys(families), byLength) }

func byLength(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

func familyOf(name string) (family, error) {
	f, ok := families[name]
	if !ok {
		return f, fmt.Errorf("%q is not a built-in architecture: expected %s", name, strings.Join(Names(), ", "))
	}
	return f, nil
}

// New returns a built-in model with random weights, and the preprocessing that is usual for it.
func New(a Architecture, seed uint64) (*Model, error) {
	f, err := familyOf(a.Name)
	if err != nil {
		return nil, err
	}
	return build(Info{Architecture: a, Preprocess: f.preprocess()}, nil, nn.Config{Seed: seed})
}

// build traces a built-in architecture, or else the custom module.
func build(info Info, custom nn.Module, c nn.Config) (m *Model, err error) {
	m, a, module := &Model{Info: info}, &info.Architecture, custom
	switch f, builtin := families[a.Name]; {
	case builtin:
		if module, err = f.build(a); err != nil {
			return nil, err
		}
	case custom == nil:
		return nil, fmt.Errorf("%q is %w, so only a program that passes its module to models.LoadInto can load it", a.Name, ErrCustom)
	default:
		m.custom = custom
	}
	c.Input = info.Preprocess.Shape()
	if m.Net, err = nn.New(module, c); err != nil {
		return nil, err
	}
	out := m.Net.Output()
	if a.Classes = cmp.Or(a.Classes, out[0]); len(out) != 1 || out[0] != a.Classes {
		return nil, fmt.Errorf("expected %s to give a score for each of %d classes, found shape %v", a.Name, a.Classes, out)
	}
	if m.Architecture = *a; c.Weights != nil {
		_, err = m.finiteWeights()
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// FromWeights returns a built-in model that holds a PyTorch state dict, from which its sizes are read.
// With no name, the architecture is told from the weights too.
func FromWeights(name string, weights map[string]tensor.Tensor) (*Model, error) {
	likely, prefix := resNetOf(weights)
	info := Info{Architecture: Architecture{Name: cmp.Or(name, likely, "convnet")}}
	f, err := familyOf(info.Architecture.Name)
	if err != nil {
		return nil, err
	}
	info.Preprocess = f.preprocess()
	f.measure(&info.Architecture, weights)
	m, err := build(info, nil, nn.Config{Weights: nonNil(weights)})
	switch {
	case err == nil:
		return m, nil
	case prefix != "":
		err = fmt.Errorf("%w; they look like those of %s, if %q is taken off their names", err, likely, prefix)
	case likely != "" && likely != info.Architecture.Name:
		err = fmt.Errorf("%w; they look like those of %s", err, likely)
	case likely == "" && name == "":
		err = fmt.Errorf("%w; nor are they those of a built-in ResNet", err)
	}
	return nil, fmt.Errorf("as %s: %w", info.Architecture.Name, err)
}

// nonNil keeps a state dict with nothing in it from meaning random weights.
func nonNil(weights map[string]tensor.Tensor) map[string]tensor.Tensor {
	if weights == nil {
		return map[string]tensor.Tensor{}
	}
	return weights
}

// finiteWeights returns a copy of the weights, unless one is infinite or NaN.
func (m *Model) finiteWeights() (map[string]tensor.Tensor, error) {
	weights, err := m.Net.Weights()
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		if values, _ := tensor.Values[float32](weights[name]); !scores.Finite(values) {
			return nil, fmt.Errorf("the weight %s holds a value that is not finite", name)
		}
	}
	return weights, err
}

// Clone returns a model with the same description and its own copy of the weights, on the CPU, to be trained further.
// What describes only this model's own training is left out: Config, Metrics, Day and Published.
func (m *Model) Clone() (*Model, error) { return m.WithPreprocess(m.Preprocess) }

// WithPreprocess is like Clone, but the result prepares images in another way, perhaps to another size.
func (m *Model) WithPreprocess(p vision.Preprocess) (*Model, error) {
	weights, err := m.Net.Weights()
	if err = cmp.Or(err, p.Check()); err != nil {
		return nil, err
	}
	return build(Info{Architecture: m.Architecture, Preprocess: p, Labels: slices.Clone(m.Labels), Seen: slices.Clone(m.Seen)}, m.custom, nn.Config{Weights: weights})
}
