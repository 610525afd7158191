package models_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

const free = graph.Unknown

// foreign writes an ONNX file with no metadata. It scores 10 classes by the means of its input's channels, and then
// applies any further operations.
func foreign(t *testing.T, shape []int, then ...graph.Op) string {
	var b graph.Builder
	x := b.Add(graph.ReduceMean, false, b.Input("pixels", tensor.F32, shape, nil), b.Ints([]int{2, 3}[:len(shape)-2]...))
	weight := make([]float32, 10*shape[1])
	for i := range weight {
		weight[i] = float32(i % 7)
	}
	x = b.Add(graph.Linear, nil, x, b.Param(&graph.Param{Name: "w", Shape: []int{10, shape[1]}}))
	for _, op := range then {
		x = b.Add(op, map[graph.Op]any{graph.Softmax: 1, graph.Cast: tensor.I32}[op], x)
	}
	b.Output("y", x, nil)
	return writeGraph(t, &b, map[string]tensor.Tensor{"w": tensor.Of(weight, 10, shape[1])})
}

func writeGraph(t *testing.T, b *graph.Builder, weights map[string]tensor.Tensor) string {
	OK(b.Err)
	net := Must(link.NewNet(&b.Graph, weights))
	path := filepath.Join(t.TempDir(), "net.onnx")
	OK(onnx.WriteFile(path, &onnx.Model{Net: net.(*nn.Net)}))
	return path
}

// open returns a model, and what Open said of it.
func open(t *testing.T, spec string, c models.OpenConfig) (m *models.Model, notices string) {
	t.Helper()
	c.Notice = func(text string) { notices += text }
	m, err := models.Open(t.Context(), spec, c)
	if err != nil {
		t.Fatal(err)
	}
	return m, notices
}

func TestTheKindOfAnONNXFile(t *testing.T) {
	for _, c := range []struct {
		shape []int
		then  []graph.Op
		kind  models.Kind
		crop  int
	}{
		{[]int{free, 3, free, free}, nil, models.Classifier, 224},
		{[]int{1, 3, 32, 32}, nil, models.Classifier, 32},
		{[]int{free, 1, free, 12}, []graph.Op{graph.Softmax}, models.Classifier, 12},
		{[]int{free, 3, free, free}, []graph.Op{graph.Sigmoid}, models.ImageModel, 224},
		{[]int{free, 1, 8, 8}, []graph.Op{graph.Cast}, models.ImageModel, 8},
		{[]int{free, 3, 8, 9}, nil, models.TensorModel, 0},
		{[]int{2, 3, 8, 8}, nil, models.Classifier, 8},
		{[]int{free, 4, free, free}, nil, models.TensorModel, 0},
		{[]int{free, 3, 5}, nil, models.TensorModel, 0},
	} {
		m, notices := open(t, foreign(t, c.shape, c.then...), models.OpenConfig{})
		if m.Kind != c.kind || m.Preprocess.Crop != c.crop || strings.Contains(notices, fmt.Sprint("crop to ", c.crop)) != m.TakesImages() {
			t.Errorf("%v gave %+v, and said %q", c, m.Info, notices)
		}
		if errors.Is(Err(m.Predict(photo())), models.ErrNotClassifier) == (c.kind == models.Classifier) {
			t.Errorf("%v: Predict gave %v", c, Err(m.Predict(photo())))
		}

		// It stays the same through a registry, a copy and another file.
		r := registry.Registry{Dir: t.TempDir()}
		Must(r.Publish(t.Context(), "m", m, registry.Rule{}))
		Must(r.Publish(t.Context(), "m", Must(m.Clone()), registry.Rule{}))
		OK(r.Promote(t.Context(), "m", 2))
		Must(r.Rollback(t.Context(), "m"))
		exported := filepath.Join(t.TempDir(), "m.onnx")
		OK(Must(models.Load(r.Path("m", 2))).Export(exported))
		again, notices := open(t, exported, models.OpenConfig{})
		if !same(again, m) || !reflect.DeepEqual(again.Net.Signature(), m.Net.Signature()) || notices != "" || formatOf(r.Path("m", 2)) != "2" {
			t.Errorf("%v came back as %+v, with %v", c, again.Info, again.Net.Signature())
		}
	}
}

func TestAGuessOfScoresIsReported(t *testing.T) {
	shape := []int{free, 3, 8, 8}
	if _, notices := open(t, foreign(t, shape), models.OpenConfig{}); !strings.Contains(notices, "scores of 10") {
		t.Errorf("it said %q", notices)
	}
	m, _ := open(t, foreign(t, shape, graph.Sigmoid), models.OpenConfig{Labels: strings.Split("abcdefghij", "")})
	if got := answer(m); got.Probability != float64(got.Scores[got.Class]) {
		t.Errorf("a softmax was taken of a sigmoid: %+v", got)
	}
}

func TestAnInputWhoseSizesAreAllFree(t *testing.T) {
	for _, c := range []struct {
		channels, kernel int
		kind             models.Kind
	}{{3, 2, models.ImageModel}, {1, 2, models.ImageModel}, {4, 2, models.TensorModel}, {1, 29, models.TensorModel}} {
		var b graph.Builder
		shape, ones := []int{2, c.channels, c.kernel, c.kernel}, []int{1, 1}
		window := graph.Window{
			Size: shape[2:], Stride: ones, Dilation: ones, Before: []int{0, 0}, After: []int{0, 0}, Groups: 1,
		}
		x := b.Input("pixels", tensor.F32, []int{free, free, free, free}, nil)
		b.Output("y", b.Add(graph.Conv, window, x, b.Param(&graph.Param{Name: "w", Shape: shape})), nil)
		weights := map[string]tensor.Tensor{"w": tensor.Of(make([]float32, graph.Size(shape)), shape...)}
		m, notices := open(t, writeGraph(t, &b, weights), models.OpenConfig{})
		if m.Kind != c.kind || m.TakesImages() && len(m.Preprocess.Mean) != c.channels {
			t.Errorf("%+v gave %+v, and said %q", c, m.Info, notices)
		}
		OK(m.Check())
	}
}

func TestInputsThatNoMachineCouldHold(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says how much memory is available")
	}
	var b graph.Builder
	for i := range 1 << 13 {
		x := b.Input(fmt.Sprint("x", i), tensor.I64, []int{1, 1 << 28}, nil)
		if i == 0 {
			b.Output("y", b.Add(graph.Neg, nil, x), nil)
		}
	}
	m, _ := open(t, writeGraph(t, &b, nil), models.OpenConfig{})
	WantError(t, m.Check(), "GB of memory")
}

func TestAFinalSoftmaxIsNotRepeated(t *testing.T) {
	shape := []int{free, 1, 28, 28}
	scores, _ := open(t, foreign(t, shape), models.OpenConfig{})
	probabilities, _ := open(t, foreign(t, shape, graph.Softmax), models.OpenConfig{})
	if got, want := answer(probabilities), answer(scores); got.Class != want.Class || math.Abs(got.Probability-want.Probability) > 1e-6 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	score := func(m *models.Model) train.Score {
		return Must(train.Evaluate(t.Context(), m, Stripes(20), train.EvalConfig{}))
	}
	if got, want := score(probabilities), score(scores); got.Accuracy != want.Accuracy || math.Abs(got.Loss-want.Loss) > 1e-5 {
		t.Errorf("it scores %+v, want %+v", got, want)
	}

	c := train.Config{Epochs: 1, BatchSize: 4, Optimizer: optim.SGD{LR: 0.1}}
	Must(train.Run(t.Context(), scores, Stripes(20), c))
	Must(train.Run(t.Context(), probabilities, Stripes(20), c))
	if !reflect.DeepEqual(Must(probabilities.Net.Weights()), Must(scores.Net.Weights())) {
		t.Error("it did not train on the scores before its softmax")
	}
	named, _ := open(t, foreign(t, shape, graph.Sigmoid), models.OpenConfig{Labels: strings.Split("0123456789", "")})
	WantError(t, Err(train.Run(t.Context(), named, Stripes(20), c)), "Sigmoid")

	labels, _ := open(t, foreign(t, shape, graph.Sigmoid), models.OpenConfig{})
	WantError(t, Err(train.Run(t.Context(), labels, Stripes(20), c)), "not a classifier")
	WantError(t, Err(train.Evaluate(t.Context(), labels, Stripes(20), train.EvalConfig{})), "not a classifier")
	r, gate := registry.Registry{Dir: t.TempDir()}, registry.Rule{Compare: train.ByAccuracy(Stripes(20), train.EvalConfig{})}
	Must(r.Publish(t.Context(), "m", scores, gate))
	if got := Must(r.Publish(t.Context(), "m", labels, gate)); got.Promoted || !errors.Is(got.NotCompared, models.ErrNotClassifier) {
		t.Errorf("the gate gave %+v", got)
	}
}

func TestWhatAFileDoesNotSayComesFromTheConfig(t *testing.T) {
	weights := filepath.Join(t.TempDir(), "weights.safetensors")
	OK(safetensors.WriteFile(weights, Must(Must(models.New(models.Architecture{Name: "convnet"}, 1)).Net.Weights())))
	c := models.OpenConfig{Preprocess: vision.Preprocess{Crop: 28, Mean: []float64{0.25}}, Labels: strings.Split("abcdefghij", "")}
	for _, path := range []string{weights, foreign(t, []int{free, 3, free, free})} {
		m, notices := open(t, path, c)
		if m.Preprocess.Crop != 28 || slices.Max(m.Preprocess.Mean) != 0.25 || m.Label(9) != "j" {
			t.Errorf("%s gave %+v", path, m.Info)
		}
		if !strings.Contains(notices, "std [0.") || strings.Contains(notices, "mean") || strings.Contains(notices, "crop") {
			t.Errorf("%s: it said %q", path, notices)
		}
		WantError(t, Err(models.Open(t.Context(), path, models.OpenConfig{Labels: []string{"a"}})), "1 labels for 10 classes")
		WantError(t, Err(models.Open(t.Context(), path, models.OpenConfig{Architecture: "resnet18"})), "resnet18")
	}
	WantError(t, Err(models.Open(t.Context(), foreign(t, []int{free, 3, 32, 32}), c)), "[3 28 28]", "[3 32 32]")
}

func TestAnImageModelRunsOnImages(t *testing.T) {
	m, _ := open(t, foreign(t, []int{free, 3, free, free}, graph.Tanh), models.OpenConfig{})
	m = Must(m.WithPreprocess(Must(m.Preprocess.With(vision.Preprocess{Crop: 16}))))
	runner := Must(m.Net.Runner(nn.PlanConfig{}))
	defer runner.Close()
	inputs := Must(m.Inputs(photo(), photo()))
	if got := fmt.Sprint(inputs, Must(runner.Run(inputs))); got != "map[pixels:float32[2 3 16 16]] map[y:float32[2 10]]" {
		t.Errorf("got %s", got)
	}
	overflows, _ := open(t, foreign(t, []int{free, 3, 8, 8}, graph.Log, graph.Tanh), models.OpenConfig{})
	WantError(t, overflows.Check(), `"y" is not finite`)
}

func TestLabelsAndPreprocessingSurviveAnExport(t *testing.T) {
	m, dir := own("mine", nn.Value.Softmax), t.TempDir()
	m.Labels, m.Preprocess.Resize, m.Preprocess.Bicubic = []string{"cat", "dög", `"<&>`}, 9, true
	for _, name := range []string{"a.onnx", "B.ONNX", "no extension"} {
		OK(m.Export(filepath.Join(dir, name)))
		again, notices := open(t, filepath.Join(dir, name), models.OpenConfig{})
		got, want := answer(again), answer(m)
		if !slices.Equal(again.Labels, m.Labels) || !reflect.DeepEqual(again.Preprocess, m.Preprocess) || notices != "" ||
			got.Label != want.Label || math.Abs(got.Probability-want.Probability) > 1e-5 {
			t.Errorf("%s gave %+v and %+v", name, again.Info, got)
		}
	}

	path := filepath.Join(dir, "a.onnx")
	content := Must(os.ReadFile(path))
	for want, damaged := range map[string][]byte{
		"upgrade Gaggle":   bytes.Replace(content, []byte(`"format":1`), []byte(`"format":2`), 1),
		"[1 7 7]":          bytes.Replace(content, []byte(`"crop":8`), []byte(`"crop":7`), 1),
		"not an ONNX file": []byte("<html>"),
		"git lfs pull":     []byte("version https://git-lfs.github.com/spec/v1\n"),
	} {
		WantError(t, Err(models.Open(t.Context(), WriteFile(path, damaged), models.OpenConfig{})), want, "a.onnx")
	}
}

func TestAConfigurationDescribesTheONNXFileBesideIt(t *testing.T) {
	const labels = `"id2label": {"0":"a", "1":"b", "2":"c", "3":"d", "4":"e", "5":"f", "6":"g", "7":"h", "8":"i", "9":"j"}`
	const swin, coat = `"model_type": "swin", `, `"architecture": "coat_tiny", "input_size": [3, 40, 40], `
	for _, c := range []struct {
		config, processor string
		crop              int
		label, notice     string
	}{
		{basicResNet + ", " + labels, `"size": {"shortest_edge": 56}`, 56, "j", ""},
		{swin + labels, `"image_processor_type": "ViTImageProcessor", "size": 48`, 48, "j", ""},
		{swin + labels, `"image_processor_type": "OtherImageProcessor"`, 224, "j", "cannot be followed"},
		{swin + `"id2label": {"9": "j"}`, `"image_processor_type": "ViTImageProcessor"`, 224, "9", "names 1 classes"},
		{coat + strings.Replace(labels, "id2label", "label_names", 1), "", 40, "j", ""},
	} {
		m, notices := open(t, pretrained(t, "", map[string]string{
			"config.json":              "{" + c.config + "}",
			"preprocessor_config.json": "{" + c.processor + "}",
			"model.onnx":               string(Must(os.ReadFile(foreign(t, []int{free, 3, free, free})))),
		}), models.OpenConfig{})
		if m.Preprocess.Crop != c.crop || m.Label(9) != c.label {
			t.Errorf("%s gave %+v", c.config, m.Info)
		}
		if !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
			t.Errorf("%s: it said %q", c.config, notices)
		}
	}
}

func TestARepositoryThatHasOnlyONNX(t *testing.T) {
	path := foreign(t, []int{free, 3, 5})
	files := map[string]string{"config.json": `{"model_type": "bert"}`, "onnx/model.onnx": string(Must(os.ReadFile(path)))}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.SplitN(r.URL.EscapedPath(), "/", 6)[5] // /OWNER/NAME/resolve/REVISION/FILE
		w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
		if files[name] == "" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"size%d"`, len(files[name])))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(files[name]))
	}))
	defer server.Close()
	cache := t.TempDir()
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HOME", cache)
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_HUB_OFFLINE", "")

	snapshot := filepath.Join(cache, "models--a--b", "snapshots", strings.Repeat("a", 40))
	for _, spec := range []string{"hf://a/b", snapshot, filepath.Dir(path), "hf://a/b"} {
		if m, _ := open(t, spec, models.OpenConfig{}); m.Kind != models.TensorModel {
			t.Errorf("%s gave %+v", spec, m.Info)
		}
		t.Setenv("HF_HUB_OFFLINE", "1")
	}
}
