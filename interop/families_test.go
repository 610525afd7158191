package interop

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/vision"
)

// onlyOutput runs a network that has one output.
func onlyOutput(net *nn.Net, inputs tensors) (values []float64) {
	runner := Must(net.Runner(nn.PlanConfig{MaxBatch: 2}))
	defer runner.Close()
	for _, v := range floats(Must(runner.Run(inputs))[net.Signature().Outputs[0].Name]) {
		values = append(values, float64(v))
	}
	return values
}

func outputForPhoto(m *models.Model, file string) []float64 {
	var image vision.Image
	OK(vision.Decode(&image, Must(os.ReadFile(file))))
	return onlyOutput(m.Net, Must(m.Inputs(&image)))
}

// storedWeights reads all the safetensors files in a folder.
func storedWeights(dir string) tensors {
	all := tensors{}
	for _, file := range Must(filepath.Glob(filepath.Join(dir, "*.safetensors"))) {
		maps.Copy(all, Must(safetensors.ReadFile(file)))
	}
	return all
}

func TestFamiliesMatchTheirLibraries(t *testing.T) {
	dir := t.TempDir()
	var theirs map[string][]float64
	python(t, "zoo", "families.py", nil, &theirs, "save", dir)
	if shards := Must(filepath.Glob(filepath.Join(dir, "vit", "*.safetensors"))); len(shards) < 2 {
		t.Errorf("the sharded model has the files %v", shards)
	}

	for name, want := range theirs {
		from, saved := filepath.Join(dir, name), t.TempDir()
		OK(Must(models.Open(t.Context(), from, models.OpenConfig{})).Save(saved))
		if !reflect.DeepEqual(storedWeights(saved), storedWeights(from)) {
			t.Errorf("%s was not saved with the names and values that it came with", name)
		}
		m := Must(models.Load(saved))
		distance := farthest(outputForPhoto(m, filepath.Join(dir, "photo.png")), want)
		t.Logf("%s: outputs of up to %.2g differ by %.2g", name, slices.Max(want), distance)
		if !(distance <= 1e-3) || (m.Kind == models.Classifier) != (len(want) == 5) {
			t.Errorf("%s, of kind %v, does not give its library's %d outputs", name, m.Kind, len(want))
		}
	}
}

func TestEverySizeHasItsLibrarysWeights(t *testing.T) {
	names := slices.DeleteFunc(models.Names(), func(name string) bool { return name == models.Default })
	var shapes map[string]map[string][]int
	python(t, "zoo", "families.py", names, &shapes, "shapes", t.TempDir())

	zeros := make([]float32, 1<<24)
	for _, name := range names {
		// A weight too many keeps the others from being copied, and the error lists all that does not fit.
		weights := tensors{"extra": tensor.Scalar[float32](0)}
		for key, shape := range shapes[name] {
			weights[key] = tensor.Of(zeros[:graph.Size(shape)], shape...)
		}
		got := Err(models.FromWeights(name, weights)).Error()
		if want := "as " + name + ": the weights do not fit the model: unexpected extra"; got != want {
			t.Errorf("expected %q, found %q", want, got)
		}

		want := "as " + name + ":"
		if twin := strings.TrimPrefix(name, "tf_"); slices.Contains(names, "tf_"+twin) {
			want = "may be those of " + twin + " or tf_" + twin + ","
		}
		WantError(t, Err(models.FromWeights("", weights)), want)
	}
}

func TestAnUnknownArchitectureExportsAsItsErrorSays(t *testing.T) {
	dir := t.TempDir()
	python(t, "zoo", "families.py", nil, nil, "unknown", dir)
	programs := map[string]string{}
	for spec, want := range map[string]string{
		"timm":            `"test_resnet" of timm, is not built in`,
		"images":          `"regnet" of transformers, is not built in`,
		"text":            `"bert" of transformers, is not built in`,
		"bare/weights.pt": "no built-in architecture",
	} {
		err := Err(models.Open(t.Context(), filepath.Join(dir, spec), models.OpenConfig{}))
		WantError(t, err, want)
		_, programs[strings.TrimSuffix(spec, "/weights.pt")], _ = strings.Cut(err.Error(), "\n")
	}

	python(t, "zoo", "families.py", programs, nil, "export", dir)
	for name := range programs {
		exported := filepath.Join(dir, name, name+"-onnx")
		if name == "bare" {
			exported = filepath.Join(dir, name, "model.onnx")
		}
		var notices string
		m := Must(models.Open(t.Context(), exported, models.OpenConfig{Notice: func(text string) { notices += text }}))
		if strings.Contains(notices, "assumed") != (name == "bare") || name == "images" && m.Labels == nil {
			t.Errorf("%s has %d labels, and said %q", name, len(m.Labels), notices)
		}
		if out := m.Net.Signature().Outputs[0].Name; out != "logits" && out != "output" {
			t.Errorf("the output of %s is named %s", name, out)
		}
		OK(m.Check())
		if in := m.Net.Signature().Inputs[0]; in.Shape[0] != -1 || m.TakesImages() == (name == "text") {
			t.Errorf("%s became a %v that takes %+v", name, m.Kind, in)
		}
	}
}
