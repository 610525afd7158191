package interop

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

// fineTune gives a model ten new classes, and trains it for two steps. It also names the weights that did not change.
func fineTune(t *testing.T, from *models.Model) (m *models.Model, unchanged []string) {
	t.Helper()
	m = Must(from.WithClasses(10, 0, 1))
	before := Must(m.Net.Weights())
	Must(train.Run(t.Context(), m, Stripes(4), train.Config{Epochs: 1, BatchSize: 2, Optimizer: optim.AdamW{LR: 1e-3, WeightDecay: 0.1}}))
	after := Must(m.Net.Weights())
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if reflect.DeepEqual(after[name], before[name]) {
			unchanged = append(unchanged, name)
		}
	}
	return m, unchanged
}

// greyImage returns an input of one image, all of whose values are a half.
func greyImage(m *models.Model) tensors {
	shape := append([]int{1}, m.Preprocess.Shape()...)
	return tensors{m.Net.Signature().Inputs[0].Name: tensor.Of(slices.Repeat([]float32{0.5}, graph.Size(shape)), shape...)}
}

func TestExportedModelsAreFineTuned(t *testing.T) {
	dir := t.TempDir()
	var theirs map[string][]float64
	python(t, "zoo", "heads.py", nil, &theirs, "export", dir)
	for name, want := range theirs {
		t.Run(name, func(t *testing.T) {
			m := Must(models.Open(t.Context(), filepath.Join(dir, name+".onnx"), models.OpenConfig{}))
			if m.GivesEmbedding() != strings.HasSuffix(name, "backbone") {
				t.Fatalf("it is a %v, whose last layer is %v", m.Kind, Err(m.LastLayer()))
			}
			reads := m
			if m.GivesEmbedding() {
				backbone, _, err := Must(m.WithClasses(2, 0, 1)).Split()
				OK(err)
				reads = backbone
			}
			if got := onlyOutput(reads.Net, greyImage(m)); !(farthest(got, want) <= 1e-4) {
				t.Errorf("for one image it gives %v, and in PyTorch %v", got, want)
			}

			_, unchanged := fineTune(t, m)
			if want := map[string]string{"normalised": "a b c"}[name]; strings.Join(unchanged, " ") != want {
				t.Errorf("training left %v as they were: expected [%s]", unchanged, want)
			}
		})
	}
}

func TestLibrariesLoadWhatWasFineTuned(t *testing.T) {
	dir := t.TempDir()
	python(t, "zoo", "heads.py", nil, nil, "save", dir)
	ours := map[string][]float64{}
	for _, from := range Must(filepath.Glob(filepath.Join(dir, "*"))) {
		m, _ := fineTune(t, Must(models.Open(t.Context(), from, models.OpenConfig{})))
		OK(m.Save(from + ".tuned"))
		ours[filepath.Base(from)] = onlyOutput(m.Net, greyImage(m))
	}

	var theirs map[string][]float64
	python(t, "zoo", "heads.py", nil, &theirs, "load", dir)
	if len(theirs) != 8 {
		t.Errorf("the libraries loaded %d models", len(theirs))
	}
	for name, got := range ours {
		size := slices.Max(got) - slices.Min(got)
		distance := farthest(got, theirs[name])
		t.Logf("%s: scores that span %.2g differ by %.2g", name, size, distance)
		if !(distance <= 1e-3*size) {
			t.Errorf("%s gives %v, and in its library %v", name, got, theirs[name])
		}
	}
}
