package models

import (
	"fmt"
	"slices"
)

// transformersTypes holds the types of model that have a family here.
var transformersTypes = map[string]struct {
	architecture func(config []byte) (string, error)
	processor    string // the kind that it has, unless its files say otherwise
}{
	"resnet": {transformersResNet, convNextProcessor},
	"vit":    {transformersViT, vitProcessor},
	"dinov2": {transformersDINOv2, bitProcessor},
}

// describeTransformers reads a config.json that transformers wrote, and the preprocessing beside it.
func describeTransformers(modelType string, config []byte, find finder) (description, error) {
	known, ok := transformersTypes[modelType]
	if !ok {
		return description{}, notBuiltIn(transformers, modelType)
	}
	name, err := known.architecture(config)
	if err != nil {
		return description{}, err
	}
	d, err := transformersUsage(modelType, config, find)
	d.Architecture = Architecture{Name: name, Library: transformers}
	return d, err
}

// transformersUsage is describeUsage for transformers.
func transformersUsage(modelType string, config []byte, find finder) (d description, err error) {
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
	processor, err := readImageProcessor(find, transformersTypes[modelType].processor)
	if err != nil {
		return d, err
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
		return "", unusual("resnet", "hidden_act", c.Activation)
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

// transformersViTEps is that library's usual epsilon for a ViT's norms. timm's is larger.
const transformersViTEps = 1e-12

// An encoderConfig holds what a ViTConfig or a Dinov2Config says of the network.
type encoderConfig struct {
	Width      int     `json:"hidden_size"`
	Depth      int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	Patch      int     `json:"patch_size"`
	Side       int     `json:"image_size"`
	Eps        float64 `json:"layer_norm_eps"`
	Activation string  `json:"hidden_act"`
	Bias       bool    `json:"qkv_bias"`

	Hidden           int    `json:"intermediate_size"` // of a ViT, as is the next
	PoolerActivation string `json:"pooler_act"`
	Ratio            int    `json:"mlp_ratio"` // of a DINOv2, as is the next
	Gated            bool   `json:"use_swiglu_ffn"`
}

// readEncoderConfig reads the configuration of either, which must have the usual epsilon and one of some sizes.
// It returns the name of that size too.
func readEncoderConfig(
	modelType string, text []byte, patch int, eps float64, sizes map[string]vitSize,
) (encoderConfig, string, error) {
	c := encoderConfig{ // with that library's defaults
		Width: 768, Depth: 12, Heads: 12, Patch: patch, Side: 224, Eps: eps, Activation: "gelu", Bias: true,
		Hidden: 3072, PoolerActivation: "tanh", Ratio: 4,
	}
	if err := decodeConfig(configFile, text, &c); err != nil {
		return c, "", err
	}
	switch {
	case c.Activation != "gelu":
		return c, "", unusual(modelType, "hidden_act", c.Activation)
	case c.Eps != eps:
		return c, "", unusual(modelType, "layer_norm_eps", c.Eps)
	case !c.Bias:
		return c, "", unusual(modelType, "qkv_bias", c.Bias)
	}
	for name, size := range sizes {
		if size == (vitSize{c.Width, c.Depth, c.Heads}) {
			return c, name, nil
		}
	}
	what := fmt.Sprintf("%s with %d layers of width %d and %d heads", modelType, c.Depth, c.Width, c.Heads)
	return c, "", notBuiltIn(transformers, what)
}

// unusual returns the error for a setting whose value no family has.
func unusual(modelType, setting string, value any) error {
	return notBuiltIn(transformers, fmt.Sprintf("%s with %s %v", modelType, setting, value))
}

// transformersViT returns the name of the ViT that a ViTConfig describes.
func transformersViT(config []byte) (string, error) {
	c, size, err := readEncoderConfig("vit", config, 16, transformersViTEps, vitSizes)
	if err != nil {
		return "", err
	}
	name := vitName(size, c.Patch, c.Side)
	switch _, builtin := families[name]; {
	case !builtin:
		return "", unusual("vit", "patch_size", c.Patch)
	case c.Hidden != 4*c.Width:
		return "", unusual("vit", "intermediate_size", c.Hidden)
	case c.PoolerActivation != "tanh":
		return "", unusual("vit", "pooler_act", c.PoolerActivation)
	}
	return name, nil
}

// transformersDINOv2 returns the name of the DINOv2 that a Dinov2Config describes.
func transformersDINOv2(config []byte) (string, error) {
	c, size, err := readEncoderConfig("dinov2", config, dinov2Patch, dinov2Eps, dinov2Sizes)
	switch {
	case err != nil:
		return "", err
	case c.Patch != dinov2Patch:
		return "", unusual("dinov2", "patch_size", c.Patch)
	case c.Ratio != 4:
		return "", unusual("dinov2", "mlp_ratio", c.Ratio)
	case c.Gated != (size == dinov2Giant):
		return "", unusual("dinov2", "use_swiglu_ffn", c.Gated)
	}
	return dinov2Name(size), nil
}
