package interop

import (
	"context"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
	"github.com/gaggle-ml/gaggle/train"
)

// The models have two inputs each: an embedding beside some numbers, and a BERT with its mask.
func TestThreeStepsOnTensorsMatchPyTorch(t *testing.T) {
	dir := t.TempDir()
	var theirs map[string][2]float64
	python(t, "zoo", "tensors.py", nil, &theirs, dir)
	if len(theirs) != 6 {
		t.Fatalf("PyTorch trained %v", theirs)
	}
	losses := map[string]nn.Loss{"cross-entropy": nn.CrossEntropy, "NLL": nn.NLL, "MSE": nn.MSE, "BCE": nn.BCE}
	for name, want := range theirs {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(dir, name)
			m := Must(models.Open(t.Context(), path+".onnx", models.OpenConfig{}))
			before := Must(m.Net.Weights())
			samples := Must(data.FromTensors(Must(npy.ReadArchiveFile(path + ".npz"))))
			d := train.Tensors{Loss: losses[strings.Fields(name)[1]], Data: samples, Validation: samples}
			c := train.Config{Epochs: 1, BatchSize: 8, NoShuffle: true, Dir: path, Optimizer: optim.SGD{LR: 0.1, Momentum: 0.9}}
			s, err := train.RunTensors(t.Context(), m, d, c)
			if err != nil {
				t.Fatal(err)
			}
			if s.Steps != 3 || !(math.Abs(s.Train.Loss/want[0]-1) < 1e-4 && math.Abs(s.Validation.Loss/want[1]-1) < 1e-4) {
				t.Errorf("got %+v, and PyTorch's losses are %v", s, want)
			}

			after, w := Must(Must(models.Load(path)).Net.Weights()), worst{}
			for key, trained := range Must(npy.ReadArchiveFile(path + ".trained.npz")) {
				moved := func(to tensor.Tensor) []float32 {
					x := slices.Clone(floats(to))
					for i, from := range floats(before[key]) {
						x[i] -= from
					}
					return x
				}
				w.check(t, "change", key, moved(after[key]), moved(trained), 1e-3, 1e-3)
			}
			t.Log(w)
		})
	}
}

func init() { parts["tensors"] = trainOnTensors }

// trainOnTensors trains in the folder $RUN. Rank 1 is killed after the step $KILL_AT, if that is set.
func trainOnTensors(ctx context.Context, g *dist.Group) error {
	const rows = 101
	r, x, y := mix.Rand(0, "table"), make([]float32, 4*rows), make([]float32, rows)
	for i := range x {
		x[i] = float32(r.NormFloat64())
		y[i/4] += x[i]
	}
	samples := Must(data.FromTensors(data.Tensors{"input": tensor.Of(x, rows, 4), "target": tensor.Of(y)}))
	drop := nn.Func(func(x nn.Value) nn.Value { return x.ReLU().Dropout(0.2) })
	layers := nn.Sequential{&nn.Linear{In: 4, Out: 16}, &nn.BatchNorm{Channels: 16}, drop, &nn.Linear{In: 16, Out: 1}}
	c := train.Config{
		Group: g, Dir: os.Getenv("RUN"), Threads: 1, Workers: 2, BatchSize: 20, Accumulate: 2, CheckpointEvery: 4,
		Optimizer: optim.AdamW{LR: 0.01, Schedule: optim.Cosine{}}, Notice: func(text string) { g.Printf("%s\n", text) },
	}
	c.Progress = func(s train.Status) {
		if g.Rank() == 1 && strconv.Itoa(s.Steps) == os.Getenv("KILL_AT") {
			OK(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
	}
	m := Must(models.CustomTensors("table", layers, []int{4}, 0))
	return Err(train.RunTensors(ctx, m, train.Tensors{Loss: nn.MSE, Data: samples, Validation: samples}, c))
}

func TestRanksOnTensorsResumeAfterAKill(t *testing.T) {
	run := func(dir, killAt string) (string, error) {
		cmd := bounded(t, gaggle(), "run", "-n", "3", "--", self, "rank", "tensors")
		cmd.Env = append(cmd.Env, "RUN="+dir, "KILL_AT="+killAt)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	whole, cut := t.TempDir(), t.TempDir()
	if out, err := run(whole, ""); err != nil {
		t.Fatal(err, out)
	}
	if out, err := run(cut, "10"); err == nil || !strings.Contains(out, "rank 1") {
		t.Fatal("the kill gave", err, out)
	}
	// Rank 0 saves step 10 if it finishes that before it learns of the kill.
	if out, err := run(cut, ""); err != nil || !regexp.MustCompile(`after step (8|10),`).MatchString(out) {
		t.Fatal(err, out)
	}
	for _, file := range []string{"model.safetensors", "model.json", "best/model.safetensors"} {
		if readText(whole, file) != readText(cut, file) {
			t.Errorf("the kill changed %s", file)
		}
	}

	var scalars map[string][][2]float64
	python(t, "torch", "events.py", nil, &scalars, cut)
	want := []string{"epoch/loss", "train/images_per_s", "train/loss", "train/lr", "validation/loss"}
	if tags := slices.Sorted(maps.Keys(scalars)); !slices.Equal(tags, want) || len(scalars["validation/loss"]) != 3 {
		t.Errorf("TensorBoard reads %v", scalars)
	}
}
