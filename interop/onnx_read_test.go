package interop

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

// floatsOf returns the elements of a tensor, or nil if they are not floats.
func floatsOf(t tensor.Tensor) []float64 {
	if !slices.Contains([]tensor.DType{tensor.F16, tensor.BF16, tensor.F32, tensor.F64}, t.DType()) {
		return nil
	}
	cast := graph.Node{Op: graph.Cast, Attr: tensor.F64, DType: tensor.F64, Shape: t.Shape()}
	return Must(tensor.Values[float64](Must(cast.Eval([]tensor.Tensor{t}))))
}

// matchOutputs compares outputs with those in a file. Floats may differ by a share of each, and of the largest.
func matchOutputs(t *testing.T, outputs map[string]tensor.Tensor, file string, ofEach, ofLargest float64) {
	t.Helper()
	for name, theirs := range Must(safetensors.ReadFile(file)) {
		where, ours := filepath.Base(file)+": "+name, outputs[name]
		got, want := floatsOf(ours), floatsOf(theirs)
		if ours.String() != theirs.String() || want == nil && !slices.Equal(ours.Bytes(), theirs.Bytes()) {
			t.Errorf("%s: got %v, and want %v or other elements", where, ours, theirs)
			continue
		}
		slack := 1e-7
		for _, w := range want {
			if s := ofLargest * math.Abs(w); s > slack {
				slack = s
			}
		}
		for i, w := range want {
			near := !math.IsInf(w, 0) && math.Abs(got[i]-w) <= slack+ofEach*math.Abs(w)
			same := got[i] == w || math.IsNaN(got[i]) && math.IsNaN(w)
			if !near && !same {
				t.Errorf("%s: element %d is %v, want %v", where, i, got[i], w)
				break
			}
		}
	}
}

func TestONNXNodeTestsPassOrAreRefused(t *testing.T) {
	dir := t.TempDir()
	var files map[string]string
	python(t, "zoo", "onnx_nodes.py", nil, &files, dir)
	answered := 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		m, err := onnx.ReadFile(files[name])
		if err != nil {
			continue
		}
		runner := Must(m.Net.Runner(nn.PlanConfig{}))
		outputs, err := runner.Run(Must(safetensors.ReadFile(filepath.Join(dir, name+".inputs"))))
		runner.Close()
		if err != nil {
			t.Logf("%s is refused only when it runs: %v", name, err)
			continue
		}
		matchOutputs(t, outputs, filepath.Join(dir, name+".outputs"), 1e-3, 0) // the suite's own tolerance
		answered++
	}
	t.Logf("%d of %d are answered", answered, len(files))
	if answered < 1269 {
		t.Error("that is fewer than docs/reference/onnx.md says")
	}
}

func TestExportedModelsGiveONNXRuntimesAnswers(t *testing.T) {
	for _, c := range []struct {
		exporter string
		count    int
		unproved []string // the models whose rows are not shown to be independent
	}{
		{"dynamo", 19, nil},
		{"torchscript", 19, nil},
		{"sklearn", 7, nil},
		{"text", 5, []string{"einsum", "control", "layers"}}, // some of their outputs have no axis of rows
	} {
		t.Run(c.exporter, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			var names []string
			python(t, "zoo", "onnx_models.py", nil, &names, c.exporter, dir)
			if len(names) != c.count {
				t.Errorf("expected %d models, found %v", c.count, names)
			}
			for _, name := range names {
				t.Run(name, func(t *testing.T) {
					matchONNXRuntime(t, filepath.Join(dir, name), !slices.Contains(c.unproved, name))
				})
			}
		})
	}
}

func matchONNXRuntime(t *testing.T, stem string, batched bool) {
	m, err := onnx.ReadFile(stem + ".onnx")
	if err != nil {
		t.Fatal(err)
	}
	if batched && !m.Net.Signature().Batched {
		t.Error("it is not batched")
	}
	runner := Must(m.Net.Runner(nn.PlanConfig{}))
	defer runner.Close()
	for i := range 2 {
		outputs, err := runner.Run(Must(safetensors.ReadFile(fmt.Sprintf("%s.%d.inputs", stem, i))))
		if err != nil {
			t.Fatal(err)
		}
		matchOutputs(t, outputs, fmt.Sprintf("%s.%d.outputs", stem, i), 0, 1e-4)
	}
}
