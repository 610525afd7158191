// Package models holds the built-in architectures, and the model folder: weights that PyTorch can load,
// and all else that is needed to predict with them.
package models

import (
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
	Name        string `json:"name,omitempty"` // of a built-in dataset
	Fingerprint string `json:"fingerprint"`    // of the dataset's first images
	Rows        int    `json:"rows"`           // it has seen the rows before this one
	// Before this row, training may have used the validation rows too, so they can no longer score it.
	Tainted int `json:"tainted,omitempty"`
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
	build      func(*Architecture) nn.Module // it fills in default sizes
	preprocess func() vision.Preprocess
	measure    func(*Architecture, map[string]tensor.Tensor) // it reads sizes from weights, where it can
}

var families = map[string]family{"convnet": convNetFamily}

// Names returns the names of the built-in architectures.
func Names() []string { return slices.Sorted(maps.Keys(families)) }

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
	return f.model(Info{Architecture: a, Preprocess: f.preprocess()}, seed)
}

func (f family) model(info Info, seed uint64) (*Model, error) {
	net, err := nn.New(f.build(&info.Architecture), nn.Config{Input: info.Preprocess.Shape(), Seed: seed})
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
	m, err := f.model(info, 0)
	if err != nil {
		return nil, err
	}
	if err := m.Net.SetWeights(weights); err != nil {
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
func (m *Model) Clone() (*Model, error) {
	weights, err := m.Net.Weights()
	if err != nil {
		return nil, err
	}
	return assemble(Info{Architecture: m.Architecture, Preprocess: m.Preprocess, Labels: slices.Clone(m.Labels), Seen: slices.Clone(m.Seen)}, weights)
}
