package onnx

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

func rewritten(t *testing.T, m *Model) *Model {
	path := filepath.Join(t.TempDir(), "m.onnx")
	testkit.OK(WriteFile(path, m))
	return testkit.Must(ReadFile(path))
}

func runNet(net *nn.Net, inputs map[string]tensor.Tensor) map[string]tensor.Tensor {
	runner := testkit.Must(net.Runner(nn.PlanConfig{Threads: 1}))
	defer runner.Close()
	return testkit.Must(runner.Run(inputs))
}

func TestRandomNetworksComeBack(t *testing.T) {
	for seed := range uint64(30) {
		source := randnet.Mixed(seed)
		m := &Model{Net: source.Net(), Metadata: map[string]string{"é": "\n", "empty": ""}}
		again := rewritten(t, m)
		if !reflect.DeepEqual(again.Metadata, m.Metadata) || !reflect.DeepEqual(again.Net.Signature(), m.Net.Signature()) {
			t.Errorf("seed %d: got %v and %v", seed, again.Metadata, again.Net.Signature())
		}
		x := map[string]tensor.Tensor{"input": tensor.Of(source.Batch(0, 3).Input, append([]int{3}, source.Input...)...)}
		got := testkit.Must(tensor.Values[float32](runNet(again.Net, x)["output"]))
		for i, want := range testkit.Must(tensor.Values[float32](runNet(m.Net, x)["output"])) {
			if !(math.Abs(float64(got[i]-want)) <= 1e-4*max(1, math.Abs(float64(want)))) {
				t.Fatalf("seed %d: output %d is %v, want %v", seed, i, got[i], want)
			}
		}
	}
}

func TestAnyNodeMayBeAnOutput(t *testing.T) {
	var b graph.Builder
	x := b.Input("v7", tensor.F32, []int{2}, nil) // a name that the writer might give
	w := b.Param(&graph.Param{Name: "w", Shape: []int{2}})
	rest := b.Add(graph.Mod, nil, x, w)
	for name, n := range map[string]*graph.Node{"v7": x, "copy": x, "w": w, "k": b.Ints(3), "a": rest, "b": rest} {
		b.Output(name, n, nil)
	}
	net := testkit.Must(link.NewNet(&b.Graph, map[string]tensor.Tensor{"w": tensor.Of([]float32{3, -3})})).(*nn.Net)
	inputs := map[string]tensor.Tensor{"v7": tensor.Of([]float32{-4, 4})}
	if got, want := runNet(rewritten(t, &Model{Net: net}).Net, inputs), runNet(net, inputs); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLargeWeightsGoBesideTheFile(t *testing.T) {
	defer func(limit int) { maxMessageSize = limit }(maxMessageSize)
	layers := nn.Sequential{&nn.Linear{In: 33, Out: 31}, &nn.Linear{In: 31, Out: 2}}
	m, dir := &Model{Net: testkit.Must(nn.New(layers, nn.Config{Input: []int{33}}))}, t.TempDir()

	maxMessageSize = 2000
	testkit.OK(WriteFile(filepath.Join(dir, "m.onnx"), m))
	got := testkit.Must(testkit.Must(ReadFile(filepath.Join(dir, "m.onnx"))).Net.Weights())
	if files := testkit.Must(os.ReadDir(dir)); len(files) != 2 || !reflect.DeepEqual(got, testkit.Must(m.Net.Weights())) {
		t.Errorf("the weights did not come back from %v", files)
	}

	maxMessageSize = 100
	testkit.WantError(t, WriteFile(filepath.Join(dir, "n.onnx"), m), "2 GiB")
}

// A stored graph has a checksum, but anyone can compute one.
func FuzzStoredGraph(f *testing.F) {
	net := randnet.New(1, "conv", "batchnorm", "dropout", "adaptive", "layernorm", "linear").Net()
	weights := testkit.Must(net.Weights())
	f.Add(testkit.Must(encodeStored(link.Graph(net), "weights", nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		g, err := decodeStored(data, weights)
		if err != nil {
			return
		}
		if _, err := link.NewNet(g, weights); err != nil {
			return
		}
		if _, err := encodeStored(g, "weights", nil); err != nil {
			t.Errorf("it was read, and cannot be written: %v", err)
		}
	})
}
