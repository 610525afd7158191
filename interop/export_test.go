package interop

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/vision"
)

// An exportCase is a file that we wrote, for ONNX Runtime to run.
type exportCase struct {
	Model, Source, Inputs, Outputs string

	ours tensors
}

func outputsOf(net *nn.Net, inputs tensors) (tensors, error) {
	runner := Must(net.Runner(nn.PlanConfig{Threads: 1}))
	defer runner.Close()
	return runner.Run(inputs)
}

// anyModel wraps a network, so that it can be saved.
func anyModel(net *nn.Net) *models.Model {
	return &models.Model{Net: net, Info: models.Info{Architecture: models.Architecture{Name: "any"}, Kind: models.TensorModel}}
}

// exportCases exports a model and saves it, and returns a case of three random rows for each ONNX file that results.
func exportCases(stem string, m *models.Model) (cases []exportCase) {
	shape := append([]int{3}, m.Net.Input()...)
	values, r := make([]float32, Must(tensor.ByteSize(tensor.U8, shape))), mix.Rand(1, "input")
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	inputs := tensors{"input": tensor.Of(values, shape...)}
	OK(safetensors.WriteFile(stem+".inputs", inputs))
	OK(m.Export(stem + ".onnx"))
	OK(m.Save(stem))
	ours := Must(outputsOf(m.Net, inputs))
	for _, path := range append(Must(filepath.Glob(filepath.Join(stem, "*.onnx"))), stem+".onnx") {
		cases = append(cases, exportCase{Model: path, Inputs: stem + ".inputs", Outputs: path + ".outputs", ours: ours})
	}
	return cases
}

// unevenPool is a pool that ONNX Runtime gets wrong if it is written as it is.
func unevenPool() *nn.Net {
	var b graph.Builder
	w := graph.Window{
		Size: []int{3, 1}, Stride: []int{1, 1}, Dilation: []int{1, 1},
		Before: []int{1, 0}, After: []int{1, 0}, Groups: 1, CountPad: true,
	}
	b.Output("output", b.Add(graph.AvgPool, w, b.Input("input", tensor.F32, []int{graph.Unknown, 1, 2, 5}, nil)), nil)
	return Must(link.NewNet(&b.Graph, nil)).(*nn.Net)
}

func TestONNXRuntimeRunsWhatWeExport(t *testing.T) {
	dir := t.TempDir()
	var cases []exportCase
	for _, name := range []string{"convnet", "resnet18", "vit_tiny_patch16_224", "dinov2_small", "convnext_atto", "mobilenetv3_small_100", "tf_efficientnet_b0"} {
		m := Must(models.New(models.Architecture{Name: name, Classes: 5}, 1))
		if !traits.Of(m.Architecture).FixedSize {
			m = Must(m.WithPreprocess(Must(m.Preprocess.With(vision.Preprocess{Crop: 64}))))
		}
		cases = append(cases, exportCases(filepath.Join(dir, name), m)...)
	}
	for i, part := range slices.Sorted(maps.Keys(randnet.Parts)) {
		for j, m := range []*randnet.Model{randnet.New(1, part), randnet.Mixed(uint64(i))} {
			cases = append(cases, exportCases(filepath.Join(dir, fmt.Sprint(part, j)), anyModel(m.Net()))...)
		}
	}
	cases = append(cases, exportCases(filepath.Join(dir, "uneven"), anyModel(unevenPool()))...)

	var problems []string
	python(t, "zoo", "export.py", cases, &problems)
	for i, c := range cases {
		if problems[i] != "" {
			t.Errorf("%s: %s", c.Model, problems[i])
			continue
		}
		matchOutputs(t, c.ours, c.Outputs, 0, 1e-4)
	}
}

// stored returns a network as a model folder would give it back.
func stored(net *nn.Net) *nn.Net {
	weights := Must(net.Weights())
	g := Must(link.DecodeStored(Must(link.EncodeStored(link.Graph(net), "weights", nil)), weights))
	return Must(link.NewNet(g, weights)).(*nn.Net)
}

// Each node test that we answer is exported, and stored as in a model folder. Both copies must pass it too.
func TestONNXNodeTestsSurviveAnExport(t *testing.T) {
	dir := t.TempDir()
	var files map[string]string
	python(t, "zoo", "onnx_nodes.py", nil, &files, dir)
	var cases []exportCase
	for _, name := range slices.Sorted(maps.Keys(files)) {
		m, err := onnx.ReadFile(files[name])
		if err != nil {
			continue
		}
		stem := filepath.Join(dir, name)
		inputs := Must(safetensors.ReadFile(stem + ".inputs"))
		ours, err := outputsOf(m.Net, inputs)
		if err != nil {
			continue
		}
		OK(onnx.WriteFile(stem+".onnx", m))
		for _, net := range []*nn.Net{Must(onnx.ReadFile(stem + ".onnx")).Net, stored(m.Net)} {
			matchOutputs(t, Must(outputsOf(net, inputs)), stem+".outputs", 1e-3, 0)
		}
		cases = append(cases, exportCase{stem + ".onnx", files[name], stem + ".inputs", stem + ".theirs", ours})
	}

	var problems []string
	python(t, "zoo", "export.py", cases, &problems)
	ran := 0
	for i, c := range cases {
		switch problems[i] {
		case "":
			matchOutputs(t, c.ours, c.Outputs, 1e-3, 1e-6)
			ran++
		case "source":
		default:
			t.Errorf("%s: %s", filepath.Base(c.Model), problems[i])
		}
	}
	t.Logf("ONNX Runtime runs %d of %d copies, and the sources of none of the rest", ran, len(cases))
	if ran < 1200 {
		t.Error("that is too few")
	}
}
