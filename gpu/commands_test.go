package gpu

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/proc/nvidia"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

// A shell runs this binary as the command, in a folder that has the dataset "d" and the file "image.png".
type shell struct {
	*testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) *shell {
	s := &shell{t, t.TempDir(), append(append(os.Environ(), asCommand+"=1"), env...)}
	Stripes(60).WriteIDX(filepath.Join(s.dir, "d"), nil)
	WriteFile(filepath.Join(s.dir, "image.png"), Stripes(1).PNG(0))
	return s
}

func (s *shell) command(line string) *exec.Cmd {
	self := Must(os.Executable())
	args := strings.Fields(line + " --json")
	for i := range args {
		if args[i] == "gaggle" {
			args[i] = self
		}
	}
	cmd := exec.CommandContext(s.Context(), self, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

type result struct {
	Loss        float32
	Accuracy    float64
	Scores      []float32
	Device, URL string
	Response    int
	Class       int
}

// run checks a command's status and what it says on standard error, and returns its result.
func (s *shell) run(line string, status int, says ...string) (r result) {
	s.Helper()
	var stderr bytes.Buffer
	cmd := s.command(line)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != status {
		s.Fatalf("%s: %v, want status %d: %s", line, err, status, &stderr)
	}
	for _, text := range says {
		if !strings.Contains(stderr.String(), text) {
			s.Errorf("%s says %q, want %q", line, &stderr, text)
		}
	}
	for line := range bytes.Lines(stdout) {
		OK(json.Unmarshal(line, &r))
	}
	return r
}

func (s *shell) weights(path string) tensors {
	return weights(Must(models.Load(filepath.Join(s.dir, path))))
}

const usingGPU = "Using cuda:0."

func TestCommandsMatchTheCPU(t *testing.T) {
	s, g := newShell(t), newGauge(t)
	s.run("train --data d --out cpu --device cpu", 0)
	s.run("train --data d --out gpu", 0, usingGPU)
	s.run("run -n 2 -- gaggle train --data d --out ranks --device cuda", 0, usingGPU)
	g.tensors("weights", "train", s.weights("gpu"), s.weights("cpu"))
	g.tensors("weights", "run", s.weights("ranks"), s.weights("cpu"))

	got, want := s.run("eval cpu --data d --device cuda:0", 0, usingGPU), s.run("eval cpu --data d --device cpu", 0)
	g.values("scores", "eval", []float32{got.Loss, float32(got.Accuracy)}, []float32{want.Loss, float32(want.Accuracy)}, 0)
	got, want = s.run("predict gpu image.png --device cuda", 0, usingGPU), s.run("predict gpu image.png --device cpu", 0)
	g.values("outputs", "predict", got.Scores, want.Scores, 0)
	for _, kind := range []string{"train", "infer"} {
		if r := s.run("bench "+kind+" --seconds 0.01", 0, usingGPU); r.Device != "cuda:0" {
			t.Errorf("bench %s ran on %q", kind, r.Device)
		}
	}

	s.run("models import gpu --model-dir models", 0)
	var stderr bytes.Buffer
	var listening result
	server := s.command("serve --model-dir models --addr 127.0.0.1:0 --device cuda")
	server.Stderr = &stderr
	stdout := bufio.NewReader(Must(server.StdoutPipe()))
	OK(server.Start())
	OK(json.Unmarshal(Must(stdout.ReadBytes('\n')), &listening))
	if r := s.run("query 0 --data d --url "+listening.URL, 0); r.Response != want.Class {
		t.Errorf("the server answers %d, want %d", r.Response, want.Class)
	}
	OK(server.Process.Signal(os.Interrupt))
	if err := server.Wait(); err != nil || !strings.Contains(stderr.String(), usingGPU) {
		t.Errorf("the server ended with %v, and said %q", err, &stderr)
	}
}

func TestTrialsMatchTheCPU(t *testing.T) {
	s, g := newShell(t, "CUDA_VISIBLE_DEVICES="+append(nvidia.Visible(), "0")[0]), newGauge(t)
	const tune = "tune --data d --trials 2 --epochs 2 --scheduler none "
	s.run(tune+"--model-dir cpu --device cpu", 0)
	s.run(tune+"--model-dir together --device cuda", 0, usingGPU)
	s.run(tune+"--model-dir apart --device cuda --gpus 0.5 --out search", 0)
	g.tensors("weights", "in one process", s.weights("together/mnist/1"), s.weights("cpu/mnist/1"))
	g.tensors("weights", "in processes of their own", s.weights("apart/mnist/1"), s.weights("cpu/mnist/1"))
	logs := Must(filepath.Glob(filepath.Join(s.dir, "search/logs/*")))
	for _, path := range logs {
		if text := string(Must(os.ReadFile(path))); !strings.Contains(text, usingGPU) || !strings.Contains(text, "memory_fraction:0.45") {
			t.Errorf("a trial says %q", text)
		}
	}
	if len(logs) != 2 {
		t.Errorf("the logs are %v", logs)
	}
	s.run(tune+"--model-dir together --device cuda --seed 1", 0, usingGPU) // which scores the live model too
	s.run(tune+"--model-dir x --device cuda:0 --gpus 0.5", 2, "--gpus deals out the GPUs")
}

func TestWithoutAGPU(t *testing.T) {
	s := newShell(t, asCommand+"=as built", "CUDA_VISIBLE_DEVICES=")
	s.run("train --data d --out m", 0, `Using the CPU, since there is no usable GPU: CUDA_VISIBLE_DEVICES is ""`)
	s.run("models import m --model-dir models", 0)
	for _, line := range []string{
		"train --data d --out x", "tune --data d --model-dir x", "eval m --data d", "predict m image.png",
		"serve --model-dir models --addr 127.0.0.1:0", "bench train", "bench infer",
	} {
		s.run(line+" --device cuda", 1, "--device cuda: no usable GPU")
	}

	broken := WriteFile(filepath.Join(s.dir, pluginFile), []byte("not a library"))
	s.env = append(s.env, "CUDA_VISIBLE_DEVICES=0", pluginVariable+"="+broken)
	s.run("eval m --data d --device cuda:1", 1, "there is no GPU 1")
	s.run("eval m --data d", 1, "opening cuda:0 with "+broken, "--device cpu would do without the GPU")
	s.run("eval m --data d --device cpu", 0)
}
