package nn_test

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
)

type custom struct {
	Conv    *nn.Conv2d `nn:"conv1"`
	Head    nn.Linear
	forward func(*custom, nn.Value) nn.Value
}

func (m *custom) Forward(x nn.Value) nn.Value { return m.forward(m, x) }

func newCustom(forward func(*custom, nn.Value) nn.Value) *custom {
	return &custom{&nn.Conv2d{In: 1, Out: 2, Kernel: 3}, nn.Linear{In: 8, Out: 3}, forward}
}

func whole(m *custom, x nn.Value) nn.Value { return m.Head.Forward(m.Conv.Forward(x).Flatten()) }

var image = nn.Config{Input: []int{1, 4, 4}}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestErrorsNameTheLayer(t *testing.T) {
	for want, forward := range map[string]func(*custom, nn.Value) nn.Value{
		"head: expected vectors of shape [8], found [16]": func(m *custom, x nn.Value) nn.Value { return m.Head.Forward(x.Flatten()).ReLU() },
		"conv1: expected images of shape [1 height width], found [2 2 2]": func(m *custom, x nn.Value) nn.Value {
			return whole(m, m.Conv.Forward(x))
		},
		"conv1: a 3×3 kernel does not fit":    func(m *custom, x nn.Value) nn.Value { return whole(m, x.MaxPool2d(2)) },
		"MaxPool2d after conv1: expected":     func(m *custom, x nn.Value) nn.Value { return m.Conv.Forward(x).MaxPool2d(3) },
		"MaxPool2d: the size must be":         func(_ *custom, x nn.Value) nn.Value { return x.MaxPool2d(0) },
		"Add after conv1: expected":           func(m *custom, x nn.Value) nn.Value { return x.Add(m.Conv.Forward(x)) },
		"Linear: the layer is nil, or is not": func(_ *custom, x nn.Value) nn.Value { return (*nn.Linear)(nil).Forward(x) },
		"does not come from its input":        func(m *custom, _ nn.Value) nn.Value { return whole(m, nn.Value{}) },
	} {
		_, err := nn.New(newCustom(forward), image)
		wantError(t, err, want)
	}
	_, err := nn.New(&nn.Linear{In: 4, Out: -1}, nn.Config{Input: []int{4}})
	wantError(t, err, "weight has shape [-1 4]")
	_, err = nn.New(&nn.Conv2d{In: 1, Out: 99, Kernel: 1, Padding: 4096}, image)
	wantError(t, err, "Conv2d (Conv): its result has shape")
	_, err = nn.New((*custom)(nil), image)
	wantError(t, err, "nil")
	_, err = nn.New(newCustom(whole), nn.Config{})
	wantError(t, err, "the input has shape []")
}

type nested struct {
	*custom
	Blocks  []struct{ A, B nn.Module }
	tagged  *nn.Linear `nn:"extra"`
	Skipped *nn.Linear `nn:"-"`
	Self    *nested
}

func TestNamesAndUnusedLayers(t *testing.T) {
	m := &nested{custom: newCustom(whole), tagged: &nn.Linear{In: 1, Out: 1, NoBias: true}, Skipped: &nn.Linear{}}
	m.Blocks, m.Self = []struct{ A, B nn.Module }{{}, {B: &nn.Linear{In: 1, Out: 1, NoBias: true}}}, m
	net := must(nn.New(m, image))
	before := must(net.Weights())
	want := []string{"blocks.1.b.weight", "conv1.bias", "conv1.weight", "extra.weight", "head.bias", "head.weight"}
	if got := slices.Sorted(maps.Keys(before)); !slices.Equal(got, want) {
		t.Fatalf("names are %v, want %v", got, want)
	}

	plan := must(net.Training(nn.TrainingConfig{}))
	defer plan.Close()
	must(plan.Backward(nn.Batch{Input: make([]float32, 16), Labels: []int{1}}))
	must(0, plan.Update(optim.SGD{WeightDecay: 0.5}))
	for name, after := range must(net.Weights()) {
		if used := name[0] == 'c' || name[0] == 'h'; reflect.DeepEqual(after, before[name]) == used {
			t.Errorf("%s: used is %v, so it should have changed only if that is true", name, used)
		}
	}
}

func TestFirstWeightsAreUniformWithinPyTorchsBound(t *testing.T) {
	layer, config := &nn.Conv2d{In: 4, Out: 500, Kernel: 5}, nn.Config{Input: []int{4, 5, 5}, Seed: 1}
	first := must(must(nn.New(layer, config)).Weights())
	for name, values := range widen(first) {
		if lo, hi := slices.Min(values), slices.Max(values); lo < -0.1 || lo > -0.097 || hi > 0.1 || hi < 0.097 {
			t.Errorf("%s spans %v to %v, want nearly ±0.1", name, lo, hi)
		}
	}
	config.Seed++
	if reflect.DeepEqual(must(must(nn.New(layer, config)).Weights()), first) {
		t.Error("two seeds gave the same weights")
	}
}

func TestSetWeights(t *testing.T) {
	net := must(nn.New(newCustom(whole), image))
	weights := must(net.Weights())
	weights["head.bias"] = tensor.Of([]tensor.Float16{tensor.ToFloat16(1.5), 0, tensor.ToFloat16(-2)})
	weights["conv1.bias"] = tensor.Of([]float64{0.25, 3})
	must(0, net.SetWeights(weights))
	good := must(net.Weights())
	if w := widen(good); !slices.Equal(w["head.bias"], []float64{1.5, 0, -2}) || !slices.Equal(w["conv1.bias"], []float64{0.25, 3}) {
		t.Errorf("the biases are %v and %v", w["head.bias"], w["conv1.bias"])
	}

	weights["other"], weights["conv1.bias"] = weights["head.bias"], tensor.Of([]int64{1, 2})
	weights["conv1.weight"], weights["head.weight"] = tensor.Of(make([]float32, 18), 2, 1, 3, 3), tensor.Of(make([]float32, 24), 8, 3)
	delete(weights, "head.bias")
	wantError(t, net.SetWeights(weights), "missing head.bias", "unexpected other", "found int64[2]",
		"head.weight (expected float32[3 8], found float32[8 3])")
	if !reflect.DeepEqual(must(net.Weights()), good) {
		t.Error("a refused state dict changed the weights")
	}
}

func TestBadBatches(t *testing.T) {
	net := must(nn.New(newCustom(whole), image))
	inference, training := must(net.Inference(nn.PlanConfig{})), must(net.Training(nn.TrainingConfig{}))
	row, out := make([]float32, 16), make([]float32, 3)
	backward := func(b nn.Batch) error { _, err := training.Backward(b); return err }
	wantError(t, inference.Run(out, row[1:]), "rows of 16")
	wantError(t, inference.Run(out, make([]float32, 32)), "at most 1 rows")
	wantError(t, inference.Run(out[1:], row), "room for 2")
	wantError(t, backward(nn.Batch{Input: row}), "0 labels")
	wantError(t, backward(nn.Batch{Input: row, Labels: []int{3}}), "label 3", "3 classes")
	wantError(t, training.Update(optim.SGD{LR: math.NaN()}), "learning rate")
	wantError(t, training.Update(nil), "nil")
	inference.Close()
	training.Close()
	wantError(t, inference.Run(out, row), "closed")
	wantError(t, training.Update(optim.SGD{}), "closed")
}
