package interop

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func TestQuantizedFilesGiveONNXRuntimesAnswers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var names []string
	python(t, "zoo", "onnx_quantized.py", nil, &names, "make", dir)
	if len(names) != 14 {
		t.Errorf("expected 14 models, found %v", names)
	}
	read := func(file string) map[string]tensor.Tensor {
		return Must(safetensors.ReadFile(filepath.Join(dir, file)))
	}
	// A sum that rounds the other way changes all that follows it, so answers are held to a small share of the error
	// that quantising brings.
	agree := func(name, who string, got tensor.Tensor) {
		want := read(name + ".outputs")["y"]
		share := euclidean(got, want) / euclidean(read(name + ".float")["y"], want)
		if !(share < 0.25) {
			t.Errorf("%s: %s is off by %.3f of the error of quantising", name, who, share)
		}
	}

	for _, name := range names {
		m, err := onnx.ReadFile(filepath.Join(dir, name+".onnx"))
		if err != nil {
			t.Fatal(err)
		}
		if dynamic := strings.HasSuffix(name, "dynamic"); m.Net.Signature().Batched == dynamic {
			t.Errorf("%s: Batched is %v", name, dynamic)
		}
		inputs := read(name + ".inputs")
		checkIntegerLayers(t, name, link.Graph(m.Net), inputs["x"].Shape())
		runner := Must(m.Net.Runner(nn.PlanConfig{}))
		agree(name, "Gaggle", Must(runner.Run(inputs))["y"])
		runner.Close()
		OK(onnx.WriteFile(filepath.Join(dir, name+".exported.onnx"), m))
	}

	var products map[string]int
	python(t, "zoo", "onnx_quantized.py", nil, &products, "run", dir)
	for _, name := range names {
		agree(name, "the export", read(name + ".exported")["y"])
	}
	if products["images-uint8"] != 7 || products["text-uint8"] < 6 {
		t.Errorf("ONNX Runtime runs too few of the exported products in integers: %v", products)
	}
}

// checkIntegerLayers checks that every layer of a graph runs in integers, and that no weight is expanded to floats.
func checkIntegerLayers(t *testing.T, name string, g *graph.Graph, shape []int) {
	t.Helper()
	layers := 0
	for _, n := range Must(passes.Inference(Must(passes.Specialize(g, map[string][]int{"x": shape}, nil)))).Nodes {
		if n.Integer != nil {
			layers++
		} else if n.Op == graph.Conv || n.Op == graph.Linear || n.Op == graph.MatMul && n.In[1].Shared {
			t.Errorf("%s: %s is no integer layer", name, n.Name)
		}
		if n.Op == graph.Dequantize && n.Shared && len(n.Shape) > 1 {
			t.Errorf("%s: the weight %s is expanded", name, n.Name)
		}
	}
	if layers < 6 {
		t.Errorf("%s has only %d integer layers", name, layers)
	}
}

// euclidean returns the distance between two tensors of floats.
func euclidean(a, b tensor.Tensor) float64 {
	sum, others := 0.0, floatsOf(b)
	for i, v := range floatsOf(a) {
		sum += (v - others[i]) * (v - others[i])
	}
	return math.Sqrt(sum)
}
