package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/vision"
)

// describeTransformers reads a config.json that transformers wrote, and the preprocessing beside it.
func describeTransformers(modelType string, config []byte, find finder) (description, error) {
	if modelType != "resnet" {
		return description{}, notBuiltIn(transformers, modelType)
	}
	name, err := transformersResNet(config)
	if err != nil {
		return description{}, err
	}
	d := description{Info: Info{Architecture: Architecture{Name: name, Library: transformers}}}

	var labels struct {
		Names   map[string]string `json:"id2label"`
		Problem string            `json:"problem_type"`
	}
	if err := decodeConfig(configFile, config, &labels); err != nil {
		return description{}, err
	}
	if labels.Problem != "single_label_classification" {
		d.problem = labels.Problem
	}
	d.names, err = numbered(labels.Names)
	if err != nil {
		return description{}, err
	}
	processor, err := readImageProcessor(find)
	if err != nil {
		return description{}, err
	}
	d.Preprocess, err = processor.preprocess()
	return d, err
}

// transformersResNet returns the name of the ResNet that a ResNetConfig describes.
func transformersResNet(config []byte) (string, error) {
	c := struct { // with the defaults of ResNetConfig
		Depths               []int  `json:"depths"`
		LayerType            string `json:"layer_type"`
		Activation           string `json:"hidden_act"`
		StrideInFirstStage   bool   `json:"downsample_in_first_stage"`
		StrideInFirstConv1x1 bool   `json:"downsample_in_bottleneck"`
	}{Depths: []int{3, 4, 6, 3}, LayerType: "bottleneck", Activation: "relu"}
	if err := decodeConfig(configFile, config, &c); err != nil {
		return "", err
	}
	// These change what the model computes. Any other difference shows in the shapes of its weights.
	switch {
	case c.Activation != "relu":
		return "", notBuiltIn(transformers, "resnet with hidden_act "+c.Activation)
	case c.StrideInFirstStage:
		return "", notBuiltIn(transformers, "resnet with downsample_in_first_stage")
	case c.StrideInFirstConv1x1 && c.LayerType == "bottleneck":
		return "", notBuiltIn(transformers, "resnet with downsample_in_bottleneck")
	}
	for depth, blocks := range resNetBlocks {
		if slices.Equal(c.Depths, blocks[:]) && (c.LayerType == "bottleneck") == (depth >= firstBottleneckDepth) {
			return resNetName(depth), nil
		}
	}
	return "", notBuiltIn(transformers, fmt.Sprintf("resnet with %s layers of depths %v", c.LayerType, c.Depths))
}

// An imageProcessor holds the settings of ConvNextImageProcessor, which transformers uses for ResNets too.
type imageProcessor struct {
	Type       string          `json:"image_processor_type"`
	OlderType  string          `json:"feature_extractor_type"`
	Size       json.RawMessage `json:"size"` // a number, or {"shortest_edge": number}
	CropShare  float64         `json:"crop_pct"`
	Resample   int             `json:"resample"`
	Resize     bool            `json:"do_resize"`
	CentreCrop bool            `json:"do_center_crop"`
	Rescale    bool            `json:"do_rescale"`
	Scale      float64         `json:"rescale_factor"`
	Normalize  bool            `json:"do_normalize"`
	Mean       perChannel      `json:"image_mean"`
	Std        perChannel      `json:"image_std"`
}

// Pillow's numbers for its filters.
const (
	pillowBilinear = 2
	pillowBicubic  = 3
)

// perChannel holds a value for each of three channels. In JSON, one number stands for all.
type perChannel []float64

func (p *perChannel) UnmarshalJSON(text []byte) error {
	var all float64
	if string(text) == "null" {
		return nil
	}
	if json.Unmarshal(text, &all) == nil {
		*p = perChannel{all, all, all}
		return nil
	}
	return json.Unmarshal(text, (*[]float64)(p))
}

// readImageProcessor reads the settings from the newer of the two files that may hold them.
func readImageProcessor(find finder) (imageProcessor, error) {
	const newer, older = "processor_config.json", "preprocessor_config.json"
	p := imageProcessor{ // with the defaults of ConvNextImageProcessor
		Size:      json.RawMessage("384"),
		CropShare: 0.875,
		Resample:  pillowBicubic,
		Resize:    true,
		Rescale:   true,
		Scale:     1.0 / 255,
		Normalize: true,
		Mean:      perChannel{0.5, 0.5, 0.5},
		Std:       perChannel{0.5, 0.5, 0.5},
	}
	var nested struct {
		Settings *json.RawMessage `json:"image_processor"`
	}
	if _, err := readConfig(find, newer, &nested); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return p, err
	}
	if nested.Settings != nil {
		err := decodeConfig(newer, *nested.Settings, &p)
		return p, err
	}
	_, err := readConfig(find, older, &p)
	if errors.Is(err, fs.ErrNotExist) {
		return p, fmt.Errorf("expected %s, which says how its images are prepared: %w", older, err)
	}
	return p, err
}

// preprocess returns the same steps, or an error if they cannot be followed exactly.
func (c imageProcessor) preprocess() (vision.Preprocess, error) {
	refuse := func(what string, args ...any) (vision.Preprocess, error) {
		return vision.Preprocess{}, fmt.Errorf("its image processor is not supported: "+what, args...)
	}
	kind := c.Type
	if kind == "" {
		kind = c.OlderType
	}
	var size struct {
		Side int `json:"shortest_edge"`
	}
	if json.Unmarshal(c.Size, &size.Side) != nil {
		_ = json.Unmarshal(c.Size, &size) // any other form leaves the side 0
	}
	switch {
	case kind != "" && !strings.HasPrefix(kind, "ConvNext"):
		return refuse("expected ConvNextImageProcessor, found %.60q", kind)
	case size.Side < 1:
		return refuse("expected a size with a shortest_edge, found %.60s", c.Size)
	case !c.Resize || c.CentreCrop:
		return refuse("expected do_resize, and no do_center_crop")
	case c.CropShare < 0.01 || c.CropShare > 1:
		return refuse("expected a crop_pct from 0.01 to 1, found %v", c.CropShare)
	case c.Resample != pillowBilinear && c.Resample != pillowBicubic:
		return refuse("expected the resample %d or %d, found %d", pillowBilinear, pillowBicubic, c.Resample)
	}

	const squashFrom = 384 // from this size on, the processor does not crop
	p := vision.Preprocess{Resize: size.Side, Crop: size.Side, Bicubic: c.Resample == pillowBicubic, Transformers: true}
	if size.Side >= squashFrom {
		p.Squash = true
	} else {
		p.Resize = int(float64(size.Side) / c.CropShare)
	}

	p.Mean, p.Std = []float64{0, 0, 0}, []float64{1, 1, 1}
	if c.Normalize {
		p.Mean, p.Std = c.Mean, c.Std
	}
	// A Preprocess takes pixels from 0 to 1, so any other range moves into its mean and deviation.
	brightest := 255.0
	if c.Rescale {
		brightest *= c.Scale
	}
	for _, values := range [][]float64{p.Mean, p.Std} {
		for i := range values {
			values[i] /= brightest
		}
	}
	return p, nil
}
