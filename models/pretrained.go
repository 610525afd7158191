package models

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// The libraries whose models open as they are.
const (
	timm         = "timm"
	transformers = "transformers"
)

const (
	configFile    = "config.json"
	maxConfigSize = 64 << 20 // ImageNet-21k's names take 2 MB
)

// A finder returns the path of one of a pretrained model's files, or an error that is fs.ErrNotExist.
type finder func(name string) (string, error)

// A description is what a library's configuration says of a model.
type description struct {
	Info                   // without the number of classes, which the weights give
	names   map[int]string // of the classes that have one
	problem string         // what it was trained for, unless that is to choose one class
}

// openPretrained makes a model of the files that timm or transformers saved.
// It reads their configuration first, so that the weights of an architecture that it lacks are not downloaded.
func openPretrained(find finder, c *OpenConfig) (*Model, error) {
	d, err := describe(find)
	if err != nil {
		return nil, err
	}
	if err := c.checkArchitecture(d.Architecture.Name); err != nil {
		return nil, err
	}
	if err := d.Preprocess.Check(); err != nil {
		return nil, err
	}
	weights, err := pretrainedWeights(find)
	if err != nil {
		return nil, err
	}
	weights = d.Architecture.ownNames(weights)
	f := families[d.Architecture.Name]
	_, hadHead := weights[f.head+".weight"]
	if err := c.edit(weights); err != nil {
		return nil, err
	}
	if _, hasHead := weights[f.head+".weight"]; !hasHead {
		return nil, errors.New("it is a backbone with no last layer, so it can only be trained further")
	}

	f.readSizes(&d.Architecture, weights)
	if blankHead := !hadHead && d.Architecture.Classes == 1; !blankHead {
		d.Labels, err = d.labels(c)
		if err != nil {
			return nil, err
		}
	}
	if d.problem != "" {
		c.noticef("warning: it was trained for %s, and its outputs are taken for scores of exclusive classes", d.problem)
	}
	return build(d.Info, nil, nn.Config{Weights: weights})
}

// describe reads a model's configuration, as the library that wrote it would.
func describe(find finder) (description, error) {
	var kind struct {
		Architecture  string   `json:"architecture"`
		ModelType     string   `json:"model_type"`
		Architectures []string `json:"architectures"`
	}
	config, err := readConfig(find, configFile, &kind)
	if err != nil {
		return description{}, err
	}
	switch {
	case kind.Architecture != "":
		return describeTimm(config)
	case kind.ModelType != "":
		return describeTransformers(kind.ModelType, config, find)
	case len(kind.Architectures) > 0: // an old file: "ResNetForImageClassification" is of the type "resnet"
		modelType, _, _ := strings.Cut(strings.TrimSuffix(kind.Architectures[0], "Model"), "For")
		return describeTransformers(strings.ToLower(modelType), config, find)
	}
	return description{}, fmt.Errorf("its %s is not of timm or transformers: it names no architecture", configFile)
}

// readConfig decodes a JSON file into v, and returns its text.
func readConfig(find finder, name string, v any) ([]byte, error) {
	path, err := find(name)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxConfigSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxConfigSize {
		return nil, fmt.Errorf("%s may take up to %d MiB", name, maxConfigSize>>20)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	return text, decodeConfig(name, text, v)
}

func decodeConfig(name string, text []byte, v any) error {
	if err := json.Unmarshal(text, v); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// pretrainedWeights reads the weights under either name that the libraries give them.
func pretrainedWeights(find finder) (map[string]tensor.Tensor, error) {
	path, err := find(weightsFile)
	if errors.Is(err, fs.ErrNotExist) {
		older, olderErr := find("pytorch_model.bin")
		if errors.Is(olderErr, fs.ErrNotExist) {
			return nil, fmt.Errorf("expected weights in %s or pytorch_model.bin: %w", weightsFile, err)
		}
		path, err = older, olderErr
	}
	if err != nil {
		return nil, err
	}
	if isLFSPointer(path) {
		return nil, fmt.Errorf("%s is only a pointer to the weights: run git lfs pull", filepath.Base(path))
	}
	return readStateDict(path)
}

// isLFSPointer reports whether a file is what git leaves in place of a large one, in a clone made without Git LFS.
func isLFSPointer(path string) bool {
	if info, err := os.Stat(path); err != nil || info.Size() > 1024 {
		return false
	}
	text, _ := os.ReadFile(path) // readStateDict reports a file that cannot be read
	return bytes.HasPrefix(text, []byte("version https://git-lfs"))
}

// numbered reads class names from a JSON object whose keys are their numbers.
func numbered(object map[string]string) (map[int]string, error) {
	names := make(map[int]string, len(object))
	for key, name := range object {
		class, err := strconv.Atoi(key)
		if err != nil || class < 0 {
			return nil, fmt.Errorf("%s: expected the number of a class, found %.40q", configFile, key)
		}
		names[class] = name
	}
	return names, nil
}

// labels returns the name of each class, once their number is known, or nil if they have none.
func (d *description) labels(c *OpenConfig) ([]string, error) {
	count := d.Architecture.Classes
	if len(d.names) == 0 {
		if imageNet := imageNetLabels(); d.Architecture.Library == timm && count == len(imageNet) {
			c.noticef("Its %d classes have no names, so they are taken to be ImageNet's, as timm takes them.", count)
			return imageNet, nil
		}
		return nil, nil
	}
	labels := classes.Names(nil, count)
	for class, name := range d.names {
		if class >= count {
			return nil, fmt.Errorf("%s names more classes than the %d that the weights have", configFile, count)
		}
		labels[class] = name
	}
	return labels, nil
}

// notBuiltIn returns the error for a library's architecture that has no family here.
func notBuiltIn(library, architecture string) error {
	return fmt.Errorf("its architecture, %.60q of %s, is %w: of that library's models, "+
		"only ResNet-18, 34, 50, 101 and 152 open", architecture, library, errNotBuiltIn)
}
