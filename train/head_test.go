package train_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// unseen returns images that a Stripes of up to 1,000 does not have.
func unseen(images int) data.Dataset[data.Example] {
	rows := make([]int, images)
	for i := range rows {
		rows[i] = 1000 + i
	}
	return data.Subset(Stripes(1000+images), rows)
}

func TestHeadConvergesOnFeaturesOfAnyScale(t *testing.T) {
	newCache(t)
	for _, c := range []struct {
		scale, offset float32
		noBias        bool
	}{{1, 0, false}, {1e-6, 0, false}, {1e6, 0, false}, {1, 300, false}, {1e4, 0, true}} {
		pool := nn.Func(func(x nn.Value) nn.Value { return x.AvgPool2d(4).Flatten() })
		m := custom(nn.Sequential{pool, &nn.Linear{In: 49, Out: 32}, &nn.Linear{In: 32, Out: 10, NoBias: c.noBias}}, 1)
		before := Must(m.Net.Weights())
		for name, offset := range map[string]float32{"1.weight": 0, "1.bias": c.offset} {
			values := Must(tensor.Values[float32](before[name]))
			for i := range values {
				values[i] = values[i]*c.scale + offset
			}
		}
		OK(m.Net.SetWeights(before))

		config := train.Config{HeadOnly: true, Validation: unseen(100), Threads: 1}
		s := Must(train.Run(t.Context(), m, Stripes(100), config))
		whole := Must(train.Evaluate(t.Context(), m, config.Validation, train.EvalConfig{}))
		if s.Validation.Accuracy < 0.99 || s.Validation.Loss > 0.3 || whole != s.Validation {
			t.Errorf("%+v: validation gave %v, and the whole model %v", c, s.Validation, whole)
		}
		if after := Must(m.Net.Weights()); !bytes.Equal(before["1.weight"].Bytes(), after["1.weight"].Bytes()) {
			t.Errorf("%+v: the backbone changed", c)
		}

		// A trained layer is where the next run starts.
		config.MaxSteps = 1
		if again := Must(train.Run(t.Context(), m, Stripes(100), config)); again.Train.Loss > 0.3 {
			t.Errorf("%+v: the next run began with a loss of %v", c, again.Train.Loss)
		}
	}
}

func TestHeadResumesToTheSameBytes(t *testing.T) {
	for ranks := 1; ranks <= 2; ranks++ {
		j := job{model: twoLayers, data: Stripes(50), ranks: ranks}
		j.Config = train.Config{HeadOnly: true, Epochs: 12, BatchSize: 16, Validation: unseen(30), Dir: t.TempDir()}
		newCache(t)
		_, want := j.run(t)
		straight := j.Dir

		j.Dir = t.TempDir()
		for _, j.stopAt = range []int{3, 8, 42, 0} {
			newCache(t)
			j.run(t)
		}
		for _, dir := range []string{"", "best"} {
			for _, file := range []string{"model.safetensors", "model.json"} {
				if !bytes.Equal(read(straight, dir, file), read(j.Dir, dir, file)) {
					t.Errorf("with %d ranks, %s differs", ranks, filepath.Join(dir, file))
				}
			}
		}
		if !reflect.DeepEqual(metrics(straight), metrics(j.Dir)) {
			t.Errorf("with %d ranks, the metrics differ", ranks)
		}

		if want.Best == want.Validation {
			t.Fatal("the best epoch should not be the last")
		}
		for dir, want := range map[string]train.Score{"": want.Validation, "best": want.Best} {
			m := Must(models.Load(filepath.Join(straight, dir)))
			got := Must(train.Evaluate(t.Context(), m, j.Validation, train.EvalConfig{}))
			if got.Accuracy != want.Accuracy || math.Abs(got.Loss-want.Loss) > 1e-9 || m.Metrics["loss"] != want.Loss {
				t.Errorf("the model in %q scores %v and records %v, expected %v", dir, got, m.Metrics, want)
			}
		}
	}
}

func TestHeadEpochsWriteNoModel(t *testing.T) {
	newCache(t)
	dir := t.TempDir()
	config := train.Config{HeadOnly: true, Epochs: 3, Validation: unseen(10), Dir: dir}
	trainer := Must(train.New(t.Context(), twoLayers(1), Stripes(40), config))
	defer trainer.Close()
	for !trainer.Done() {
		Must(trainer.Epoch(t.Context()))
		for _, saved := range []string{"model.json", "best"} {
			if _, err := os.Stat(filepath.Join(dir, saved)); (err == nil) != trainer.Done() {
				t.Errorf("after epoch %d, %s: %v", trainer.Status().Epoch, saved, err)
			}
		}
	}
}

func TestHeadSkipsDamagedImages(t *testing.T) {
	newCache(t)
	dir := stripeFiles(t, 60)
	WriteFile(filepath.Join(dir, "3", "torn.png"), Stripes(1).PNG(0)[:100])
	d := Must(folder.Open(dir))
	_, err := train.Run(t.Context(), twoLayers(1), d, train.Config{HeadOnly: true})
	if err == nil || !strings.Contains(err.Error(), "torn.png") {
		t.Errorf("got %v", err)
	}

	warnings := make(chan string, 10)
	j := job{model: twoLayers, data: d, ranks: 2}
	j.Config = train.Config{HeadOnly: true, Epochs: 3, MaxSkips: 1, Notice: func(text string) { warnings <- text }}
	if _, s := j.run(t); s.Train.Samples != 60 || len(warnings) != 1 || !strings.Contains(<-warnings, "torn.png") {
		t.Errorf("trained on %d samples, with %d more warnings", s.Train.Samples, len(warnings))
	}
}

func TestHeadOnlyRefuses(t *testing.T) {
	newCache(t)
	dir := t.TempDir()
	Must(train.Run(t.Context(), twoLayers(1), Stripes(10), train.Config{HeadOnly: true, Epochs: 1, Dir: dir}))
	for want, c := range map[string]train.Config{
		"cannot augment":    {HeadOnly: true, Augment: &vision.Augmentation{}},
		"none to freeze":    {HeadOnly: true, Freeze: []string{"1"}},
		"run: backbone is ": {HeadOnly: true, Dir: dir},
		"head-only is true": {Dir: dir},
	} {
		if _, err := train.Run(t.Context(), twoLayers(2), Stripes(10), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, expected %q", err, want)
		}
	}
}

// ONNX files may spell the layer as a product with a matrix of features by classes, and end in a softmax.
func TestHeadOfAnImportedModel(t *testing.T) {
	newCache(t)
	var b graph.Builder
	weights := map[string]tensor.Tensor{}
	multiply := func(x *graph.Node, name string, rows int) *graph.Node {
		values := make([]float32, rows*10)
		for i := range values { // class i%10 has a stripe on a tenth of the pixels
			pixel := i / 10
			if rows == 784 && pixel/28/5+pixel%28/14*5 == i%10 && pixel < 25*28 {
				values[i] = float32(1 + i%10)
			}
		}
		weights[name] = tensor.Of(values, rows, 10)
		return b.Add(graph.MatMul, nil, x, b.Param(&graph.Param{Name: name, Shape: []int{rows, 10}}))
	}
	x := b.Input("image", tensor.F32, []int{graph.Unknown, 1, 28, 28}, []string{"batch", "", "", ""})
	x = multiply(b.Add(graph.Reshape, false, x, b.Ints(-1, 784)), "first", 784)
	weights["bias"] = tensor.Of(make([]float32, 10))
	x = b.Add(graph.Add, nil, multiply(x, "last", 10), b.Param(&graph.Param{Name: "bias", Shape: []int{10}}))
	b.Output("probabilities", b.Add(graph.Softmax, 1, x), []string{"batch", ""})
	OK(b.Err)
	path := filepath.Join(t.TempDir(), "m.onnx")
	OK(onnx.WriteFile(path, &onnx.Model{Net: Must(link.NewNet(&b.Graph, weights)).(*nn.Net)}))

	m, dir := Must(models.Open(t.Context(), path, models.OpenConfig{Preprocess: tinyConvNet(0).Preprocess})), t.TempDir()
	config := train.Config{HeadOnly: true, Validation: unseen(50), Dir: dir, Threads: 1}
	s := Must(train.Run(t.Context(), m, Stripes(100), config))
	saved := Must(models.Load(dir))
	got := Must(train.Evaluate(t.Context(), saved, config.Validation, train.EvalConfig{}))
	if s.Validation.Accuracy != 1 || got.Accuracy != 1 || math.Abs(got.Loss-s.Validation.Loss) > 1e-5 {
		t.Errorf("validation gave %v, and the saved model %v", s.Validation, got)
	}
	if f := Must(train.Extract(t.Context(), saved, Stripes(100), train.ExtractConfig{})); f.Computed() > 0 {
		t.Errorf("the saved model computed %d images again", f.Computed())
	}
}
