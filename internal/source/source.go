// Package source opens the dataset that a command's --data names. Only the command links it, and its images.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/internal/term"
	"github.com/gaggle-ml/gaggle/models"
)

// A Source is a dataset, and what a model needs to know of it.
type Source struct {
	data.Dataset[data.Example]
	Spec    string   // as the user gave it
	Builtin string   // its name, if it is built in
	Labels  []string // nil if the classes have only numbers
	Classes int

	width, height int
}

// IsBuiltin reports whether a name is that of a built-in dataset.
func IsBuiltin(name string) bool {
	_, ok := builtins[name]
	return ok
}

// Open returns a split of a built-in dataset, or of a folder. A folder named like a built-in one needs "./".
func Open(ctx context.Context, spec string, split idx.Split, display *term.Display) (*Source, error) {
	s := &Source{Spec: spec}
	_, err := os.Stat(spec)
	missing := errors.Is(err, fs.ErrNotExist)
	if name := strings.ReplaceAll(strings.ToLower(spec), "_", "-"); IsBuiltin(name) && (missing || name == spec) {
		s.Builtin, s.Labels = name, builtins[name].labels
	}
	var d *idx.Dataset
	switch {
	case s.Builtin != "":
		d, err = builtins[s.Builtin].open(ctx, s.Builtin, split, display)
	case missing:
		err = fmt.Errorf("the data %q does not exist: expected sample, mnist, fashion-mnist or a folder of IDX files", spec)
	default:
		d, err = idx.Open(spec, split)
	}
	if err != nil {
		return nil, err
	}
	s.Dataset, s.Classes = d, d.Classes()
	s.width, s.height = d.Size()
	return s, nil
}

// NewModel returns a model with random weights for this data. Unless a gives the classes, there are at least
// ten, since a dataset that is still small may lack its last ones.
func (s *Source) NewModel(a models.Architecture, seed uint64) (*models.Model, error) {
	if a.Classes == 0 {
		a.Classes = max(s.Classes, 10)
	}
	m, err := models.New(a, seed)
	if err != nil {
		return nil, err
	}
	return m, s.Fits(&m.Info)
}

// Fits reports whether a model takes these images as they are, and has a class for each label.
func (s *Source) Fits(m *models.Info) error {
	if side := m.Preprocess.Crop; s.width != side || s.height != side {
		return fmt.Errorf("%s has images of %d×%d, and the %s model expects %d×%d", s.Spec, s.width, s.height, m.Architecture.Name, side, side)
	}
	if s.Classes > m.Architecture.Classes {
		return fmt.Errorf("%s has labels up to %d, and the model has %d classes", s.Spec, s.Classes-1, m.Architecture.Classes)
	}
	return nil
}
