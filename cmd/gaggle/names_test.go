package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

// constantModel writes the weights of a ConvNet whose last layer always gives some scores.
func (s *shell) constantModel(file string, scores ...float32) {
	n := len(scores)
	weights := Must(Must(models.New(models.Architecture{Name: "convnet", Classes: n, LayerSize: 2}, 1)).Net.Weights())
	weights["out.weight"], weights["out.bias"] = tensor.Of(make([]float32, 2*n), n, 2), tensor.Of(scores, n)
	OK(safetensors.WriteFile(s.path(file), weights))
}

// classFolders writes an image for each name.
func (s *shell) classFolders(dir string, names ...string) {
	for row, name := range names {
		WriteFile(s.path(fmt.Sprintf("%s/%s/%d.png", dir, name, row)), Stripes(len(names)).PNG(row))
	}
}

func TestFoldersMatchByNumberAndInAnySpelling(t *testing.T) {
	s := newShell(t)
	s.constantModel("net.safetensors", 0, 0, 0, 1)
	WriteFile(s.path("labels.txt"), []byte("crane\nheron\ncrane\ncaf\u00e9\n"))
	s.run("models import net.safetensors --labels labels.txt --name birds --model-dir m")

	s.classFolders("numbered", "03")
	s.classFolders("spelled", "cafe\u0301", "caf\u00e9")
	for _, dir := range []string{"numbered", "spelled"} {
		if r := s.result("eval m/birds --data " + dir); r.Accuracy != 1 {
			t.Errorf("%s scored %v", dir, r.Accuracy)
		}
	}
	s.classFolders("repeated", "crane", "heron")
	s.fails("eval m/birds --data repeated", 1, "ambiguous, since several classes have it: crane")
	s.fails("train --init m/birds --data repeated --out run", 1, "ambiguous")
}

func TestNamesThatAreNotUTF8StayTheirOwnClasses(t *testing.T) {
	s := newShell(t)
	if err := os.Mkdir(s.path("\xe9"), 0o700); err != nil {
		t.Skip("the file system takes only UTF-8")
	}
	s.classFolders("first", "caf\xe8", "caf\xe9")
	s.classFolders("second", "caf\xe9")
	s.run("data pack first --out shards")
	s.run("data pack second --out shards --append")
	s.run("train --data shards --epochs 1 --out one")
	s.run("train --init one --data second --epochs 1 --out two")
	if got := Must(models.ReadInfo(s.path("two"))).Labels; !slices.Equal(got, []string{`caf\xe8`, `caf\xe9`}) {
		t.Errorf("the classes are %q", got)
	}
}

func TestOneLogitIsServedAndTrainedAsTwoClasses(t *testing.T) {
	s := newShell(t)
	s.constantModel("net.safetensors", 2)
	WriteFile(s.path("labels.txt"), []byte("dog\n"))
	s.classFolders("pets", "dog", "wolf")
	s.run("models import net.safetensors --labels labels.txt --name dogs --model-dir m")

	const sigmoid = 0.880797
	p := s.result("predict m/dogs pets/dog/0.png --top 5")
	if p.Label != "dog" || len(p.Top) != 2 || math.Abs(p.Top[0].Probability-sigmoid) > 1e-5 {
		t.Errorf("predicted %+v", p)
	}
	loss := -math.Log(sigmoid*(1-sigmoid)) / 2
	if r := s.result("eval m/dogs --data pets"); r.Accuracy != 0.5 || math.Abs(r.Loss-loss) > 1e-4 {
		t.Errorf("scored %+v", r)
	}
	_, server := s.listening("serve --model-dir m")
	if q := s.result("query 0 --data pets --url " + server.URL); q.Response != 1 || !q.Correct {
		t.Errorf("the server answered %+v", q)
	}

	s.run("train --init m/dogs --data pets --epochs 1 --lr 1e-9 --out run")
	if p := s.result("predict run pets/dog/0.png --top 2"); p.Label != "dog" || math.Abs(p.Top[0].Probability-sigmoid) > 1e-5 {
		t.Errorf("after training, predicted %+v", p)
	}
}

func TestTrainingStartsFromOneOfTwoEncoders(t *testing.T) {
	s := newShell(t)
	weights := map[string]tensor.Tensor{"module.queue": tensor.Of([]float32{0}, 1)}
	encoder := Must(models.New(models.Architecture{Name: "mobilenetv3_small_075", Backbone: true}, 1))
	for _, prefix := range []string{"module.query.", "module.key."} {
		for name, w := range Must(encoder.Net.Weights()) {
			weights[prefix+name] = w
		}
		weights[prefix+"classifier.0.weight"] = tensor.Of(make([]float32, 2*1024), 2, 1024)
		weights[prefix+"classifier.2.weight"] = tensor.Of(make([]float32, 2*2), 2, 2)
	}
	OK(safetensors.WriteFile(s.path("moco.safetensors"), weights))
	s.classFolders("pets", "cat", "dog", "fox")

	const command = "train --init moco.safetensors --model mobilenetv3_small_075 --data pets --image-size 32 --epochs 1 --out run"
	s.fails(command, 1, "--rename key.= or --rename query.=")
	said := s.run(command + " --rename module.query.=").stderr.String()
	if !strings.Contains(said, "classifier.*, key.*, queue.") || !strings.Contains(said, "new, with 3 classes") {
		t.Errorf("it said %q", said)
	}
}
