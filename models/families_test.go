package models_test

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

type stateDict = map[string]tensor.Tensor

func TestBareWeightsAreRecognised(t *testing.T) {
	for _, a := range []models.Architecture{
		{Name: "vit_tiny_patch16_224", Grid: 3, Backbone: true, Pooler: true, Library: "transformers"},
		{Name: "convnext_atto", Classes: 3},
		{Name: "mobilenetv3_small_050", Backbone: true},
	} {
		m, dir := Must(models.New(a, 1)), t.TempDir()
		OK(m.Save(dir))
		bare := Must(models.Open(t.Context(), filepath.Join(dir, "model.safetensors"), models.OpenConfig{}))
		if bare.Architecture != a || (bare.Kind == models.ImageModel) != a.Backbone || formatOf(dir) != "2" {
			t.Errorf("%+v came back as the %v %+v, from format %s", a, bare.Kind, bare.Architecture, formatOf(dir))
		}
	}
}

func TestWeightsThatAreNotClearlyOfAFamily(t *testing.T) {
	weights := Must(Must(models.New(models.Architecture{Name: "mobilenetv3_small_075", Classes: 2}, 1)).Net.Weights())
	WantError(t, Err(models.FromWeights("", weights)), "mobilenetv3_small_075 or tf_mobilenetv3_small_075", "--model")
	WantError(t, Err(models.FromWeights("mobilenetv3_large_100", weights)), "look like those of mobilenetv3_small_075")
	Must(models.FromWeights("tf_mobilenetv3_small_075", weights))

	within := stateDict{}
	for name, w := range weights {
		within["net.encoder."+name] = w
	}
	WantError(t, Err(models.FromWeights("", within)), `if "net.encoder." is taken off`)

	someCNN := stateDict{"conv1.weight": tensor.Of(make([]float32, 24), 8, 3, 1, 1), "fc.weight": tensor.Of(make([]float32, 8), 1, 8)}
	WantError(t, Err(models.FromWeights("", someCNN)), "no built-in architecture", "conv1.weight", "torch.onnx.export")
}

func TestABackboneGainsAHead(t *testing.T) {
	backbone := Must(models.New(models.Architecture{Name: "mobilenetv3_small_050", Backbone: true}, 1))
	m := Must(backbone.WithClasses(3, 0, 2))
	weights := Must(m.Net.Weights())
	maps.DeleteFunc(weights, func(name string, _ tensor.Tensor) bool { return strings.HasPrefix(name, "classifier.") })
	if m.Kind != models.Classifier || m.Net.Output()[0] != 3 || !reflect.DeepEqual(weights, Must(backbone.Net.Weights())) {
		t.Errorf("it became the %v %+v, or its weights changed", m.Kind, m.Architecture)
	}

	for want, a := range map[string]models.Architecture{
		"a backbone has no classes": {Name: "resnet18", Backbone: true, Classes: 2},
		"cannot be a backbone":      {Name: "convnet", Backbone: true},
		"a grid of up to":           {Name: "dinov2_small", Grid: 1 << 40},
	} {
		WantError(t, Err(models.New(a, 1)), want)
	}
}

func TestYourOwnNetworkMayHaveAFamilysName(t *testing.T) {
	m := Must(models.Custom("convnext_tiny", models.NewConvNet(4, 3), small(1).Preprocess, 1))
	if got := traits.Of(m.Architecture); got.Pretrained || got.ServedAs != "convnext_tiny" {
		t.Errorf("it has the traits %+v", got)
	}
	Must(m.WithClasses(3, 3, 1))
	if more := Must(m.WithClasses(4, 3, 1)); traits.Of(more.Architecture).Pretrained {
		t.Error("with another class, it became the family")
	}
}

func TestShardedWeights(t *testing.T) {
	m := Must(models.New(models.Architecture{Name: "mobilenetv3_small_050", Classes: 2}, 1))
	weights := Must(m.Net.Weights())
	dir := pretrained(t, "", map[string]string{"config.json": `{"architecture": "mobilenetv3_small_050"}`})
	files, shards := map[string]string{}, map[string]stateDict{"a.safetensors": {}, "b.safetensors": {}}
	for i, name := range slices.Sorted(maps.Keys(weights)) {
		files[name] = []string{"a.safetensors", "b.safetensors"}[i%2]
		shards[files[name]][name] = weights[name]
	}
	for file, shard := range shards {
		OK(safetensors.WriteFile(filepath.Join(dir, file), shard))
	}
	open := func() (*models.Model, error) {
		WriteFile(filepath.Join(dir, "model.safetensors.index.json"), Must(json.Marshal(map[string]any{"weight_map": files})))
		return models.Open(t.Context(), dir, models.OpenConfig{})
	}
	if !reflect.DeepEqual(Must(Must(open()).Net.Weights()), weights) {
		t.Error("the shards gave other weights")
	}

	for file, want := range map[string]string{
		"a.safetensors":    `puts "extra" in a.safetensors, which lacks it`,
		"c.safetensors":    "reading a shard",
		"../a.safetensors": "files beside it",
	} {
		files["extra"] = file
		WantError(t, Err(open()), want)
	}
	clear(files)
	WantError(t, Err(open()), "1 to 1024 files")
}

func TestTimmsViTMustFitItsImages(t *testing.T) {
	saved := t.TempDir()
	OK(Must(models.New(models.Architecture{Name: "vit_tiny_patch16_224", Grid: 4, Classes: 2}, 1)).Save(saved))
	dir := pretrained(t, saved, map[string]string{"config.json": `{"architecture": "vit_tiny_patch16_224"}`})
	WantError(t, Err(models.Open(t.Context(), dir, models.OpenConfig{})), "input_size of 224", "images of 64")
}

func TestOnlyPlainTextIsExportedWithATokenizer(t *testing.T) {
	for settings, want := range map[string]string{
		`"vocab_size": 9, "n_positions": 9`:                                         "AutoTokenizer",
		`"vocab_size": 9, "num_mel_bins": 80, "is_encoder_decoder": true`:           "model = ...",
		`"vocab_size": 9, "max_position_embeddings": 9, "is_encoder_decoder": true`: "model = ...",
		`"vocab_size": 9`:   "model = ...",
		`"text_config": {}`: "model = ...",
	} {
		dir := t.TempDir()
		WriteFile(filepath.Join(dir, "config.json"), []byte(`{"model_type": "other", `+settings+"}"))
		WantError(t, Err(models.Open(t.Context(), dir, models.OpenConfig{})), want, "output_names")
	}
}
