package qdq

import (
	"math"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// noiseFor returns some rows of noise for a network's one input.
func noiseFor(net *nn.Net, rows int) map[string]tensor.Tensor {
	r := mix.Rand(1, "noise")
	x := make([]float32, rows*graph.Size(net.Input()))
	for i := range x {
		x[i] = float32(r.NormFloat64())
	}
	return map[string]tensor.Tensor{"input": tensor.Of(x, append([]int{rows}, net.Input()...)...)}
}

func calibrated(net *nn.Net, inputs map[string]tensor.Tensor) *Quantizer {
	return Must(New(net, once(inputs), 1))
}

func once(inputs map[string]tensor.Tensor) Rows {
	return func(yield func(map[string]tensor.Tensor, error) bool) { yield(inputs, nil) }
}

// distance returns how far one network's outputs are from another's, as a share of their size.
func distance(got, want *nn.Net, inputs map[string]tensor.Tensor) float64 {
	run := func(net *nn.Net) []float32 {
		runner := Must(net.Runner(nn.PlanConfig{Threads: 1}))
		defer runner.Close()
		return floats(Must(runner.Run(inputs))["output"])
	}
	x, y := run(want), run(got)
	for i := range y {
		y[i] -= x[i]
	}
	return math.Sqrt(sumOfSquares(y) / sumOfSquares(x))
}

func TestFoldingAndEqualizingChangeNothingAndRoundingLittle(t *testing.T) {
	for seed, part := range randnet.Names() {
		if slices.Contains([]string{"banded", "broad", "long", "winograd"}, part) { // only their sizes are special
			continue
		}
		net := randnet.New(uint64(seed)+1, part, "conv").Net()
		inputs := noiseFor(net, 4)
		q := calibrated(net, inputs)
		Must(q.Refine(once(inputs), 1))
		var all []int
		for layer := range q.layers {
			all = append(all, layer)
		}
		if d := distance(Must(q.Build(all)), net, inputs); !(d < 1e-4) {
			t.Errorf("%s: with every layer in float, the outputs differ by %v", part, d)
		}
		if d := distance(Must(q.Build(nil)), net, inputs); !(d < 0.1) {
			t.Errorf("%s: in int8, the outputs differ by %v", part, d)
		}
	}
}

func TestConvolutionsStayIn8BitsAndTransformersKeepTheirStream(t *testing.T) {
	for part, stays := range map[string]bool{"residual": true, "inverted": true, "transformer": false} {
		net := randnet.Classifier(1, []int{8, 6, 6}, 3, part).Net()
		q := calibrated(net, noiseFor(net, 2))
		g := link.Graph(Must(q.Build(nil)))
		program := Must(passes.Inference(Must(passes.Specialize(g, map[string][]int{"input": {1, 8, 6, 6}}, nil))))
		integers := 0
		for _, n := range program.Nodes {
			if n.Integer != nil {
				integers++
			}
			if addend := n.Fused.Addend; n.Integer != nil && addend != nil && (addend.DType == tensor.U8) != stays {
				t.Errorf("%s: %s adds a residual of %v", part, n.Name, addend.DType)
			}
		}
		if integers != len(q.layers) {
			t.Errorf("%s: %d of %d layers are in integers", part, integers, len(q.layers))
		}
	}
}

func TestALoudChannelCostsTheOthersLittle(t *testing.T) {
	for name, layers := range map[string]nn.Sequential{
		"norm": {&nn.LayerNorm{Shape: []int{16}}, nn.Sequential{}, &nn.Linear{In: 16, Out: 16}},
		"depthwise": {
			&nn.Conv2d{In: 16, Out: 16, Kernel: 1}, nn.Func(nn.Value.ReLU), &nn.Conv2d{In: 16, Out: 16, Kernel: 3, Groups: 16},
		},
	} {
		net := Must(nn.New(layers, nn.Config{Input: []int{16, 4, 16}}))
		weights := Must(net.Weights())
		const loud = 40
		for _, param := range []string{"0.weight", "0.bias"} {
			values := floats(weights[param])
			for i := range len(values) / 16 {
				values[i] *= loud
			}
		}
		for i, values := 0, floats(weights["2.weight"]); i < len(values); i++ {
			if name == "norm" && i%16 == 0 || name == "depthwise" && i < 9 {
				values[i] /= loud
			}
		}
		OK(net.SetWeights(weights))
		inputs := noiseFor(net, 16)
		if d := distance(Must(calibrated(net, inputs).Build(nil)), net, inputs); d > 0.03 {
			t.Errorf("%s: the outputs differ by %v", name, d)
		}
	}
}

func TestARangeHoldsZeroAndClipsAStray(t *testing.T) {
	var h histogram
	if got := h.quantization(); got.Scale != 1 {
		t.Errorf("with no values, got %+v", got)
	}
	h.add([]float32{1, 2.5})
	if got := h.quantization(); got.Zero != 0 || got.Scale*levels < 2.5 || got.Scale*levels > 2.6 {
		t.Errorf("from 1 to 2.5, got %+v", got)
	}
	h.add(slices.Repeat([]float32{-1, 0.3, 2}, 1<<20))
	h.add([]float32{8})
	if got := h.quantization(); got.Scale*float32(got.Zero) < 0.98 || got.Scale*levels > 6 {
		t.Errorf("with a stray, got %+v", got)
	}
}

func TestAFilterForEdgesStillIgnoresAFlatPatch(t *testing.T) {
	window := []float32{1.4, 1.45, 1.3, 1.35, -5.5}
	rounded := make([]int8, len(window))
	balance(rounded, window, roundRow(rounded, window, maxWeight))
	if !slices.Equal(rounded, []int8{1, 2, 1, 1, -5}) {
		t.Errorf("got %v", rounded)
	}
}
