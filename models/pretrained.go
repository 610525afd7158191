package models

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/nn"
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

// openPretrained makes a model of the files that timm or transformers saved at spec.
// It reads their configuration first, so that the weights of an architecture that it lacks are not downloaded.
func openPretrained(spec string, find finder, c *OpenConfig) (*Model, error) {
	d, err := describe(spec, find)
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
	if err := c.edit(weights); err != nil {
		return nil, err
	}
	families[d.Architecture.Name].fit(&d.Architecture, weights)
	if err := d.checkGrid(weights); err != nil {
		return nil, err
	}
	if !d.Architecture.Backbone {
		d.Labels, err = d.labels(c)
		if err != nil {
			return nil, err
		}
	}
	d.Preprocess = reduced(d.Preprocess)
	return build(d.Info, nil, nn.Config{Weights: weights})
}

// checkGrid refuses a transformer of timm whose images have another grid of patches than its weights.
// That library would interpolate the positions with another filter.
func (d *description) checkGrid(weights stateDict) error {
	a, patch := d.Architecture, sizeOf(weights, "patch_embed.proj.weight", 2)
	if a.Library == timm && a.Grid > 0 && patch > 0 && d.Preprocess.Crop/patch != a.Grid {
		return fmt.Errorf("%s has an input_size of %d, and the weights have positions for images of %d",
			configFile, d.Preprocess.Crop, a.Grid*patch)
	}
	return nil
}

// An anyConfig holds what tells one library's configuration from the other's, and one kind of model from another.
type anyConfig struct {
	Architecture  string   `json:"architecture"` // of timm
	ModelType     string   `json:"model_type"`
	Architectures []string `json:"architectures"`

	// These hint at what a model of transformers takes.
	Vocabulary     any `json:"vocab_size"`
	Positions      any `json:"max_position_embeddings"`
	GPTPositions   any `json:"n_positions"`
	EncoderDecoder any `json:"is_encoder_decoder"`
	MelBins        any `json:"num_mel_bins"`
	TextConfig     any `json:"text_config"`
	VisionConfig   any `json:"vision_config"`
}

// describe reads a model's configuration, as the library that wrote it would.
func describe(spec string, find finder) (description, error) {
	var kind anyConfig
	config, err := readConfig(find, configFile, &kind)
	if err != nil {
		return description{}, err
	}
	var d description
	switch {
	case kind.Architecture != "":
		d, err = describeTimm(config)
	case kind.ModelType != "":
		d, err = describeTransformers(kind.ModelType, config, find)
	case len(kind.Architectures) > 0: // an old file: "ResNetForImageClassification" is of the type "resnet"
		modelType, _, _ := strings.Cut(strings.TrimSuffix(kind.Architectures[0], "Model"), "For")
		d, err = describeTransformers(strings.ToLower(modelType), config, find)
	default:
		err = fmt.Errorf("its %s is not of timm or transformers: it names no architecture", configFile)
	}
	if errors.Is(err, errNotBuiltIn) {
		err = fmt.Errorf("%w. To run it, %s", err, kind.exportHint(spec))
	}
	return d, err
}

// describeUsage is describe for any architecture. If the error is about preprocessing, the names are still there.
func describeUsage(find finder) (description, error) {
	var kind anyConfig
	config, err := readConfig(find, configFile, &kind)
	if err != nil {
		return description{}, err
	}
	if kind.Architecture == "" {
		return transformersUsage(kind.ModelType, config, find)
	}
	var c timmConfig
	if err := decodeConfig(configFile, config, &c); err != nil {
		return description{}, err
	}
	return c.usage()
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
	if d.problem != "" {
		c.noticef("warning: it was trained for %s, and its outputs are taken for scores of exclusive classes",
			d.problem)
	}
	count := d.Architecture.Classes
	if len(d.names) == 0 {
		if imageNet := imageNetLabels(); d.Architecture.Library == timm && count == len(imageNet) {
			c.noticef("The model's %d classes have no names, so they are taken to be ImageNet's, as in timm.", count)
			return imageNet, nil
		}
		return nil, nil
	}
	if count == 1 && len(d.names) == 1 && d.names[0] != "" {
		return classes.OfLogit([]string{d.names[0]}), nil
	}
	count = d.ClassCount()
	labels := classes.Names(nil, count)
	for class, name := range d.names {
		if class >= count {
			return nil, fmt.Errorf("%s names more classes than the %d that the weights have", configFile, count)
		}
		labels[class] = name
	}
	return labels, nil
}
