package interop

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestAnImportedResNetGivesPyTorchsAnswer(t *testing.T) {
	dir := t.TempDir()
	var theirs []float64
	python(t, "torch", "predict.py", nil, &theirs, dir)

	registry := filepath.Join(dir, "models")
	output(t, bounded(t, gaggle(), "models", "import", filepath.Join(dir, "resnet18.pth"), "--model-dir", registry))
	var ours struct {
		Class  int
		Scores []float64
	}
	OK(json.Unmarshal(output(t, bounded(t, gaggle(), "predict", filepath.Join(registry, "resnet18"), filepath.Join(dir, "photo.png"), "--json")), &ours))
	if len(ours.Scores) != len(theirs) || theirs[ours.Class] != slices.Max(theirs) {
		t.Fatalf("Gaggle has %+v, and PyTorch %v", ours, theirs)
	}
	var farthest, largest float64
	for i, x := range theirs {
		farthest, largest = max(farthest, math.Abs(ours.Scores[i]-x)), max(largest, math.Abs(x))
	}
	if t.Logf("the outputs differ by %.2g of the largest", farthest/largest); farthest > 1e-4*largest {
		t.Fail()
	}
}

func TestNumPysArchivesGoInAndOut(t *testing.T) {
	python(t, "torch", "npz.py", nil, nil, gaggle(), t.TempDir())
}
