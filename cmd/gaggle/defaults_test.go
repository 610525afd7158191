package main

import (
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

func TestHeadRate(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	s.addClass("d", "cat", 1, 0, 20)
	s.addClass("d", "dog", 4, 0, 20)
	s.run("train --init first --data d --epochs 1 --out start")

	const train = "train --init start --data d --epochs 1 --lr 0 --out tuned --head-lr "
	s.night(train+"0.1", "(0.1 for the last layer)")
	if layers := s.differingLayers("start", "tuned"); !slices.Equal(layers, []string{"out"}) {
		t.Errorf("these layers have changed: %q", layers)
	}
	s.fails(train+"0.2", 1, "lr of out.bias is 0.1")
	s.fails(train+"0", 2, "above 0")
}

func TestDefaultsOfAnImportedModel(t *testing.T) {
	s := newShell(t)
	OK(Must(models.New(models.Architecture{Name: "convnet"}, 1)).Export(s.path("net.onnx")))
	s.addClass("d", "cat", 1, 0, 40)
	s.addClass("d", "dog", 4, 0, 40)
	s.night("train --init net.onnx --data d --out tuned", "Training with AdamW")
	if r := s.result("eval tuned --data d"); r.Accuracy < 0.9 {
		t.Errorf("got %+v", r)
	}

	s.night("tune --init net.onnx --data d --model-dir r --name n --smoke-test --weight-decay 0", "Trials train with AdamW")
	c := Must(models.ReadInfo(s.path("r/n/1"))).Config
	if c["head_lr"] == nil || c["weight_decay"] != 0.0 || c["momentum"] != nil {
		t.Errorf("the search drew %v", c)
	}
}
