// Package models holds the built-in architectures, and the model folder: weights that PyTorch can load,
// and all else that is needed to predict with them.
package models

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/scores"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// An Architecture names a built-in model and gives its sizes. A size of 0 means the default.
type Architecture struct {
	Name      string `json:"name"`                 // "convnet"
	Classes   int    `json:"classes"`              // 10 by default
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
func Names() []string {
	return slices.SortedFunc(maps.Keys(families), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
}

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
	return f.model(Info{Architecture: a, Preprocess: f.preprocess()}, nn.Config{Seed: seed})
}

func (f family) model(info Info, c nn.Config) (*Model, error) {
	module, err := f.build(&info.Architecture)
	if err != nil {
		return nil, err
	}
	c.Input = info.Preprocess.Shape()
	net, err := nn.New(module, c)
	if err != nil {
		return nil, err
	}
	return &Model{info, net}, nil
}

// FromWeights returns a built-in model that holds a PyTorch state dict, from which its sizes are read.
func FromWeights(name string, weights map[string]tensor.Tensor) (*Model, error) {
	f, err := familyOf(name)
	if err != nil {
		return nil, err
	}
	info := Info{Architecture: Architecture{Name: name}, Preprocess: f.preprocess()}
	f.measure(&info.Architecture, weights)
	return assemble(info, weights)
}

func assemble(info Info, weights map[string]tensor.Tensor) (*Model, error) {
	f, err := familyOf(info.Architecture.Name)
	if err != nil {
		return nil, err
	}
	m, err := f.model(info, nn.Config{Weights: weights})
	if err != nil {
		return nil, err
	}
	if _, err := m.finiteWeights(); err != nil {
		return nil, err
	}
	return m, nil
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

// Clone returns a model with the same description and its own copy of the weights, to be trained further.
// What describes only this model's own training is left out: Config, Metrics, Day and Published.
func (m *Model) Clone() (*Model, error) { return m.WithPreprocess(m.Preprocess) }

// WithPreprocess is like Clone, but the result prepares images in another way, perhaps to another size.
func (m *Model) WithPreprocess(p vision.Preprocess) (*Model, error) {
	weights, err := m.Net.Weights()
	if err = cmp.Or(err, p.Check()); err != nil {
		return nil, err
	}
	return assemble(Info{Architecture: m.Architecture, Preprocess: p, Labels: slices.Clone(m.Labels), Seen: slices.Clone(m.Seen)}, weights)
}

// WithClasses is like Clone, but the result has another number of classes. The first keep of them keep their rows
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
	result, err := f.model(info, nn.Config{Seed: seed})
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
