package main

import (
	"os"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func TestQuantizedNights(t *testing.T) {
	s := newShell(t)
	const tune = "tune --data d --trials 2 --epochs 2 --repeatable --force "
	same := func(a, b string) bool {
		read := func(dir string) string { return string(Must(os.ReadFile(s.path(dir + "/model.safetensors")))) }
		return read(a) == read(b)
	}
	s.pets("d", 20)
	s.run(tune + "--layer-size 8 --model-dir plain")
	s.night(tune+"--layer-size 8 --model-dir r --quantize", "Best: trial")
	s.pets("d", 30)
	s.run(tune + "--from-existing --model-dir plain")
	const night = tune + "--from-existing --model-dir r --quantize "
	s.prints(night, "In int8 the accuracy is", "Version 2 of mnist is live")
	if !same("r/mnist/float/2", "plain/mnist/2") {
		t.Error("the second night did not train on from the float weights")
	}
	s.prints("models show r/mnist", "computes in int8")

	s.run("models rollback --model-dir r")
	if r := s.night(night, "version 2, which was rolled back"); r.Promoted || r.Version != 2 {
		t.Errorf("the night after the rollback gave %+v", r)
	}
	s.pets("d", 40)
	WriteFile(s.path("r/mnist/float/3/model.json"), []byte("as a kill left it"))
	r := s.night(night+"--head-only", "Continuing from version 1")
	if !r.Promoted || r.Comparison.Samples == 0 || Must(models.ReadInfo(s.path("r/mnist/3"))).Precision != models.Int8 {
		t.Errorf("a head-only night gave %+v", r)
	}
	s.pets("d", 50)
	s.night(tune+"--from-existing --model-dir r", "Version 3 is in int8, and the winner is in float32")
	s.run("models prune --model-dir r --keep 0")
	if left := s.glob("r/mnist/float/*"); len(left) != 1 || !strings.HasSuffix(left[0], "3") {
		t.Errorf("pruning left %v", left)
	}

	s.run("models import r/mnist/3 --model-dir r --promote")
	s.fails(night+"--head-only=false", 1, "version 5 of mnist has no float weights")
}

func TestQuantizingFacesTheGate(t *testing.T) {
	s := newShell(t)
	s.pets("d", 60)
	s.run("tune --data d --model-dir r --name pets --trials 2 --epochs 4 --layer-size 16")
	s.run("train --data d --out poor --layer-size 16 --epochs 1 --lr 1e-9")
	s.addClass("other", "cat", 0, 100, 120)
	s.addClass("other", "dog", 3, 100, 120)
	s.addClass("other", "fox", 6, 100, 120)

	const quantize = "models quantize --model-dir r --max-drop 1 "
	if r := s.night(quantize+"poor --name pets --data other", "worse overall"); r.Promoted || r.Version != 2 {
		t.Errorf("a poor model gave %+v", r)
	}
	if r := s.night(quantize+"poor --name pets --data d", "trained on every validation row"); r.Promoted {
		t.Errorf("a model that has seen every row gave %+v", r)
	}
	r := s.night(quantize+"r/pets --data d", "is live")
	if scored := s.result("eval r/pets --data other"); !r.Promoted || r.Accuracy < 0.9 || scored.Accuracy < 0.9 {
		t.Errorf("the live model gave %+v, and then scores %v", r, scored.Accuracy)
	}
	s.prints("models list --model-dir r", "int8")

	s.fails("models quantize r/pets --data d --out o", 1, "in int8 already")
	s.fails("models quantize poor --data d --out poor", 2, "would be lost")
	s.fails("models quantize poor --data d --out r/pets", 2, "part of a registry")
	s.fails("models quantize poor --out o", 2, "either --data or --inputs")
	s.fails("train --data d --init r/pets --out o", 1, "cannot be trained")

	x := make([]float32, 4*28*28)
	for i := range x {
		x[i] = float32(i % 13)
	}
	OK(safetensors.WriteFile(s.path("x.safetensors"), tensors{"input": tensor.Of(x, 4, 1, 28, 28)}))
	s.fails("models quantize poor --inputs x.safetensors --out o --max-drop 0", 1, "nothing was stored")
	if stored := s.glob("o/*"); stored != nil {
		t.Errorf("a refusal left %v", stored)
	}
	if r := s.night(quantize+"poor --name pets --inputs x.safetensors", "not compared"); r.Promoted {
		t.Errorf("with no labels, got %+v", r)
	}
	s.prints("bench infer poor --precision int8 --seconds 0.01", "int8:")
}
