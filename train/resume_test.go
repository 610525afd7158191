package train_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// An epoch has three steps, and its last has one row. With validation, a stop after that step comes before the scoring.
func TestStoppingAfterEveryStep(t *testing.T) {
	for name, j := range map[string]job{
		"adamw, cosine":  {model: tinyConvNet, Config: train.Config{Optimizer: optim.AdamW{WeightDecay: 0.1, Clip: 1, Schedule: optim.Cosine{WarmUp: 2}}}},
		"nesterov, step": {model: tinyConvNet, Config: train.Config{Optimizer: &optim.SGD{Momentum: 0.9, Nesterov: true, Schedule: optim.Step{Every: 2}}}},
		"dropout":        {model: dropoutNet, ranks: 2, Config: train.Config{Workers: 2}},
		"batch norm":     {model: tinyResNet, ranks: 2, Config: train.Config{Validation: Stripes(21), Augment: &vision.Augmentation{}, Workers: 2}},
		"in parts":       {model: tinyResNet, ranks: 3, Config: train.Config{Accumulate: 4}},
		"synchronised":   {model: tinyResNet, ranks: 3, Config: train.Config{SyncBatchNorm: true, Validation: Stripes(2)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole, broken := t.TempDir(), t.TempDir()
			j.data, j.Epochs, j.LogEvery, j.Dir = Stripes(65), 2, 2, whole
			j.run(t)
			for j.Dir, j.stopAt = broken, 1; j.stopAt < 6; j.stopAt++ {
				j.run(t)
			}
			j.stopAt = 0
			j.run(t)
			if !bytes.Equal(read(broken, "model.safetensors"), read(whole, "model.safetensors")) {
				t.Error("the weights differ")
			}
			if got, want := metrics(broken), metrics(whole); !reflect.DeepEqual(got, want) {
				t.Errorf("the metrics are %v, want %v", got, want)
			}
		})
	}
}

func TestStoppingBeforeTheFirstStep(t *testing.T) {
	j := job{Config: train.Config{Optimizer: optim.AdamW{}}, model: tinyConvNet, data: Stripes(40)}
	want, _ := j.run(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	j.Dir = t.TempDir()
	if s, err := train.Run(ctx, j.model(0), j.data, j.Config); !errors.Is(err, train.ErrStopped) || s.Steps != 0 {
		t.Fatalf("got %v after %d steps", err, s.Steps)
	}
	if got, _ := j.run(t); distance(got, want) != 0 {
		t.Error("the weights differ")
	}
}

// A jump is a schedule that multiplies the rate from a step on.
type jump struct {
	from   int
	factor float64
}

func (j jump) Factor(step int) float64 {
	if step < j.from {
		return 1
	}
	return j.factor
}

func TestTheBestModelIsKept(t *testing.T) {
	j := job{model: convNet, data: Stripes(320), Config: train.Config{
		Epochs: 2, Validation: Stripes(50), Dir: t.TempDir(),
		Optimizer: optim.SGD{LR: 0.05, WeightDecay: 1e-3, Clip: 1, Schedule: jump{29, 1e4}}, // the third epoch's last step ruins it
	}}
	_, good := j.run(t)
	want := read(j.Dir, "best", "model.safetensors")
	j.Epochs = 3
	_, s := j.run(t)
	if s.Best != good.Best || s.Validation.Accuracy >= s.Best.Accuracy || !bytes.Equal(read(j.Dir, "best", "model.safetensors"), want) {
		t.Errorf("the best went from %+v to %+v, with a last score of %+v", good.Best, s.Best, s.Validation)
	}
	if saved := Must(models.Load(filepath.Join(j.Dir, "best"))); saved.Metrics["accuracy"] != good.Best.Accuracy {
		t.Errorf("it records %v, want %+v", saved.Metrics, good.Best)
	}
	j.Epochs, j.MaxSteps, j.Validation = 4, 31, Stripes(60)
	if _, s = j.run(t); s.Best != s.Validation {
		t.Errorf("on other data, the best is %+v, want %+v", s.Best, s.Validation)
	}
}

func TestDivergenceLeavesTheCheckpoints(t *testing.T) {
	for _, every := range []int{1, 0} { // found in the weights that would be saved, and in the next loss
		j := job{model: tinyConvNet, data: Stripes(320), Config: train.Config{
			MaxSteps: 4, CheckpointEvery: every, Dir: t.TempDir(), Optimizer: optim.SGD{LR: 1, WeightDecay: 50, Schedule: jump{4, 3e38}},
		}}
		j.run(t)
		saved := func() (all [][]byte) {
			for _, path := range Must(filepath.Glob(filepath.Join(j.Dir, "checkpoints", "step-*"))) {
				all = append(all, read(path))
			}
			return append(all, read(j.Dir, "model.safetensors"))
		}
		want := saved()
		j.MaxSteps = 0
		if err := Err(train.Run(t.Context(), j.model(0), j.data, j.Config)); !errors.Is(err, train.ErrDiverged) || len(want) < 2 || !reflect.DeepEqual(saved(), want) {
			t.Errorf("got %v, want divergence and the same files", err)
		}
	}
}

func TestALongRunStaysFlat(t *testing.T) {
	type use struct{ heap, goroutines, open, files int }
	var seen []use
	dir := t.TempDir()
	Must(train.Run(t.Context(), tinyConvNet(0), Stripes(1000), train.Config{
		BatchSize: 1, Epochs: 20, Workers: 1, Threads: 1, Optimizer: optim.SGD{LR: 1e-3}, Validation: Stripes(10), Dir: dir, CheckpointEvery: 700,
		Progress: func(s train.Status) {
			if s.Steps != 2500 && s.Steps != 19500 {
				return
			}
			var m runtime.MemStats
			heap := math.MaxInt
			for range 8 { // the second empties pools, and the loader's worker may still be making garbage in the first few
				runtime.GC()
				runtime.ReadMemStats(&m)
				heap = min(heap, int(m.HeapAlloc))
			}
			open, _ := os.ReadDir("/proc/self/fd")
			files := len(Must(os.ReadDir(dir))) + len(Must(filepath.Glob(filepath.Join(dir, "*", "*"))))
			seen = append(seen, use{heap, runtime.NumGoroutine(), len(open), files})
		},
	}))
	t.Logf("%+v", seen)
	if early, late := seen[0], seen[1]; late.heap > early.heap+64<<10 || late.goroutines > early.goroutines+2 || late.open > early.open || late.files > early.files {
		t.Errorf("it went from %+v to %+v", early, late)
	}
}
