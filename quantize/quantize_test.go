package quantize_test

import (
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/quantize"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

type tensors = map[string]tensor.Tensor

func noise(name string, shape ...int) tensor.Tensor {
	r := mix.Rand(0, name)
	values := make([]float32, graph.Size(shape))
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return tensor.Of(values, shape...)
}

// filesOf saves a model, and returns its folder and the files in that.
func filesOf(t *testing.T, m *models.Model) (dir string, files map[string]string, size int) {
	dir, files = t.TempDir(), map[string]string{}
	OK(m.Save(dir))
	for _, e := range Must(os.ReadDir(dir)) {
		files[e.Name()] = string(Must(os.ReadFile(filepath.Join(dir, e.Name()))))
		size += len(files[e.Name()])
	}
	return dir, files, size
}

func TestAClassifierIsStoredSmallAndTheSameEachTime(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	float := Must(models.New(models.Architecture{Name: models.Default}, 1))
	trainer := Must(train.New(ctx, float, Stripes(600), train.Config{Threads: 1}))
	defer trainer.Close()
	Must(trainer.Epoch(ctx))
	_, floatFiles, floatSize := filesOf(t, float)

	m, r, err := quantize.Images(ctx, float, Stripes(300), nil, quantize.Config{Threads: 1})
	OK(err)
	if r.Calibrated != 128 || r.Compared != 172 || r.Accuracy < r.FloatAccuracy-0.01 || r.Agreement < 0.97 {
		t.Errorf("got %+v", r)
	}
	dir, files, size := filesOf(t, m)
	if 3*size > floatSize || !strings.Contains(files["model.json"], `"format": 2`) { // which the release refuses
		t.Errorf("%d bytes became %d, described as %s", floatSize, size, files["model.json"])
	}
	again, _, err := quantize.Images(ctx, float, Stripes(300), nil, quantize.Config{Threads: 3, Workers: 2})
	OK(err)
	if _, other, _ := filesOf(t, again); !maps.Equal(files, other) {
		t.Error("other threads gave other bytes")
	}
	if _, after, _ := filesOf(t, float); !maps.Equal(floatFiles, after) {
		t.Error("the source changed")
	}

	exported := filepath.Join(t.TempDir(), "m.onnx")
	OK(m.Export(exported))
	want := Must(m.Predict(Noise(28, 28, 1)))[0].Scores
	for _, path := range []string{dir, exported} {
		loaded := Must(models.Open(ctx, path, models.OpenConfig{}))
		got := Must(loaded.Predict(Noise(28, 28, 1)))[0].Scores
		if !slices.Equal(got, want) || loaded.Precision != models.Int8 {
			t.Errorf("%s is in %v, and gives %v for %v", path, loaded.Precision, got, want)
		}
		WantError(t, Err(train.New(ctx, loaded, Stripes(10), train.Config{})), "cannot be trained")
	}
	_, _, err = quantize.Images(ctx, m, Stripes(10), nil, quantize.Config{})
	WantError(t, err, "in int8 already")
	_, _, err = quantize.Images(ctx, float, data.Subset(Stripes(10), []int{0}), nil, quantize.Config{})
	WantError(t, err, "at least 2 rows")
}

// encoder returns a model of any number of tokens, spelled as exporters do. The layer called touchy reads a value
// in which one channel, which it ignores, may be so large that 8 bits leave little of the rest.
func encoder(loudness float32) *models.Model {
	const width = 32
	var b graph.Builder
	weights := tensors{}
	param := func(name string, t tensor.Tensor) *graph.Node {
		weights[name] = t
		return b.Param(&graph.Param{Name: name, Shape: t.Shape()})
	}
	linear := func(name string, x *graph.Node, weight tensor.Tensor) *graph.Node {
		b.Name = name
		product := b.Add(graph.MatMul, nil, x, param(name+".weight", weight))
		return b.Add(graph.Add, nil, param(name+".bias", noise(name, width)), product)
	}

	symbols := []string{"batch", "tokens", ""}
	ids := b.Input("ids", tensor.I64, []int{graph.Unknown, graph.Unknown}, symbols[:2])
	x := b.Add(graph.Gather, 0, param("table", noise("table", 4000, width)), ids)
	x = linear("first", x, noise("first", width, width))
	loud, deaf := make([]float32, width), noise("touchy", width, width)
	loud[0] = loudness
	clear(Must(tensor.Values[float32](deaf))[:width])
	x = b.Add(graph.Max, nil, x, b.Const(tensor.Of(loud)))
	b.Output("vectors", linear("last", linear("touchy", x, deaf), noise("last", width, width)), symbols)
	OK(b.Err)
	info := models.Info{Architecture: models.Architecture{Name: "encoder"}, Kind: models.TensorModel}
	return &models.Model{Info: info, Net: Must(link.NewNet(&b.Graph, weights)).(*nn.Net)}
}

func tokens(rows, length int) tensors {
	ids := make([]int64, rows*length)
	for i := range ids {
		ids[i] = int64(mix.Hash(uint64(i)) % 4000)
	}
	return tensors{"ids": tensor.Of(ids, rows, length)}
}

func TestAnEncoderKeepsItsFreeSizesAndASmallTable(t *testing.T) {
	t.Parallel()
	float := encoder(0)
	m, r, err := quantize.Tensors(t.Context(), float, tokens(40, 12), quantize.Config{})
	OK(err)
	if r.Labelled || r.Calibrated != 20 || r.Compared != 20 || r.Layers != 4 || r.FloatLayers != nil || r.Agreement == 1 {
		t.Errorf("got %+v", r)
	}
	dir, _, size := filesOf(t, m)
	if _, _, floatSize := filesOf(t, float); 3*size > floatSize {
		t.Errorf("%d bytes became %d", floatSize, size)
	}
	net := Must(models.Load(dir)).Net
	runner := Must(net.Runner(nn.PlanConfig{}))
	defer runner.Close()
	if out := Must(runner.Run(tokens(3, 5)))["vectors"]; !out.HasShape(3, 5, 32) || !net.Signature().Batched {
		t.Errorf("it gives %v, and its signature is %+v", out, net.Signature())
	}
}

func TestASensitiveLayerStaysInFloat(t *testing.T) {
	t.Parallel()
	_, r, err := quantize.Tensors(t.Context(), encoder(1e3), tokens(40, 12), quantize.Config{})
	if err != nil || r.FloatLayers != nil {
		t.Errorf("where a scale for each channel is enough, got %+v and %v", r, err)
	}

	m, r, err := quantize.Tensors(t.Context(), encoder(1e5), tokens(40, 12), quantize.Config{})
	OK(err)
	if !slices.Equal(r.FloatLayers, []string{"touchy"}) || r.Agreement < 0.99 || m.Metrics["agreement"] != r.Agreement {
		t.Errorf("got %+v", r)
	}

	m, r, err = quantize.Tensors(t.Context(), encoder(1e5), tokens(40, 12), quantize.Config{MaxDrop: 1e-9})
	if !errors.Is(err, quantize.ErrInaccurate) || m != nil || len(r.FloatLayers) != 2 {
		t.Errorf("with no room, got %+v and %v", r, err)
	}
}

func TestBadInputsAreRefused(t *testing.T) {
	t.Parallel()
	linear := Must(models.CustomTensors("m", &nn.Linear{In: 2, Out: 2}, []int{2}, 0))
	refuses := func(ctx context.Context, m *models.Model, x tensor.Tensor, want string) {
		t.Helper()
		_, _, err := quantize.Tensors(ctx, m, tensors{"input": x}, quantize.Config{})
		WantError(t, err, want)
	}
	refuses(t.Context(), linear, noise("x", 1, 2), "at least 2 rows")
	refuses(t.Context(), linear, noise("x", 4, 3), "must have shape")
	refuses(t.Context(), linear, tensor.Of(slices.Repeat([]float32{float32(math.NaN())}, 8), 4, 2), "not finite")
	refuses(t.Context(), Must(models.CustomTensors("m", nn.Func(nn.Value.ReLU), []int{2}, 0)), noise("x", 4, 2), "no conv")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	refuses(ended, linear, noise("x", 4, 2), "canceled")
}
