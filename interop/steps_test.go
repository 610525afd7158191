package interop

import (
	"context"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestFamiliesStepAsInTheirLibraries(t *testing.T) { checkSteps(t, "steps.py") }

func TestONNXClassifiersStepAsInPyTorch(t *testing.T) { checkSteps(t, "steps_onnx.py") }

// A stepsCase is three steps that PyTorch took, of four rows each.
type stepsCase struct {
	Name, Optimizer string
	LR, Loss        float64
}

func (c stepsCase) optimizer() optim.Optimizer {
	if c.Optimizer == "adamw" {
		groups := &optim.Groups{LR: map[string]float64{"head": 10 * c.LR}, DecayMatricesOnly: true}
		return optim.AdamW{LR: c.LR, Eps: 1e-4, WeightDecay: 0.1, Groups: groups}
	}
	return optim.SGD{LR: c.LR, Momentum: 0.9, WeightDecay: 1e-3}
}

// photos is a dataset of five classes, in an array of [image][line][pixel][channel].
type photos struct{ pixels tensor.Tensor }

func (p photos) Len() int  { return p.pixels.Shape()[0] }
func (p photos) side() int { return p.pixels.Shape()[1] }

func (p photos) Read(_ context.Context, i int, dst *data.Example) error {
	dst.Image.Reset(p.side(), p.side(), 3)
	copy(dst.Image.Pix, p.pixels.Bytes()[i*len(dst.Image.Pix):])
	dst.Label = i % 5
	return nil
}

func checkSteps(t *testing.T, script string) {
	dir := t.TempDir()
	var cases []stepsCase
	python(t, "zoo", script, nil, &cases, dir)
	for _, c := range cases {
		t.Run(c.Name+"/"+c.Optimizer, func(t *testing.T) { c.check(t, dir) })
	}
}

func (c stepsCase) check(t *testing.T, dir string) {
	want := answer(dir, c.Name+"."+c.Optimizer)
	d := photos{want["pixels"]}
	delete(want, "pixels")

	m := Must(models.Open(t.Context(), filepath.Join(dir, c.Name), models.OpenConfig{}))
	if err := m.CheckClassifier(); err != nil {
		t.Fatal(err)
	}
	m = Must(m.WithPreprocess(vision.Preprocess{Crop: d.side(), Mean: []float64{0.5, 0.5, 0.5}, Std: []float64{0.25, 0.25, 0.25}}))
	before := savedWeights(t, m)
	status, err := train.Run(t.Context(), m, d, train.Config{BatchSize: 4, Epochs: 1, NoShuffle: true, Optimizer: c.optimizer()})
	if err != nil {
		t.Fatal(err)
	}
	after, w := savedWeights(t, m), worst{}
	w.check(t, "loss", "the mean", []float32{float32(status.Train.Loss)}, []float32{float32(c.Loss)}, 0, 1e-3)

	for name := range want {
		if _, ok := before[name]; !ok {
			t.Errorf("%s is not among the weights", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if strings.HasSuffix(name, "num_batches_tracked") {
			continue
		}
		first := floats(before[name])
		theirs := first // what is no weight in PyTorch must stay as it is
		if trained, ok := want[name]; ok {
			theirs = floats(trained)
		}
		// A change is known only to the rounding of the weight itself.
		const tolerance = 2e-3
		floor := length(first) * math.Exp2(-22) / tolerance
		w.check(t, "change", name, minus(floats(after[name]), first), minus(theirs, first), floor, tolerance)
	}
	t.Log(w)
}

// savedWeights returns the weights under the names that their library has for them.
func savedWeights(t *testing.T, m *models.Model) tensors {
	dir := t.TempDir()
	OK(m.Save(dir))
	return storedWeights(dir)
}

func minus(x, y []float32) []float32 {
	difference := slices.Clone(x)
	for i := range difference {
		difference[i] -= y[i]
	}
	return difference
}
