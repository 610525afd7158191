package recipe

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/cli/internal/source"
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
func (w Weights) Load(architecture string) (*models.Model, error) { return w.load(architecture, nil) }

// load lets mend change the weights of a file, if it is not nil.
func (w Weights) load(architecture string, mend func(map[string]tensor.Tensor)) (*models.Model, error) {
	if info, err := os.Stat(w.Init); err == nil && info.IsDir() {
		if w.Renames != nil {
			return nil, fmt.Errorf("%s is a folder, and --rename is for a file of weights", w.Init)
		}
		m, err := registry.Load(w.Init)
		if err == nil && cmp.Or(architecture, m.Architecture.Name) != m.Architecture.Name {
			return nil, fmt.Errorf("%s holds a %s, and --model is %s", w.Init, m.Architecture.Name, architecture)
		}
		return m, err
	}
	weights, err := readStateDict(w.Init)
	if err != nil {
		return nil, err
	}
	for _, rename := range w.Renames {
		if weights, err = renamed(weights, rename[0], rename[1]); err != nil {
			return nil, fmt.Errorf("%s: %w", w.Init, err)
		}
	}
	if mend != nil {
		mend(weights)
	}
	m, err := models.FromWeights(architecture, weights)
	if err != nil {
		return nil, fmt.Errorf("%s %w", w.Init, err)
	}
	return m, nil
}

// readStateDict tells the format from the content. A safetensors file has JSON from its ninth byte on.
func readStateDict(path string) (map[string]tensor.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	head := make([]byte, 32)
	_, _ = io.ReadFull(f, head)
	zipOrPickle := string(head[:2]) == "PK" || head[0] == 0x80
	if head[8] != '{' && (zipOrPickle || !strings.HasSuffix(strings.ToLower(path), ".safetensors")) {
		return torch.ReadFile(path)
	}
	weights, err := safetensors.ReadFile(path)
	return torch.TrimPrefixes(weights), err
}

func renamed(weights map[string]tensor.Tensor, from, to string) (map[string]tensor.Tensor, error) {
	from, to = strings.Trim(from, "."), strings.Trim(to, ".")
	result, found := make(map[string]tensor.Tensor, len(weights)), false
	for name, t := range weights {
		if rest, ok := strings.CutPrefix(name+".", from+"."); ok {
			name, found = strings.Trim(to+"."+rest, "."), true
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

// LoadInit returns the recipe's first weights, or nil if it has none.
func (r *Recipe) LoadInit() (*models.Model, error) {
	if r.Init == "" {
		return nil, nil
	}
	return r.load(r.Architecture.Name, func(weights map[string]tensor.Tensor) { r.headless = addHead(weights) })
}

// addHead gives a ResNet that was saved without its last layer a blank one, and reports whether it did.
func addHead(weights map[string]tensor.Tensor) bool {
	_, hasWeight := weights["fc.weight"]
	_, hasBias := weights["fc.bias"]
	_, isResNet := weights["layer4.0.conv1.weight"]
	if hasWeight || hasBias || !isResNet {
		return false
	}
	features := 512
	if _, bottleneck := weights["layer4.0.conv3.weight"]; bottleneck {
		features *= 4
	}
	weights["fc.weight"], weights["fc.bias"] = tensor.Of(make([]float32, features), 1, features), tensor.Of([]float32{0})
	return true
}

// Images holds changes to a model's preprocessing. Zeros leave it as it is.
type Images struct {
	Resize, Crop int
	Mean, Std    []float64 // one value serves every channel
}

// Apply returns a model with the changes. A new crop takes the same share of an image, unless Resize is given too.
func (i Images) Apply(m *models.Model) (*models.Model, error) {
	p := m.Preprocess
	if i.Crop != 0 {
		p.Resize, p.Crop = (p.Resize*i.Crop+p.Crop/2)/p.Crop, i.Crop
	}
	p.Resize = cmp.Or(i.Resize, p.Resize)
	for setting, values := range map[*[]float64][]float64{&p.Mean: i.Mean, &p.Std: i.Std} {
		if channels := len(*setting); len(values) == 1 || len(values) == channels {
			*setting = slices.Repeat(values, channels/len(values))
		} else if values != nil {
			return nil, fmt.Errorf("%s takes images of %d channels, so a mean or a deviation cannot have %d values", m.Architecture.Name, channels, len(values))
		}
	}
	if reflect.DeepEqual(p, m.Preprocess) {
		return m, nil
	}
	if m.Architecture.Name == "convnet" && p.Crop != m.Preprocess.Crop {
		return nil, fmt.Errorf("convnet takes images of %d×%[1]d only", m.Preprocess.Crop)
	}
	return m.WithPreprocess(p)
}

// Model returns the model to train on some data: a copy of from, if that is not nil. It says what the data changed.
func (r *Recipe) Model(ctx context.Context, d *source.Source, from *models.Model) (m *models.Model, change string, err error) {
	a := r.Architecture
	switch {
	case from == nil:
		a.Name = cmp.Or(a.Name, "convnet")
		m, err = d.NewModel(ctx, a, r.Seed)
	case cmp.Or(a.Name, from.Architecture.Name) != from.Architecture.Name:
		err = fmt.Errorf("the first weights are of a %s, and --model is %s", from.Architecture.Name, a.Name)
	case cmp.Or(a.LayerSize, from.Architecture.LayerSize) != from.Architecture.LayerSize:
		err = fmt.Errorf("the first weights have a layer size of %d, and --layer-size is %d", from.Architecture.LayerSize, a.LayerSize)
	case r.headless:
		a.Name = from.Architecture.Name
		m, change, err = r.newHead(ctx, d, from, a)
	default:
		m, change, err = d.Adapt(ctx, from, a.Classes, r.Seed)
	}
	if err == nil {
		m, err = r.Apply(m)
	}
	return m, change, err
}

// newHead returns a copy of from with the classes that a new model would have.
func (r *Recipe) newHead(ctx context.Context, d *source.Source, from *models.Model, a models.Architecture) (*models.Model, string, error) {
	fresh, err := d.NewModel(ctx, a, r.Seed)
	if err != nil {
		return nil, "", err
	}
	m, err := from.WithClasses(fresh.Architecture.Classes, 0, r.Seed)
	if err != nil {
		return nil, "", err
	}
	m.Labels = fresh.Labels
	return m, fmt.Sprintf("The last layer is new, with %d classes, since %s has none.", m.Architecture.Classes, r.Init), nil
}
