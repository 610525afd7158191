package main

import (
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

// resNet writes the weights of a ResNet-18 with three classes, less those of a layer, with a prefix on their names.
func (s *shell) resNet(file, prefix, without string) map[string]tensor.Tensor {
	weights := map[string]tensor.Tensor{}
	for name, w := range Must(Must(models.New(models.Architecture{Name: "resnet18", Classes: 3}, 1)).Net.Weights()) {
		if !strings.HasPrefix(name, without+".") {
			weights[prefix+name] = w
		}
	}
	OK(safetensors.WriteFile(s.path(file), weights))
	return weights
}

func TestAnImportedResNetPredictsAndIsServed(t *testing.T) {
	s := newShell(t)
	s.resNet("net.safetensors", "backbone.", "")
	WriteFile(s.path("labels.txt"), []byte("ant\r\nbee\r\ncow\r\n"))
	WriteFile(s.path("all/ant/0.png"), Stripes(1).PNG(0))

	const command = "models import net.safetensors --model-dir models"
	s.fails(command+" --rename backbone.= --model resnet34", 1, "look like those of resnet18")
	s.fails(command+" --mean 124,116,104", 2, "by 255")
	s.run(command + " --rename backbone.= --labels labels.txt --crop 32 --mean 0.5")
	s.fails("models import models/resnet18 --model-dir models --rename a=b", 1, "is for a file")

	p := s.result("predict models/resnet18 all/ant/0.png")
	if len(p.Scores) != 3 || p.Label != []string{"ant", "bee", "cow"}[p.Class] {
		t.Errorf("predicted %+v", p)
	}
	WriteFile(s.path("all/bee/0.png"), Stripes(2).PNG(1))
	_, server := s.listening("serve --model-dir models")
	if q := s.result("query 0 --data all --url " + server.URL); q.Response != p.Class {
		t.Errorf("the server answered %d, and predict %d", q.Response, p.Class)
	}
}

func TestFineTuningABackbone(t *testing.T) {
	s := newShell(t)
	first := s.resNet("net.safetensors", "", "fc")
	s.pets("pets", 2)
	s.run("models import net.safetensors --model-dir models")
	s.fails("eval models/resnet18 --data pets", 1, "classifier")

	p := s.run("train --init net.safetensors --data pets --classes 7 --image-size 32 --freeze conv1,bn1 --max-steps 1 --out tuned")
	if !strings.Contains(p.stderr.String(), "The last layer is new, with 7 classes") {
		t.Errorf("it said %s", &p.stderr)
	}
	tuned := Must(safetensors.ReadFile(s.path("tuned/model.safetensors")))
	for name, frozen := range map[string]bool{"conv1.weight": true, "bn1.running_mean": true, "layer1.0.conv1.weight": false} {
		if reflect.DeepEqual(tuned[name], first[name]) != frozen {
			t.Errorf("%s should be frozen: %v", name, frozen)
		}
	}
}

func TestTuningAResNetFromItsWeights(t *testing.T) {
	s := newShell(t)
	s.resNet("net.safetensors", "module.", "")
	s.pets("pets", 8)
	r := s.result("tune --data pets --model-dir models --smoke-test --init net.safetensors --image-size 32 --day 5 --optimizer adamw")
	if !r.Promoted || !slices.Equal(slices.Sorted(maps.Keys(r.Config)), []string{"batch_size", "lr", "weight_decay"}) || r.Config["weight_decay"] < 1e-3 {
		t.Errorf("the first night gave %+v", r)
	}
	r = s.result("tune --data pets --model-dir models --smoke-test --from-existing --lr 0.001 --batch-size 8")
	if r.Version != 2 || r.Config["lr"] != 0.001 || r.Config["batch_size"] != 8 {
		t.Errorf("the second night gave %+v", r)
	}
	if info := Must(models.ReadInfo(s.path("models/resnet18/2"))); info.Preprocess.Crop != 32 {
		t.Errorf("the second night's images are of %d", info.Preprocess.Crop)
	}
}

func TestBenchProfilesAResNet(t *testing.T) {
	s := newShell(t)
	for _, mode := range []string{"train", "infer"} {
		out := s.run("bench " + mode + " --model resnet18 --image-size 16 --batch-size 2 --seconds 0 --profile").stdout.String()
		if !strings.Contains(out, "GFLOP/S") || !strings.Contains(out, "layer4.1.conv2") {
			t.Errorf("%s printed %s", mode, out)
		}
	}
}

func TestABatchBeyondMemoryIsRefused(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says how much memory is available")
	}
	newShell(t).fails("bench train --model resnet18 --image-size 2048 --batch-size 65536", 1, "of memory")
}
