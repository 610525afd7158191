package interop

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// interrupted checks that a job on shards over HTTP resumes so many times to the unbroken run's weights.
// It returns the job's output. The Slurm script is the one in the docs.
func interrupted(t *testing.T, launcher string, resumes int, tools []string, wrapper ...string) string {
	python, err := peers.Python(t.Context(), "torch")
	need(t, err)
	dir := t.TempDir()
	output(t, bounded(t, gaggle(), "data", "pack", Stripes(500).WriteIDX(t.TempDir(), nil), "--shard-samples", "70", "--out", filepath.Join(dir, "shards")))
	WriteFile(filepath.Join(dir, "train.sbatch"), sbatchScript())
	cmd := offline(t, tools, append(wrapper, Must(filepath.Abs("testdata/interrupted")), launcher, gaggle(), python.Path)...)
	cmd.Dir = dir
	said := string(output(t, cmd))
	weights := func(run string) []byte { return Must(os.ReadFile(filepath.Join(dir, run, "model.safetensors"))) }
	if strings.Count(said, "Resuming out") != resumes || !bytes.Equal(weights("out"), weights("unbroken")) {
		t.Errorf("want it to resume %d times to the unbroken run's weights, and it said:\n%s", resumes, said)
	}
	return said
}

// sbatchScript returns the one in the docs.
func sbatchScript() []byte {
	return regexp.MustCompile("#!/bin/bash\n#SBATCH[^`]*").Find(Must(os.ReadFile("../docs/reference/clusters.md")))
}

func TestSlurmRequeuesTraining(t *testing.T) {
	said := interrupted(t, "slurm", 2, []string{"slurmctld", "munged"}, peers.Script("with-slurm"))
	if strings.Count(said, "which is saved") != 4 {
		t.Errorf("want both ranks to save both times, got:\n%s", said)
	}
}

func TestTorchrunRestartsTraining(t *testing.T) { interrupted(t, "torchrun", 1, nil) }

func TestTensorBoard(t *testing.T) {
	dir, data := t.TempDir(), Stripes(320).WriteIDX(t.TempDir(), nil)
	train := []string{"train", "--data", data, "--val", data, "--log-every", "2", "--out", dir, "--epochs"}
	metrics, checkpoints := filepath.Join(dir, "metrics.jsonl"), filepath.Join(dir, "checkpoints")
	check := func(steps int) {
		t.Helper()
		var got map[string][][2]float32
		python(t, "torch", "events.py", nil, &got, dir)
		want := map[string][][2]float32{}
		for text := range bytes.Lines(Must(os.ReadFile(metrics))) {
			var line map[string]any
			OK(json.Unmarshal(text, &line))
			for key, tag := range map[string]string{
				"loss": "train/loss", "train_accuracy": "train/accuracy", "lr": "train/lr", "images_per_s": "train/images_per_s",
				"epoch_loss": "epoch/loss", "epoch_accuracy": "epoch/accuracy",
				"val_loss": "validation/loss", "accuracy": "validation/accuracy", "top5": "validation/top5",
			} {
				if x, ok := line[key].(float64); ok {
					want[tag] = append(want[tag], [2]float32{float32(line["step"].(float64)), float32(x)})
				}
			}
		}
		if len(want) != 9 || len(want["train/loss"]) != steps/2 || !reflect.DeepEqual(got, want) {
			t.Errorf("after %d steps, TensorBoard reads %v, want %v", steps, got, want)
		}
	}
	output(t, bounded(t, gaggle(), append(train, "1")...))
	check(10)

	// Putting the old checkpoints back makes sure that the killed run has logged steps which are not saved.
	old := t.TempDir()
	OK(os.CopyFS(old, os.DirFS(checkpoints)))
	killed := bounded(t, gaggle(), append(train, "1000000")...)
	OK(killed.Start())
	Eventually(t, "a fifth epoch", func() bool { return bytes.Contains(Must(os.ReadFile(metrics)), []byte(`"epoch":5`)) })
	OK(killed.Process.Kill())
	WantError(t, killed.Wait(), "killed")
	OK(os.RemoveAll(checkpoints))
	OK(os.CopyFS(checkpoints, os.DirFS(old)))
	output(t, bounded(t, gaggle(), append(train, "3")...))
	check(30)
}
