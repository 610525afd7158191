package interop

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

// The last batch has two rows, so one of three ranks has none.
func TestBalanceMatchesPyTorch(t *testing.T) {
	dir := Stripes(132).WriteIDX(t.TempDir(), func(_, label int) int { return max(label-6, 0) })
	for _, path := range Must(filepath.Glob(filepath.Join(dir, "train-*-ubyte"))) {
		OK(os.Rename(WriteFile(path, Gzip(Must(os.ReadFile(path)))), path+".gz"))
	}
	first := filepath.Join(dir, "first")
	OK(Must(models.New(models.Architecture{Name: "convnet"}, 1)).Save(first))

	var runs []string
	var losses []float64
	for _, c := range []struct{ ranks, parts string }{{"1", "1"}, {"1", "3"}, {"3", "2"}} {
		out := filepath.Join(t.TempDir(), fmt.Sprint(c))
		said := output(t, bounded(t, gaggle(), "run", "-n", c.ranks, "--", gaggle(), "train", "--data", dir, "--init", first,
			"--balance", "--no-shuffle", "--epochs", "1", "--batch-size", "13", "--accumulate", c.parts, "--out", out, "--json"))
		var ours struct{ Loss float64 }
		OK(json.Unmarshal(said, &ours))
		runs, losses = append(runs, out), append(losses, ours.Loss)
	}

	var theirs struct {
		Loss      float64
		Distances []float64
	}
	python(t, "torch", "balance.py", runs, &theirs, dir)
	t.Logf("the farthest weights are %.2g from PyTorch's", theirs.Distances)
	for i, run := range runs {
		if theirs.Distances[i] > 1e-5 || math.Abs(losses[i]-theirs.Loss) > 1e-5 {
			t.Errorf("%s is %v from PyTorch, with a loss of %v against %v", run, theirs.Distances[i], losses[i], theirs.Loss)
		}
	}
}
