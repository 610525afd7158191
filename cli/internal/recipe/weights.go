package recipe

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/tensor/torch"
)

// Weights names a file of weights, or a model folder.
type Weights struct {
	Init    string
	Renames [][2]string // the leading parts of names, and what to put in their place
}

// Load reads the weights as an architecture. With no name, that is told from them.
func (w Weights) Load(architecture string) (*models.Model, error) {
	m, _, err := w.load(architecture, false)
	return m, err
}

// LoadInit returns the recipe's first weights, or nil if it has none. They may lack their last layer.
func (r *Recipe) LoadInit() (*models.Model, error) {
	if r.Init == "" {
		return nil, nil
	}
	m, headless, err := r.load(r.Architecture.Name, true)
	r.headless = headless
	return m, err
}

// load reads the weights, and reports whether it had to give them a blank last layer.
func (w Weights) load(architecture string, mayLackHead bool) (m *models.Model, headless bool, err error) {
	if info, err := os.Stat(w.Init); err == nil && info.IsDir() {
		m, err := w.loadFolder(architecture)
		return m, false, err
	}
	weights, err := readStateDict(w.Init)
	if err != nil {
		return nil, false, err
	}
	for _, rename := range w.Renames {
		weights, err = renamed(weights, rename[0], rename[1])
		if err != nil {
			return nil, false, fmt.Errorf("%s: %w", w.Init, err)
		}
	}
	if mayLackHead {
		headless = models.AddHead(weights)
	}
	m, err = models.FromWeights(architecture, weights)
	if err != nil {
		return nil, false, fmt.Errorf("%s %w", w.Init, err)
	}
	return m, headless, nil
}

func (w Weights) loadFolder(architecture string) (*models.Model, error) {
	if w.Renames != nil {
		return nil, fmt.Errorf("%s is a folder, and --rename is for a file of weights", w.Init)
	}
	m, err := registry.Load(w.Init)
	if err != nil {
		return nil, err
	}
	if architecture != "" && architecture != m.Architecture.Name {
		return nil, fmt.Errorf("%s holds a %s, and --model is %s", w.Init, m.Architecture.Name, architecture)
	}
	return m, nil
}

// readStateDict reads a file that torch.save wrote, or a safetensors file.
func readStateDict(path string) (map[string]tensor.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	head := make([]byte, 32)
	_, _ = io.ReadFull(f, head) // the reader of the format reports a file that is short

	// A safetensors file has JSON from its ninth byte on. A damaged one goes by its extension.
	zipOrPickle := string(head[:2]) == "PK" || head[0] == 0x80
	named := strings.HasSuffix(strings.ToLower(path), ".safetensors")
	if head[8] == '{' || named && !zipOrPickle {
		weights, err := safetensors.ReadFile(path)
		return torch.TrimPrefixes(weights), err
	}
	return torch.ReadFile(path)
}

// renamed returns the weights with the leading part from of their names replaced by to.
func renamed(weights map[string]tensor.Tensor, from, to string) (map[string]tensor.Tensor, error) {
	from = strings.Trim(from, ".")
	to = strings.Trim(to, ".")
	result := make(map[string]tensor.Tensor, len(weights))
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
