package models_test

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/vision"
)

const basicResNet = `"model_type": "resnet", "depths": [2, 2, 2, 2], "layer_type": "basic"`

// pretrained returns a folder with some JSON files, and any weights that a model folder has.
func pretrained(t testing.TB, weightsFrom string, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		WriteFile(filepath.Join(dir, name), []byte(text))
	}
	if weightsFrom != "" {
		OK(os.Link(filepath.Join(weightsFrom, "model.safetensors"), filepath.Join(dir, "model.safetensors")))
	}
	return dir
}

func savedResNet(t *testing.T, library string) (*models.Model, string) {
	m, dir := Must(models.New(models.Architecture{Name: "resnet18", Classes: 2, Library: library}, 1)), t.TempDir()
	OK(m.Save(dir))
	return m, dir
}

func formatOf(dir string) string {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile(filepath.Join(dir, "model.json")))), `"format": `)
	return rest[:1]
}

func TestOpenATimmFolder(t *testing.T) {
	_, saved := savedResNet(t, "")
	imageNet := vision.ImageNet()
	for config, want := range map[string]struct {
		preprocess vision.Preprocess
		labels     []string
		format     string
	}{
		"\ufeff" + `{"architecture": "resnet18", "label_names": ["a", "n2"], "label_descriptions": {"n2": "b"},
			"pretrained_cfg": {"interpolation": "bilinear"}}`: {
			imageNet, []string{"a", "b"}, "1",
		},
		`{"architecture": "resnet18", "input_size": [3, 64, 64], "crop_pct": 0.95, "crop_mode": "squash", "labels": {"1": "b"}}`: {
			vision.Preprocess{Resize: 67, Crop: 64, Mean: imageNet.Mean, Std: imageNet.Std, Bicubic: true, Squash: true}, []string{"0", "b"}, "2",
		},
	} {
		m := Must(models.Open(t.Context(), pretrained(t, saved, map[string]string{"config.json": config}), models.OpenConfig{}))
		out := t.TempDir()
		OK(m.Save(out))
		want.preprocess.Reduce = true
		if !reflect.DeepEqual(m.Preprocess, want.preprocess) || !reflect.DeepEqual(m.Labels, want.labels) || formatOf(out) != want.format {
			t.Errorf("%s gave %+v, in format %s", config, m.Info, formatOf(out))
		}
		if !same(Must(models.Open(t.Context(), out, models.OpenConfig{})), m) {
			t.Errorf("%s did not come back from its model folder", config)
		}
	}
}

func TestTransformersNamesAreKept(t *testing.T) {
	m, saved := savedResNet(t, "transformers")
	stored := Must(safetensors.ReadFile(filepath.Join(saved, "model.safetensors")))
	for name := range stored {
		if !strings.HasPrefix(name, "resnet.e") && !strings.HasPrefix(name, "classifier.1.") {
			t.Fatalf("the file has %s", name)
		}
	}
	if formatOf(saved) != "2" || !same(Must(models.Load(saved)), m) {
		t.Errorf("the model did not come back from format %s", formatOf(saved))
	}

	opened := Must(models.Open(t.Context(), pretrained(t, saved, map[string]string{
		"config.json":              `{` + basicResNet + `, "id2label": {"0": "a", "1": "b"}}`,
		"processor_config.json":    `{"image_processor": {"size": {"shortest_edge": 56}, "image_mean": 0.25}}`,
		"preprocessor_config.json": `{"size": 224}`,
	}), models.OpenConfig{}))
	want := vision.Preprocess{Resize: 64, Crop: 56, Mean: []float64{0.25, 0.25, 0.25}, Std: []float64{0.5, 0.5, 0.5}, Bicubic: true, Transformers: true, Reduce: true}
	if !reflect.DeepEqual(opened.Preprocess, want) || opened.Label(1) != "b" || !reflect.DeepEqual(Must(opened.Net.Weights()), Must(m.Net.Weights())) {
		t.Errorf("got %+v", opened.Info)
	}
}

// Each of these would give wrong answers if it were taken for what is built in.
var refusedConfigs = map[string][2]string{
	`"swin_s3_tiny_224" of timm`:  {`{"architecture": "swin_s3_tiny_224"}`},
	`"dinov2_small" of timm`:      {`{"architecture": "dinov2_small"}`},
	"global_pool avg":             {`{"architecture": "vit_base_patch16_224", "global_pool": "avg"}`},
	"its own pad_type":            {`{"architecture": "efficientnet_b0", "model_args": {"pad_type": "same"}}`},
	"hidden_act gelu_new":         {`{"model_type": "vit", "hidden_act": "gelu_new"}`},
	"layer_norm_eps 1e-05":        {`{"model_type": "dinov2", "layer_norm_eps": 1e-5}`},
	"768 and 8 heads":             {`{"model_type": "vit", "num_attention_heads": 8}`},
	"patch_size 4":                {`{"model_type": "vit", "patch_size": 4}`},
	"pooler_act relu":             {`{"model_type": "vit", "pooler_act": "relu"}`},
	"use_swiglu_ffn true":         {`{"model_type": "dinov2", "use_swiglu_ffn": true}`},
	"do_pad":                      {`{"model_type": "vit"}`, `{"do_pad": true}`},
	"a size that is square":       {`{"model_type": "dinov2"}`, `{"size": {"shortest_edge": 256, "longest_edge": 300}}`},
	"a square crop_size":          {`{"model_type": "dinov2"}`, `{"do_center_crop": false}`},
	"transformers.AutoModel.from": {`{"model_type": "beit", "architectures": ["X;exit()"]}`},
	`"resnet50d" of timm`:         {`{"architecture": "resnet50d"}`},
	`"convnet" of timm`:           {`{"architecture": "convnet"}`},
	"global_pool max":             {`{"architecture": "resnet18", "global_pool": "max"}`},
	"its own act_layer":           {`{"architecture": "resnet18", "model_args": {"act_layer": "silu", "drop_rate": 0.1}}`},
	`"border"`:                    {`{"architecture": "resnet18", "pretrained_cfg": {"crop_mode": "border"}}`},
	`"lanczos"`:                   {`{"architecture": "resnet18", "pretrained_cfg": {"interpolation": "lanczos"}}`},
	"[3 224 112]":                 {`{"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 224, 112]}}`},
	`"bert" of transformers`:      {`{"model_type": "bert"}`},
	`"swin" of transformers`:      {`{"architectures": ["SwinForImageClassification"]}`},
	"hidden_act gelu":             {`{"model_type": "resnet", "hidden_act": "gelu"}`},
	"downsample_in_bottleneck":    {`{"model_type": "resnet", "downsample_in_bottleneck": true}`},
	"depths [2 2 2 2]":            {`{"model_type": "resnet", "depths": [2, 2, 2, 2]}`},
	"preprocessor_config.json":    {`{` + basicResNet + `}`},
	`that of "CLIP"`:              {`{` + basicResNet + `}`, `{"image_processor_type": "CLIPImageProcessor"}`},
	"shortest_edge":               {`{` + basicResNet + `}`, `{"size": {"height": 224, "width": 224}}`},
	"resample":                    {`{` + basicResNet + `}`, `{"resample": 1}`},
	"names no architecture":       {`{}`},
	"config.json: unexpected end": {`{"architecture"`},
	"pytorch_model.bin":           {`{"architecture": "resnet18"}`},
}

func openConfigs(t testing.TB, config, processor string) error {
	files := map[string]string{"config.json": config, "preprocessor_config.json": processor}
	maps.DeleteFunc(files, func(_, text string) bool { return text == "" })
	return Err(models.Open(t.Context(), pretrained(t, "", files), models.OpenConfig{}))
}

func TestOpenRefusals(t *testing.T) {
	for want, files := range refusedConfigs {
		WantError(t, openConfigs(t, files[0], files[1]), want)
	}
	open := func(dir, architecture string) error {
		return Err(models.Open(t.Context(), dir, models.OpenConfig{Architecture: architecture}))
	}
	_, saved := savedResNet(t, "")
	tooMany := pretrained(t, saved, map[string]string{"config.json": `{"architecture": "resnet18", "label_names": ["a", "b", "c"]}`})
	WantError(t, open(tooMany, ""), "more classes than the 2")
	WantError(t, open(tooMany, "resnet50"), "holds a resnet18")
	WantError(t, open(saved, "resnet50"), "holds a resnet18")
	pointer := map[string]string{"config.json": `{"architecture": "resnet18"}`, "model.safetensors": "version https://git-lfs.github.com/spec/v1\n"}
	WantError(t, open(pretrained(t, "", pointer), ""), "git lfs pull")
}

// With no weights, no configuration can open. Each must end in an error, and not in a panic.
func FuzzPretrainedConfig(f *testing.F) {
	for _, files := range refusedConfigs {
		f.Add(files[0], files[1])
	}
	f.Fuzz(func(t *testing.T, config, processor string) {
		if openConfigs(t, config, processor) == nil {
			t.Error("a model opened without weights")
		}
	})
}
