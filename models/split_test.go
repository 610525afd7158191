package models_test

import (
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

func noise(name string, n int) []float32 {
	r := mix.Rand(1, name)
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return values
}

// outputsOf runs a Net on two rows, which are random if input is nil.
func outputsOf(net *nn.Net, input []float32) []float32 {
	if input == nil {
		input = noise("input", 2*graph.Size(net.Input()))
	}
	plan := Must(net.Inference(nn.PlanConfig{MaxBatch: 2}))
	defer plan.Close()
	out := make([]float32, 2*net.Output()[0])
	OK(plan.Run(out, input))
	return out
}

func allClose(a, b []float32) bool {
	return slices.EqualFunc(a, b, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 })
}

// A sketch builds a graph on a map of 6 channels and 2×2 pixels, which it makes of grey images.
type sketch struct {
	graph.Builder
	weights map[string]tensor.Tensor
	rows    int // as a Reshape gives them
	input   *graph.Node
}

func newSketch(batch int) *sketch {
	s := &sketch{weights: map[string]tensor.Tensor{}, rows: batch}
	s.input = s.Input("pixels", tensor.F32, []int{batch, 1, 8, 8}, nil)
	return s
}

func (s *sketch) holding(name string, values []float32, shape ...int) *graph.Node {
	s.weights[name] = tensor.Of(values, shape...)
	return s.Param(&graph.Param{Name: name, Shape: shape})
}

func (s *sketch) weight(name string, shape ...int) *graph.Node {
	return s.holding(name, noise(name, graph.Size(shape)), shape...)
}

func square(side int) graph.Window {
	both := []int{side, side}
	return graph.Window{Size: both, Stride: both, Dilation: []int{1, 1}, Before: []int{0, 0}, After: []int{0, 0}, Groups: 1}
}

func (s *sketch) pixels() *graph.Node {
	return s.Add(graph.Tanh, nil, s.Add(graph.Conv, square(4), s.input, s.weight("stem", 6, 1, 4, 4)))
}

func (s *sketch) pool(x *graph.Node) *graph.Node { return s.Add(graph.AvgPool, square(2), x) }

func (s *sketch) reshape(x *graph.Node, row ...int) *graph.Node {
	return s.Add(graph.Reshape, false, x, s.Ints(append([]int{s.rows}, row...)...))
}

func (s *sketch) vectors() *graph.Node { return s.reshape(s.pixels(), 24) }

func (s *sketch) linear() *graph.Node {
	return s.Add(graph.Linear, nil, s.vectors(), s.weight("w", 10, 24), s.weight("b", 10))
}

func (s *sketch) conv(x *graph.Node) *graph.Node {
	return s.Add(graph.Conv, square(1), x, s.weight("w", 10, 6, 1, 1), s.weight("b", 10))
}

// open writes the graph as an ONNX file with an output y, and opens that.
func (s *sketch) open(t *testing.T, y *graph.Node) *models.Model {
	s.Output("y", y, nil)
	m, _ := open(t, writeGraph(t, &s.Builder, s.weights), models.OpenConfig{})
	return m
}

// endings are ways to spell a last layer, whose weight is w and whose bias is b.
var endings = map[string]func(s *sketch) *graph.Node{
	"Gemm":        (*sketch).linear,
	"softmax":     func(s *sketch) *graph.Node { return s.Add(graph.Softmax, 1, s.linear()) },
	"log-softmax": func(s *sketch) *graph.Node { return s.Add(graph.LogSoftmax, -1, s.linear()) },
	"temperature": func(s *sketch) *graph.Node {
		return s.Add(graph.Div, nil, s.linear(), s.Const(tensor.Scalar[float32](2)))
	},
	"no bias": func(s *sketch) *graph.Node { return s.Add(graph.MatMul, nil, s.vectors(), s.weight("w", 24, 10)) },
	"MatMul and Add": func(s *sketch) *graph.Node {
		return s.Add(graph.Add, nil, s.weight("b", 1, 10), s.Add(graph.MatMul, nil, s.vectors(), s.weight("w", 24, 10)))
	},
	"transposed": func(s *sketch) *graph.Node {
		w := s.Add(graph.Transpose, []int{1, 0}, s.weight("w", 10, 24))
		return s.reshape(s.Add(graph.MatMul, nil, s.reshape(s.pixels(), 1, 24), w), 10)
	},
	"pool, convolution, softmax": func(s *sketch) *graph.Node {
		return s.reshape(s.Add(graph.Softmax, 1, s.conv(s.pool(s.pixels()))), 10)
	},
	"convolution, pool": func(s *sketch) *graph.Node { return s.reshape(s.pool(s.conv(s.pixels())), 10) },
	"convolution, Add, mean": func(s *sketch) *graph.Node {
		x := s.Add(graph.Conv, square(1), s.pixels(), s.weight("w", 10, 6, 1, 1))
		return s.Add(graph.ReduceMean, false, s.Add(graph.Add, nil, x, s.weight("b", 10, 1, 1)), s.Ints(-1, -2))
	},
}

// checkSplit reports whether a model's parts give its scores.
func checkSplit(t *testing.T, m *models.Model) {
	t.Helper()
	backbone, head, err := m.Split()
	OK(err)
	got, want := outputsOf(head, outputsOf(backbone.Net, nil)), outputsOf(Must(m.Scores()), nil)
	if !allClose(relative(got, len(got)/2), relative(want, len(got)/2)) {
		t.Errorf("the parts give %v, and the whole %v", got, want)
	}
	if got, want := slices.Sorted(maps.Keys(Must(head.Weights()))), Must(m.LastLayer()); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("the head has the weights %v, and the last layer %v", got, want)
	}
}

// relative returns the first n scores of each of two rows, less the row's first, as a log-softmax shifts them.
func relative(scores []float32, n int) (shifted []float32) {
	for row := range slices.Chunk(scores, len(scores)/2) {
		for _, score := range row[:n] {
			shifted = append(shifted, score-row[0])
		}
	}
	return shifted
}

// checkKeeps reports whether a model's first classes keep their scores, as it gains and loses others.
func checkKeeps(t *testing.T, m *models.Model) {
	t.Helper()
	want := relative(outputsOf(Must(m.Scores()), nil), 3)
	for _, classes := range []int{3, 13} {
		other := Must(m.WithClasses(classes, 3, 1))
		got := outputsOf(Must(other.Scores()), nil)
		if len(got) != 2*classes || !allClose(relative(got, 3), want) || other.Softmax != m.Softmax {
			t.Errorf("with %d classes it gives %v: expected each row to begin like %v", classes, got, want)
		}
	}
}

// checkTrains trains a model and its saved copy to the same bytes. It returns the names of the weights that changed.
func checkTrains(t *testing.T, m *models.Model) (changed []string) {
	t.Helper()
	dir, before := t.TempDir(), Must(m.Net.Weights())
	OK(m.Save(dir))
	loaded := Must(models.Load(dir))
	c := train.Config{Epochs: 1, BatchSize: 5, Optimizer: optim.SGD{LR: 0.1, WeightDecay: 0.1}, Threads: 1}
	Must(train.Run(t.Context(), m, Stripes(10), c))
	Must(train.Run(t.Context(), loaded, Stripes(10), c))
	after := Must(m.Net.Weights())
	if !reflect.DeepEqual(after, Must(loaded.Net.Weights())) {
		t.Error("its saved copy trained to other weights")
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if !reflect.DeepEqual(after[name], before[name]) {
			changed = append(changed, name)
		}
	}
	return changed
}

func TestEachSpellingOfALastLayer(t *testing.T) {
	for name, ending := range endings {
		t.Run(name, func(t *testing.T) {
			for _, batch := range []int{free, 1, 3} {
				s := newSketch(batch)
				m := s.open(t, ending(s))
				checkSplit(t, m)
				checkKeeps(t, m)
				more := Must(m.WithClasses(11, 0, 1))
				checkSplit(t, more)
				if changed := checkTrains(t, more); len(changed) != len(s.weights) {
					t.Errorf("with a batch of %d, only %v were trained", batch, changed)
				}
			}
		})
	}
}

func TestOnlyTheLastLayerOfEachSpellingIsTrained(t *testing.T) {
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	for name, ending := range endings {
		s := newSketch(free)
		m := s.open(t, ending(s))
		c := train.Config{Epochs: 3, BatchSize: 10, Optimizer: optim.AdamW{LR: 0.03}, HeadOnly: true, Validation: Stripes(30)}
		got := Must(train.Run(t.Context(), m, Stripes(30), c)).Validation.Loss
		want := Must(train.Evaluate(t.Context(), m, Stripes(30), train.EvalConfig{})).Loss
		if math.Abs(got-want) > 1e-4 || want >= math.Log(10) {
			t.Errorf("%s: the last layer has a loss of %v, and the whole model %v", name, got, want)
		}
	}
}

func TestARunResumesBeforeASoftmax(t *testing.T) {
	run := func(dir string, epochs int) map[string]tensor.Tensor {
		s := newSketch(free)
		m := s.open(t, endings["softmax"](s))
		c := train.Config{Epochs: epochs, BatchSize: 5, Optimizer: optim.SGD{LR: 0.1, Momentum: 0.9}, Dir: dir}
		Must(train.Run(t.Context(), m, Stripes(10), c))
		saved := Must(models.Load(dir))
		if got := answer(saved); !saved.Softmax || got.Probability != float64(got.Scores[got.Class]) {
			t.Errorf("the saved model gives %+v, and not probabilities", got)
		}
		return Must(saved.Net.Weights())
	}
	dir := t.TempDir()
	if first := run(dir, 1); !reflect.DeepEqual(run(dir, 2), run(t.TempDir(), 2)) || reflect.DeepEqual(first, run(dir, 2)) {
		t.Error("the resumed run gave other weights")
	}
}

// The released runs of these architectures depend on it.
func TestAResNetsNewLayerIsThatOfANewModel(t *testing.T) {
	want := Must(Must(models.New(models.Architecture{Name: "resnet18", Classes: 3}, 7)).Net.Weights())
	from := Must(models.New(models.Architecture{Name: "resnet18", Classes: 2}, 7))
	if got := Must(Must(from.WithClasses(3, 0, 7)).Net.Weights()); !reflect.DeepEqual(got["fc.weight"], want["fc.weight"]) ||
		!reflect.DeepEqual(got["fc.bias"], want["fc.bias"]) {
		t.Error("its last layer starts from other values")
	}
}

func TestAReLUBeforeTheMean(t *testing.T) {
	s := newSketch(free)
	m := s.open(t, s.reshape(s.pool(s.Add(graph.ReLU, nil, s.conv(s.pixels()))), 10))
	checkKeeps(t, m)
	_, _, err := m.Split()
	WantError(t, err, "a ReLU lies between")
	checkSplit(t, Must(m.WithClasses(4, 0, 1)))
}

func TestWhatIsNoLastLayer(t *testing.T) {
	for want, ending := range map[string]func(s *sketch) *graph.Node{
		"(ReLU)": func(s *sketch) *graph.Node { return s.Add(graph.ReLU, nil, s.linear()) },
		"gives shape [1 10 2 2], and the model [1 40]": func(s *sketch) *graph.Node {
			return s.reshape(s.conv(s.pixels()), 40)
		},
		"an earlier layer has w too": func(s *sketch) *graph.Node {
			w := s.weight("w", 24, 24)
			return s.Add(graph.MatMul, nil, s.Add(graph.MatMul, nil, s.vectors(), w), w)
		},
		"not a bias for each class": func(s *sketch) *graph.Node {
			x := s.Add(graph.Conv, square(1), s.pixels(), s.weight("w", 2, 6, 1, 1))
			return s.reshape(s.pool(s.Add(graph.Add, nil, x, s.weight("b", 2))), 2)
		},
	} {
		s := newSketch(free)
		m := s.open(t, s.Add(graph.Softmax, 1, ending(s)))
		err := Err(m.WithClasses(3, 0, 1))
		WantError(t, err, want)
		if !errors.Is(err, models.ErrNoLastLayer) {
			t.Errorf("%v is not ErrNoLastLayer", err)
		}
	}
}

func TestTheLastLayerOfFamiliesAndOwnNetworks(t *testing.T) {
	for _, m := range []*models.Model{
		Must(models.New(models.Architecture{Name: "convnet"}, 1)),
		Must(models.New(models.Architecture{Name: "mobilenetv3_small_050", Classes: 3}, 1)),
		Must(models.Custom("own", models.NewConvNet(4, 10), small(1).Preprocess, 1)),
	} {
		checkSplit(t, m)
		checkKeeps(t, m)
	}
}

func TestYourOwnNetworkGainsAClass(t *testing.T) {
	m := Must(Must(models.Custom("own", models.NewConvNet(4, 9), small(1).Preprocess, 1)).WithClasses(10, 9, 1))
	checkTrains(t, m)
	dir := t.TempDir()
	OK(m.Save(dir))
	if again := Must(models.LoadInto(dir, models.NewConvNet(4, 10))); !allClose(outputsOf(again.Net, nil), outputsOf(m.Net, nil)) {
		t.Error("a module with that class gives other scores")
	}
}
