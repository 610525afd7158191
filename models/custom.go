package models

import (
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// ErrCustom means that a model folder is whole, but that only the program that has its module can load it.
var ErrCustom = errors.New("not a built-in architecture")

// Custom returns a model with random weights, of a module of your own whose outputs are a score for each class.
// It trains, saves and publishes as a built-in one does, and [LoadInto] loads it again.
func Custom(name string, module nn.Module, p vision.Preprocess, seed uint64) (*Model, error) {
	if _, builtin := families[name]; builtin || name == "" {
		return nil, fmt.Errorf("a custom model needs a name of its own, found %q", name)
	}
	if err := p.Check(); err != nil {
		return nil, err
	}
	return build(Info{Architecture: Architecture{Name: name}, Preprocess: p}, module, nn.Config{Seed: seed})
}

// LoadInto is like [Load], but a folder of a custom architecture is loaded as the given module.
func LoadInto(dir string, module nn.Module) (*Model, error) { return load(dir, module) }

// LoadLike loads a model folder of a built-in architecture, or of m's own.
func (m *Model) LoadLike(dir string) (*Model, error) { return load(dir, m.custom) }
