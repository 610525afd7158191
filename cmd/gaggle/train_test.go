package main

import (
	"bytes"
	"image"
	"image/png"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func (s *shell) weights(dir string) []byte {
	return Must(os.ReadFile(s.path(dir + "/model.safetensors")))
}

func TestThreadsNeverChangeTheFile(t *testing.T) {
	s := newShell(t)
	const train = "train --data sample --batch_size 200 --max-steps 20 --seed 5 "
	s.run(train + "--threads 1 --out one")
	s.run(train + "--threads 2 --out two")
	s.run(train + "--seed 6 --out other")
	s.run("train --data sample --init one/model.safetensors --lr 0 --max-steps 2 --out copy")
	if one := s.weights("one"); !bytes.Equal(one, s.weights("two")) || !bytes.Equal(one, s.weights("copy")) || bytes.Equal(one, s.weights("other")) {
		t.Error("the files should differ by seed alone")
	}
}

func TestTwoProcessesMatchOne(t *testing.T) {
	s := newShell(t)
	const train = "train --model convnet --data sample --val sample --batch-size 33 --max-steps 20 --out "
	want := s.result(train + "one")
	launched := s.run("run -n 2 -- gaggle " + train + "two --json")
	s.env = append(s.env, "GAGGLE_TRANSPORT=tcp")
	s.run("run -n 2 -- gaggle " + train + "tcp")

	if got := launched.lines(); len(got) != 1 || got[0].Steps != 20 || got[0].Samples != 660 || math.Abs(got[0].Loss-want.Loss) > 1e-5 {
		t.Errorf("two ranks print %+v, want %+v", got, want)
	}
	if !bytes.Equal(s.weights("two"), s.weights("tcp")) {
		t.Error("the transport changed the weights")
	}
	two := Must(safetensors.ReadFile(s.path("two/model.safetensors")))
	for name, one := range Must(safetensors.ReadFile(s.path("one/model.safetensors"))) {
		if !slices.EqualFunc(Must(tensor.Values[float32](one)), Must(tensor.Values[float32](two[name])), func(a, b float32) bool { return max(a-b, b-a) <= 1e-4 }) {
			t.Errorf("%s differs by more than 1e-4", name)
		}
	}

	if p := s.start("run -n 2 -- gaggle train --data absent --out x"); p.status() != 1 || !strings.Contains(p.stderr.String(), `"absent" does not exist`) {
		t.Errorf("a failed job gave status %d and %s", p.status(), &p.stderr)
	}
}

func TestTrainEvalPredictAndImport(t *testing.T) {
	s := newShell(t)
	Stripes(300).WriteIDX(s.path("stripes"), nil)
	epochs := s.run("train --data stripes --val stripes --layer-size 16 --epochs 4 --out m --json").lines()
	last, eval := epochs[len(epochs)-1], s.result("eval m --data stripes")
	if len(epochs) != 4 || last.Steps != 40 || last.Accuracy < 0.95 || eval.Accuracy != last.Accuracy || eval.Samples != 300 {
		t.Errorf("training printed %+v, and eval %+v", epochs, eval)
	}

	var e data.Example
	var file bytes.Buffer
	OK(Stripes(0).Read(t.Context(), 7, &e))
	OK(png.Encode(&file, &image.Gray{Pix: e.Image.Pix, Stride: 28, Rect: image.Rect(0, 0, 28, 28)}))
	WriteFile(s.path("7.png"), file.Bytes())
	first, second := s.result("models import m --model-dir r"), s.result("models import m/model.safetensors --model-dir r")
	p := s.start("predict r/mnist absent.png 7.png --json")
	if p.status() != 1 || !strings.Contains(p.stderr.String(), "absent.png") {
		t.Errorf("a missing image gave status %d and %q", p.status(), &p.stderr)
	}
	if got := p.lines()[0]; got.File != "7.png" || got.Class != e.Label || len(got.Scores) != 10 || !first.Live || second.Live {
		t.Errorf("predicted %+v, want class %d, after imports %+v and %+v", got, e.Label, first, second)
	}
	if promoted, back := s.result("models promote 2 --model-dir r"), s.result("models rollback --model-dir r"); promoted.Version != 2 || back.Version != 1 {
		t.Errorf("promoted %+v, and rolled back to %+v", promoted, back)
	}
}

func TestBench(t *testing.T) {
	s := newShell(t)
	for _, kind := range []string{"train", "infer"} {
		if r := s.result("bench " + kind + " --batch-size 3 --seconds 0"); r.Rate <= 0 {
			t.Errorf("%s: got %+v", kind, r)
		}
	}
	lines := s.run("bench allreduce -n 3 --bytes 4,40000 --algorithm ring --json").lines()
	if len(lines) != 2 || lines[1].Ranks != 3 || lines[1].Bytes != 40000 || lines[1].Us <= 0 {
		t.Errorf("allreduce: got %+v", lines)
	}
}
