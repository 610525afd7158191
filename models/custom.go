package models

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// ErrCustom means that a model folder is whole, but that only the program that has its module can load it.
// That is so of a custom model which an earlier version of Gaggle saved, without its graph.
var ErrCustom = errors.New("not a built-in architecture")

// Custom returns a model with random weights, of a module of your own whose outputs are a score for each class.
// It trains, saves and publishes as a built-in one does, and its folder holds its graph, so [Load] needs no module.
// It may have any name but "convnet" and those of the five ResNets from "resnet18" to "resnet152".
func Custom(name string, module nn.Module, p vision.Preprocess, seed uint64) (*Model, error) {
	if err := checkCustomName(name); err != nil {
		return nil, err
	}
	if err := p.Check(); err != nil {
		return nil, err
	}
	return build(Info{Architecture: Architecture{Name: name}.owned(), Preprocess: p}, module, nn.Config{Seed: seed})
}

// CustomTensors is like [Custom], but returns a [TensorModel]. Its module takes rows of the given shape, under the name
// "input", and may give anything, under the name "output".
func CustomTensors(name string, module nn.Module, input []int, seed uint64) (*Model, error) {
	if err := checkCustomName(name); err != nil {
		return nil, err
	}
	net, err := nn.New(module, nn.Config{Input: input, Seed: seed})
	if err != nil {
		return nil, err
	}
	return &Model{Info: Info{Architecture: Architecture{Name: name}.owned(), Kind: TensorModel}, Net: net}, nil
}

func checkCustomName(name string) error {
	if name == "" || slices.Contains(reservedNames, name) {
		return fmt.Errorf("a custom model needs a name of its own, found %q", name)
	}
	return nil
}

// LoadInto is like [Load], but a folder of a custom architecture is loaded as the given module, unless that is nil.
// [Model.WithPreprocess] can then trace it for other sizes.
func LoadInto(dir string, module nn.Module) (*Model, error) { return load(dir, module) }

// LoadLike loads a model folder as m's own module, if it has one and the folder is of that, and else as [Load] does.
func (m *Model) LoadLike(dir string) (*Model, error) {
	stored, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	if stored.Graph != "" && m.custom != nil && !stored.hasGraphOf(m) {
		return Load(dir)
	}
	return load(dir, m.custom)
}
