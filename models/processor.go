package models

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/gaggle-ml/gaggle/vision"
)

// The image processors of transformers that the families use, by the start of their names.
const (
	convNextProcessor = "ConvNext" // for ResNets too
	vitProcessor      = "ViT"
	bitProcessor      = "Bit" // for DINOv2
)

// An imageProcessor holds the settings of one of them.
type imageProcessor struct {
	kind string

	Size       json.RawMessage `json:"size"` // a number, or an object of sides
	CropSize   json.RawMessage `json:"crop_size"`
	CropShare  float64         `json:"crop_pct"` // of ConvNext's only
	Square     bool            `json:"default_to_square"`
	Resample   int             `json:"resample"`
	Resize     bool            `json:"do_resize"`
	CentreCrop bool            `json:"do_center_crop"`
	Pad        bool            `json:"do_pad"`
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

// defaultProcessor returns the settings that a kind of processor has where its file gives none.
func defaultProcessor(kind string) (imageProcessor, error) {
	p := imageProcessor{
		kind:      kind,
		Size:      json.RawMessage("224"),
		Resample:  pillowBicubic,
		Resize:    true,
		Rescale:   true,
		Scale:     1.0 / 255,
		Normalize: true,
		Mean:      halves(),
		Std:       halves(),
	}
	switch kind {
	case convNextProcessor:
		p.Size = json.RawMessage("384")
		p.CropShare = 0.875
	case vitProcessor:
		p.Square = true
		p.Resample = pillowBilinear
	case bitProcessor:
		p.CentreCrop = true
		p.CropSize = json.RawMessage("224")
		p.Mean = perChannel{0.48145466, 0.4578275, 0.40821073}
		p.Std = perChannel{0.26862954, 0.26130258, 0.27577711}
	default:
		return p, unsupportedProcessor("expected that of ConvNext, ViT or Bit, found that of %.60q", kind)
	}
	return p, nil
}

func unsupportedProcessor(format string, args ...any) error {
	return fmt.Errorf("its image processor is not supported: "+format, args...)
}

// readImageProcessor reads a processor's settings. If they do not say which it is, it is of the usual kind.
func readImageProcessor(find finder, usual string) (imageProcessor, error) {
	file, text, err := processorSettings(find)
	if err != nil {
		return imageProcessor{}, err
	}
	var class struct {
		Name      string `json:"image_processor_type"`
		OlderName string `json:"feature_extractor_type"`
	}
	if err := decodeConfig(file, text, &class); err != nil {
		return imageProcessor{}, err
	}
	kind := cmp.Or(class.Name, class.OlderName, usual)
	for _, suffix := range []string{"Fast", "ImageProcessor", "FeatureExtractor"} {
		kind = strings.TrimSuffix(kind, suffix)
	}
	p, err := defaultProcessor(kind)
	if err != nil {
		return p, err
	}
	err = decodeConfig(file, text, &p)
	return p, err
}

// processorSettings returns a processor's JSON, from the newer of the two files that may hold it.
func processorSettings(find finder) (file string, text []byte, err error) {
	const newer, older = "processor_config.json", "preprocessor_config.json"
	var nested struct {
		Settings *json.RawMessage `json:"image_processor"`
	}
	if _, err := readConfig(find, newer, &nested); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, err
	}
	if nested.Settings != nil {
		return newer, *nested.Settings, nil
	}
	text, err = readConfig(find, older, new(struct{}))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, fmt.Errorf("expected %s, which says how its images are prepared: %w", older, err)
	}
	return older, text, err
}

// preprocess returns the same steps, or an error if they cannot be followed exactly.
func (c imageProcessor) preprocess() (vision.Preprocess, error) {
	p, err := c.geometry()
	switch {
	case err != nil:
		return p, err
	case !c.Resize || c.Pad:
		return p, unsupportedProcessor("expected do_resize, and no do_pad")
	case c.Resample != pillowBilinear && c.Resample != pillowBicubic:
		return p, unsupportedProcessor("expected the resample %d or %d, found %d",
			pillowBilinear, pillowBicubic, c.Resample)
	}
	p.Bicubic = c.Resample == pillowBicubic
	p.Transformers = true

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

// geometry returns how an image is resized and cropped.
func (c imageProcessor) geometry() (vision.Preprocess, error) {
	side, square := parseSize(c.Size, c.Square)
	p := vision.Preprocess{Resize: side, Crop: side, Squash: square}
	switch {
	case side < 1:
		return p, unsupportedProcessor("expected a size that is square or a shortest_edge, found %.60s", c.Size)
	case c.kind == convNextProcessor:
		return c.convNextGeometry(p)
	case c.CentreCrop:
		p.Crop, square = parseSize(c.CropSize, true)
	}
	if !square {
		return p, unsupportedProcessor("expected a square size, or do_center_crop and a square crop_size")
	}
	return p, nil
}

// convNextGeometry adjusts p for the one processor whose size is that of its crop.
func (c imageProcessor) convNextGeometry(p vision.Preprocess) (vision.Preprocess, error) {
	const squashFrom = 384 // from this size on, it does not crop
	switch {
	case p.Squash || c.CentreCrop:
		return p, unsupportedProcessor("expected a size with a shortest_edge, and no do_center_crop")
	case c.CropShare < 0.01 || c.CropShare > 1:
		return p, unsupportedProcessor("expected a crop_pct from 0.01 to 1, found %v", c.CropShare)
	case p.Crop >= squashFrom:
		p.Squash = true
	default:
		p.Resize = int(float64(p.Crop) / c.CropShare)
	}
	return p, nil
}

// parseSize returns the side that a size gives, and whether that is both sides and not the shorter. A bare number is
// the first if numberIsSquare. For a size of any other form, the side is 0.
func parseSize(text json.RawMessage, numberIsSquare bool) (side int, square bool) {
	if json.Unmarshal(text, &side) == nil {
		return side, numberIsSquare
	}
	var sides map[string]int
	if json.Unmarshal(text, &sides) != nil {
		return 0, false
	}
	maps.DeleteFunc(sides, func(_ string, side int) bool { return side == 0 }) // which were null
	switch {
	case len(sides) == 1:
		return sides["shortest_edge"], false
	case len(sides) == 2 && sides["height"] == sides["width"]:
		return sides["height"], true
	}
	return 0, false
}
