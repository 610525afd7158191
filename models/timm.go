package models

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/vision"
)

// imageNetNames has a line for each class of ImageNet-1k, with WordNet's words for it.
//
//go:embed imagenet.txt
var imageNetNames string

func imageNetLabels() []string {
	var labels []string
	for line := range strings.Lines(imageNetNames) {
		labels = append(labels, strings.TrimSpace(line))
	}
	return labels
}

// timmConfig is a config.json that timm wrote.
type timmConfig struct {
	Architecture string          `json:"architecture"`
	GlobalPool   string          `json:"global_pool"`
	ModelArgs    map[string]any  `json:"model_args"`
	Pretrained   *timmPretrained `json:"pretrained_cfg"`

	timmPretrained // an old file has these keys at its top, and any file may have its labels there
}

// timmPretrained says what a timm model was trained on.
type timmPretrained struct {
	InputSize     []int           `json:"input_size"` // channels, height and width
	CropShare     float64         `json:"crop_pct"`
	CropMode      string          `json:"crop_mode"`
	Interpolation string          `json:"interpolation"`
	Mean          []float64       `json:"mean"`
	Std           []float64       `json:"std"`
	LabelNames    json.RawMessage `json:"label_names"` // a list, or an object whose keys are numbers
	Labels        json.RawMessage `json:"labels"`      // the older key for them

	Descriptions map[string]string `json:"label_descriptions"` // by name, for names such as n01440764
}

func describeTimm(text []byte) (description, error) {
	var c timmConfig
	if err := decodeConfig(configFile, text, &c); err != nil {
		return description{}, err
	}
	if err := c.checkArchitecture(); err != nil {
		return description{}, err
	}
	return c.usage()
}

// usage is describeUsage for timm.
func (c *timmConfig) usage() (d description, err error) {
	pretrained := cmp.Or(c.Pretrained, &c.timmPretrained)
	d.Architecture = Architecture{Name: c.Architecture, Library: timm}
	d.names, err = timmNames(c.LabelNames, c.Labels, pretrained.LabelNames, pretrained.Labels)
	if err != nil {
		return description{}, err
	}
	for class, name := range d.names {
		d.names[class] = cmp.Or(c.Descriptions[name], pretrained.Descriptions[name], name)
	}
	d.Preprocess, err = pretrained.preprocess()
	if err != nil {
		return d, fmt.Errorf("%s: %w", configFile, err)
	}
	return d, nil
}

// checkArchitecture returns an error unless the model is of a family, with nothing changed.
func (c *timmConfig) checkArchitecture() error {
	pool := families[c.Architecture].timmPool
	if pool == "" {
		return notBuiltIn(timm, c.Architecture)
	}
	// Either of these can change what the model computes, and leave its weights' shapes as they are.
	if c.GlobalPool != "" && c.GlobalPool != pool {
		return notBuiltIn(timm, c.Architecture+" with global_pool "+c.GlobalPool)
	}
	for _, name := range slices.Sorted(maps.Keys(c.ModelArgs)) {
		shownByWeights := name == "num_classes" || name == "img_size"
		onlyForTraining := strings.HasPrefix(name, "drop_") || strings.HasSuffix(name, "_drop_rate")
		if !shownByWeights && !onlyForTraining {
			return notBuiltIn(timm, c.Architecture+" with its own "+name)
		}
	}
	return nil
}

// preprocess returns timm's transform for evaluation. What is not given has timm's default.
func (c *timmPretrained) preprocess() (vision.Preprocess, error) {
	p := vision.ImageNet()
	if size := c.InputSize; size != nil {
		if len(size) != 3 || size[0] != 3 || size[1] != size[2] {
			return p, fmt.Errorf("expected square RGB images, found the input_size %v", size)
		}
		p.Crop = size[1]
	}
	share := cmp.Or(c.CropShare, 0.875)
	if share < 0.01 || share > 1 {
		return p, fmt.Errorf("expected a crop_pct from 0.01 to 1, found %v", share)
	}
	p.Resize = int(math.Floor(float64(p.Crop) / share))
	if c.Mean != nil {
		p.Mean = c.Mean
	}
	if c.Std != nil {
		p.Std = c.Std
	}

	switch c.CropMode {
	case "", "center":
	case "squash":
		p.Squash = true
	default:
		return p, fmt.Errorf("expected the crop_mode center or squash, found %.20q", c.CropMode)
	}
	switch c.Interpolation {
	case "", "bicubic":
		p.Bicubic = true
	case "bilinear":
	default:
		return p, fmt.Errorf("expected the interpolation bilinear or bicubic, found %.20q", c.Interpolation)
	}
	return p, nil
}

// timmNames reads the first of some values that holds names of classes.
func timmNames(values ...json.RawMessage) (map[int]string, error) {
	for _, value := range values {
		if value == nil || string(value) == "null" {
			continue
		}
		var list []string
		if json.Unmarshal(value, &list) == nil {
			return maps.Collect(slices.All(list)), nil
		}
		var object map[string]string
		if err := json.Unmarshal(value, &object); err != nil {
			return nil, fmt.Errorf("%s: expected label_names to be a list of names, or an object of them", configFile)
		}
		return numbered(object)
	}
	return nil, nil
}
