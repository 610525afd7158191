package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/torch"
)

// Weights names a model to read: anything that models.Open takes, or a name's folder in a registry.
type Weights struct {
	Init    string
	Renames [][2]string       // the leading parts of names, and what to put in their place
	Reports models.OpenConfig // its Architecture and Edit are not used
}

// LoadInit returns the recipe's first weights, or nil if it has none. They may lack their last layer.
func (r *Recipe) LoadInit(ctx context.Context) (*models.Model, error) {
	if r.Init == "" {
		return nil, nil
	}
	w := r.Weights
	w.Reports.Preprocess = r.Given()
	m, err := w.Load(ctx, r.Architecture.Name)
	if err != nil {
		return nil, err
	}
	m.Preprocess.Reduce = m.TakesImages() // whatever the weights came with, since training makes a new model
	return m, nil
}

type stateDict = map[string]tensor.Tensor

// Load reads the weights as an architecture. With no name, that is told from them.
func (w Weights) Load(ctx context.Context, architecture string) (*models.Model, error) {
	c := w.Reports
	c.Architecture = architecture
	c.Edit = w.rename
	if !mayBeOwnFolder(w.Init) {
		return models.Open(ctx, w.Init, c)
	}
	if w.Renames != nil {
		return nil, fmt.Errorf("%s is a folder, and --rename is for a file of weights", w.Init)
	}
	m, err := registry.Load(w.Init)
	if errors.Is(err, fs.ErrNotExist) && !hasFile(w.Init, "live.json") {
		if stored := newestVersion(w.Init); stored != "" {
			return nil, fmt.Errorf("no version in %s is live: name a stored one, such as %s", w.Init, stored)
		}
		return models.Open(ctx, w.Init, c) // it may hold only an ONNX file
	}
	if err != nil {
		return nil, err
	}
	if architecture != "" && architecture != m.Architecture.Name {
		return nil, fmt.Errorf("%s holds a %s, and --model is %s", w.Init, m.Architecture.Name, architecture)
	}
	return m, nil
}

// newestVersion returns the folder of the newest version, if dir is a name's folder in a registry.
func newestVersion(dir string) string {
	dir = filepath.Clean(dir)
	r, name := registry.Registry{Dir: filepath.Dir(dir)}, filepath.Base(dir)
	versions, _ := r.Versions(name)
	if len(versions) == 0 {
		return ""
	}
	if path := r.Path(name, versions[len(versions)-1]); hasFile(path, "model.json") {
		return path
	}
	return ""
}

// mayBeOwnFolder reports whether a path is a folder, and not one that timm or transformers saved.
func mayBeOwnFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && !IsLibraryFolder(path)
}

// IsLibraryFolder reports whether a path is a folder that timm or transformers saved.
func IsLibraryFolder(path string) bool {
	return hasFile(path, "config.json") && !hasFile(path, "model.json")
}

func hasFile(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// rename applies each of the renames in turn.
func (w Weights) rename(weights stateDict) error {
	for _, rename := range w.Renames {
		result, err := renamed(weights, asRead(weights, rename[0]), rename[1])
		if err != nil {
			return err
		}
		clear(weights)
		maps.Copy(weights, result)
	}
	return nil
}

// asRead returns the start of a file's names as it is in the weights, from which reading has taken wrappers such as
// "module.". One that the weights have, or that is nothing but wrappers, stays as it is.
func asRead(weights stateDict, start string) string {
	level := strings.Trim(start, ".") + "."
	for name := range weights {
		if strings.HasPrefix(name+".", level) {
			return start
		}
	}
	for trimmed := range torch.TrimPrefixes(stateDict{level: {}}) {
		start = cmp.Or(trimmed, start)
	}
	return start
}

// renamed returns the weights with the leading part from of their names replaced by to.
func renamed(weights stateDict, from, to string) (stateDict, error) {
	from = strings.Trim(from, ".")
	to = strings.Trim(to, ".")
	result := make(stateDict, len(weights))
	found := false
	for name, t := range weights {
		if rest, ok := strings.CutPrefix(name+".", from+"."); ok {
			name = strings.Trim(to+"."+rest, ".")
			found = true
		}
		if _, taken := result[name]; taken {
			return nil, fmt.Errorf("renaming %s to %s gives two weights named %s", from, to, name)
		}
		result[name] = t
	}
	if !found {
		return nil, fmt.Errorf("there is no %s to rename", from)
	}
	return result, nil
}
