// Package models holds the built-in architectures, and the model folder: weights that PyTorch can load,
// and all else that is needed to predict with them.
//
// [Open] reads a model from a folder, an ONNX file, a file of weights or the Hugging Face Hub. [New] makes a built-in
// model with random weights, [FromWeights] one from a PyTorch state dict, and [Custom] one of your own module.
// [Model.Save] and [Load] write and read the folder, and [Model.Export] writes an ONNX file.
package models

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// An Architecture names a model and gives its sizes. A size of 0 means the default.
type Architecture struct {
	Name      string `json:"name"`                 // one of [Names], "onnx", or a custom model's
	Classes   int    `json:"classes"`              // by default, 10 for a ConvNet and 1,000 for the other families
	LayerSize int    `json:"layer_size,omitempty"` // of a ConvNet; 192 by default
	Grid      int    `json:"grid,omitempty"`       // of a ViT or a DINOv2: the patches a side that it has positions for

	// A Backbone has no last layer and no classes. It outputs the embedding that the layer would read.
	Backbone bool `json:"backbone,omitempty"`
	Pooler   bool `json:"pooler,omitempty"` // whether a ViT backbone ends in transformers' linear layer and tanh

	// Library is "timm" or "transformers" for a model that came from one. Its weights are saved under that one's names.
	// It is "onnx" for a model that came from an ONNX file.
	Library string `json:"library,omitempty"`

	own bool // it is a user's own network, though a family has its name
}

// family returns the architecture's family, if it is built in.
func (a Architecture) family() (family, bool) {
	if a.own {
		return family{}, false
	}
	f, builtin := families[a.Name]
	return f, builtin
}

// reservedNames always mean a built-in architecture. Any other may be a user's, from before a family took it.
var reservedNames = []string{convNetName, "resnet18", "resnet34", "resnet50", "resnet101", "resnet152"}

// owned returns the architecture of a user's own network of the same name, unless that is reserved.
func (a Architecture) owned() Architecture {
	if _, builtin := a.family(); builtin && !slices.Contains(reservedNames, a.Name) {
		a.own = true
	}
	return a
}

// Info is all that a model folder holds beside the weights.
type Info struct {
	Architecture Architecture       `json:"architecture"`
	Kind         Kind               `json:"kind,omitempty"`
	Precision    Precision          `json:"precision,omitempty"`
	Softmax      bool               `json:"softmax,omitempty"` // whether a classifier's outputs are probabilities
	Preprocess   vision.Preprocess  `json:"preprocess,omitzero"`
	Labels       []string           `json:"labels,omitempty"`  // the classes' names, if they have any
	Config       map[string]any     `json:"config,omitempty"`  // the settings it was trained with
	Metrics      map[string]float64 `json:"metrics,omitempty"` // finite numbers, such as "accuracy"
	Answers      *Answers           `json:"answers,omitempty"` // nil unless it is a classifier, and was validated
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
	// Withheld is an encoded set of the rows that neither of those covers, since they were kept out of training.
	Withheld string `json:"withheld,omitempty"`
	// For folders of classes, which have no fingerprint, these encoded sets take the place of the others. Contents knows
	// files by their bytes. The other two hold those that an earlier version of Gaggle knew by path and size.
	Contents     string `json:"contents,omitempty"`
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

// A Model is a network, and what is needed to use it. Net.Signature lists its inputs and outputs.
type Model struct {
	Info
	Net *nn.Net

	custom   nn.Module // what Net was traced from, if that is a user's module
	ofFamily bool      // whether Net was traced from a built-in one
}

// New returns a built-in model with random weights, and the preprocessing that is usual for it.
func New(a Architecture, seed uint64) (*Model, error) {
	f, err := familyOf(a.Name)
	if err != nil {
		return nil, err
	}
	return build(Info{Architecture: a, Preprocess: reduced(f.preprocess())}, nil, nn.Config{Seed: seed})
}

// reduced returns p as a new model has it. One that was stored keeps what it has.
func reduced(p vision.Preprocess) vision.Preprocess {
	p.Reduce = true
	return p
}

// build traces the built-in architecture that info names, or else the custom module. It fills in default sizes.
func build(info Info, custom nn.Module, c nn.Config) (*Model, error) {
	m := &Model{Info: info}
	a := &m.Architecture
	var module nn.Module
	var err error
	switch f, builtin := a.family(); {
	case builtin:
		module, err = f.build(a)
		m.ofFamily = true
		m.Kind = Classifier
		if a.Classes == 0 {
			m.Kind = ImageModel
		}
	case custom == nil:
		err = fmt.Errorf("%q is %w, so only a program that passes its module to models.LoadInto can load it",
			a.Name, ErrCustom)
	default:
		module = custom
		m.custom = custom
	}
	if err != nil {
		return nil, err
	}

	c.Input = info.Preprocess.Shape()
	m.Net, err = nn.New(module, c)
	if err != nil {
		return nil, err
	}
	if m.Kind == Classifier {
		a.Classes = cmp.Or(a.Classes, m.Net.Output()[0])
	}
	if err := m.checkNet(); err != nil {
		return nil, err
	}
	if err := m.checkBuilt(c.Weights); err != nil {
		return nil, err
	}
	dropCopy(c.Weights)
	return m, nil
}

// dropCopy gives back the memory of large weights that a Net has copied, unless the caller keeps them. The collector
// might otherwise not run before a plan had packed a third copy.
func dropCopy(weights map[string]tensor.Tensor) { memory.Collect(bytesOf(weights)) }

func bytesOf(weights map[string]tensor.Tensor) (size int) {
	for _, t := range weights {
		size += len(t.Bytes())
	}
	return size
}

// checkNet reports whether Net takes the images that Preprocess makes, and a classifier's gives a score a class.
// It may not, in a Model that was put together by hand, or whose fields were changed.
func (m *Model) checkNet() error {
	if m.Net == nil {
		return errors.New("the model has no Net")
	}
	switch m.Kind {
	case TensorModel:
		return nil
	case ImageModel:
		return m.checkImageInput()
	}
	if in, made := m.Net.Input(), m.Preprocess.Shape(); !slices.Equal(in, made) {
		return fmt.Errorf("a model's input must match its Preprocess, "+
			"but its Net takes %v and its Preprocess makes %v: "+
			"WithPreprocess returns a model for other images, and models.Custom one of your own network", in, made)
	}
	a, out := m.Architecture, m.Net.Output()
	if len(out) != 1 || a.Classes != 0 && a.Classes != out[0] {
		return fmt.Errorf("expected %s to give a score for each of %d classes, found shape %v", a.Name, a.Classes, out)
	}
	return nil
}

// Clone returns a model with the same description and its own copy of the weights, on the CPU, to be trained further.
// What describes only this model's own training is left out: Config, Metrics, Answers, Day and Published.
func (m *Model) Clone() (*Model, error) { return m.cloneWith(m.Preprocess) }

// WithPreprocess is like Clone, but the result prepares images in another way, perhaps to another size.
// A Net is traced for one size, so this is the way to change Preprocess.Crop or the number of channels.
// A model that has only its graph, and no module, keeps the sizes that the graph fixes.
func (m *Model) WithPreprocess(p vision.Preprocess) (*Model, error) {
	if !m.TakesImages() {
		return nil, errTensors
	}
	if err := p.Check(); err != nil {
		return nil, err
	}
	return m.cloneWith(p)
}

func (m *Model) cloneWith(p vision.Preprocess) (*Model, error) {
	weights, err := m.Net.Weights()
	if err != nil {
		return nil, err
	}
	info := Info{
		Architecture: m.architecture(), Kind: m.Kind, Softmax: m.Softmax, Preprocess: p,
		Labels: slices.Clone(m.Labels), Seen: slices.Clone(m.Seen),
	}
	if _, builtin := info.Architecture.family(); !builtin && m.custom == nil {
		return fromGraph(info, link.Graph(m.Net), weights)
	}
	result, err := build(info, m.custom, nn.Config{Weights: weights})
	if err != nil && m.Architecture.traits().FixedSize {
		return nil, fmt.Errorf("%s takes images of shape %v only: %w", m.Architecture.Name, m.Net.Input(), err)
	}
	return result, err
}

// architecture returns m.Architecture, and allows for a Model that was put together by hand under a family's name.
func (m *Model) architecture() Architecture {
	if m.ofFamily {
		return m.Architecture
	}
	return m.ownedArchitecture()
}

// ownedArchitecture is Architecture.owned, but a quantized model is no family's, even under a reserved name.
func (i *Info) ownedArchitecture() Architecture {
	a := i.Architecture.owned()
	if _, builtin := a.family(); builtin && i.Precision == Int8 {
		a.own = true
	}
	return a
}
