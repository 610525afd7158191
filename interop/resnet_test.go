package interop

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/kernel"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func TestResNetsStartAsTorchvisions(t *testing.T) {
	dir, names := t.TempDir(), []string{"resnet18", "resnet34", "resnet50", "resnet101", "resnet152"}
	for _, name := range names {
		OK(Must(models.New(models.Architecture{Name: name}, 1)).Save(filepath.Join(dir, name)))
	}
	var problems []string
	python(t, "torch", "resnet.py", names, &problems, "load", dir)
	for _, problem := range problems {
		t.Error(problem)
	}
}

func firstWeights(dir string, name any) tensors {
	return Must(safetensors.ReadFile(filepath.Join(dir, fmt.Sprint(name, ".safetensors"))))
}

func TestResNetOutputsMatchTorchvision(t *testing.T) {
	names := []string{"resnet18", "resnet50"}
	onEachSet(t, kernel.Portable, func(dir string) { python(t, "torch", "resnet.py", names, nil, "infer", dir) }, func(dir string) {
		for _, name := range names {
			plan, theirs := Must(Must(models.FromWeights(name, firstWeights(dir, name))).Net.Inference(nn.PlanConfig{MaxBatch: 2})), answer(dir, name)
			want := floats(theirs["output"])
			got, apart, largest := make([]float32, len(want)), 0.0, 0.0
			OK(plan.Run(got, floats(theirs["input"])))
			plan.Close()
			for i, w := range want {
				apart, largest = max(apart, math.Abs(float64(got[i]-w))), max(largest, math.Abs(float64(w)))
			}
			if t.Logf("%s: the worst error is %.2g of the largest output", name, apart/largest); !(apart <= 1e-4*largest) {
				t.Errorf("%s: want at most 1e-4", name)
			}
		}
	})
}

// One ReLU that rounding flips moves the whole gradient by about 1e-2, in PyTorch too. So only the best seed is held close.
func TestAResNetStepMatchesPyTorch(t *testing.T) {
	c := struct{ Seeds, Rows, Side, Classes int }{10, 4, 64, 10}
	onEachSet(t, kernel.AVX2, func(dir string) { python(t, "torch", "resnet.py", c, nil, "step", dir) }, func(dir string) {
		w, distances := worst{}, []float64{}
		for seed := range c.Seeds {
			net := Must(nn.New(Must(models.NewResNet(18, c.Classes)), nn.Config{Input: []int{3, c.Side, c.Side}, Weights: firstWeights(dir, seed)}))
			plan, theirs := Must(net.Training(nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: c.Rows}})), answer(dir, seed)
			b, where := nn.Batch{Input: floats(theirs["input"])}, fmt.Sprint("seed ", seed)
			for row := range c.Rows {
				b.Labels = append(b.Labels, row%c.Classes)
			}
			w.check(t, "loss", where, []float32{float32(Must(plan.Backward(b)).Loss)}, floats(theirs["loss"]), 0, 1e-5)
			grads := Must(plan.Gradients())
			plan.Close()
			var apart, whole float64
			for name, weight := range Must(net.Weights()) {
				if want := floats(theirs[name]); isStatistic(name) {
					w.check(t, "statistic", where+", "+name, floats(weight), want, 0, 1e-5)
				} else {
					size := length(want)
					apart, whole = math.Hypot(apart, size*distance(floats(grads[name]), want, 0)), math.Hypot(whole, size)
				}
			}
			distances = append(distances, apart/whole)
		}
		t.Logf("%v; the gradients: %.2g", w, distances)
		if !(slices.Max(distances) <= 3e-2 && slices.Min(distances) <= 1e-4) {
			t.Error("want each gradient within 3e-2 of PyTorch's, and the best within 1e-4")
		}
	})
}
