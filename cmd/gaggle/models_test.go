package main

import (
	"os"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor/npy"
)

func TestNamesInARegistry(t *testing.T) {
	s := newShell(t)
	const architecture = "mobilenetv3_small_050"
	OK(Must(models.New(models.Architecture{Name: architecture, Classes: 2}, 1)).Save(s.path("own")))
	WriteFile(s.path("pets.v1/model.safetensors"), s.weights("own"))
	WriteFile(s.path("pets.v1/config.json"), []byte(`{"architecture": "`+architecture+`"}`))
	s.prints("models import pets.v1 --model-dir r", "of pets.v1 is live")
	s.prints("models import own --model-dir r", "of "+architecture+" is live")
	for _, command := range []string{"promote 1", "rollback", "prune"} {
		s.fails("models "+command+" --model-dir r", 1, architecture+", pets.v1 with --name")
	}
	s.run("models import own --model-dir r --name mnist")
	s.prints("models promote 1 --model-dir r", "of mnist is live")
}

func TestMistakesInNamingAModel(t *testing.T) {
	s := newShell(t)
	s.photos()
	for _, dir := range []string{"one", "two"} {
		OK(os.Mkdir(s.path(dir), 0o777))
		s.lookUp(dir + "/a.onnx")
	}
	s.run("models export one -o two/b.ONNX")
	wide := Must(nn.New(nn.Func(nn.Value.ReLU), nn.Config{Input: []int{3, 4, 6}}))
	OK(onnx.WriteFile(s.path("wide.onnx"), &onnx.Model{Net: wide}))

	for line, want := range map[string]string{
		"models show timm/resnet50.a1_in1k":                "write hf://timm/resnet50.a1_in1k\n",
		"models show https://huggingface.co/a/b/tree/main": "write hf://a/b\n",
		"models show one/absent":                           "or directory\n",
		"predict photos/a.png one":                         "is an image",
		"models show two":                                  "name one of a.onnx, b.ONNX",
		"predict wide.onnx photos":                         "3, 4, 6], and images need",
		"models export one/a.onnx -o ./one/a.onnx":         "own file",
		"models export one -o one/a.onnx":                  "own file",
	} {
		s.fails(line, 1, want)
	}
	s.fails("models export one -o x.safetensors", 2, "ends in .onnx")
	s.prints("bench infer wide.onnx --seconds 0", "wide.onnx infer")
	s.fails("bench infer wide.onnx --model convnet", 2, "unexpected argument")
}

func TestEachRowOfOutputsHasItsFile(t *testing.T) {
	s := newShell(t)
	s.imageNet("m.onnx", nn.Func(nn.Value.Tanh))
	WriteFile(s.path("a.png"), []byte("damaged"))
	WriteFile(s.path("b.png"), Stripes(1).PNG(0))
	const line = "predict m.onnx a.png b.png --outputs x.npz"
	if p := s.start(line); p.status() != 1 || !strings.Contains(p.stderr.String(), "--csv") {
		t.Errorf("got status %d and %q", p.status(), &p.stderr)
	}
	s.start(line + " --csv x.csv").status()
	table := strings.Join(strings.Fields(string(Must(os.ReadFile(s.path("x.csv"))))), " ")
	if rows := Must(npy.ReadArchiveFile(s.path("x.npz")))["output"]; table != "file b.png" || rows.String() != "float32[1 10]" {
		t.Errorf("wrote %v, and the table %q", rows, table)
	}
}

func TestADescriptionSaysEachThingOnce(t *testing.T) {
	s := newShell(t)
	s.imageNet("m.onnx", nn.Func(nn.Value.Softmax))
	WriteFile(s.path("labels.txt"), []byte("a, b\nc\nd\ne\nf\ng\nh\ni\nj\nk\n"))
	s.prints("models show m.onnx --labels labels.txt --squash", `Labels: "a, b", c,`, "squash to 8×8, mean")
	for _, line := range []string{"models show m.onnx", "models import m.onnx --model-dir r"} {
		p := s.run(line)
		if text := p.stderr.String() + p.stdout.String(); strings.Count(text, "crop to") != 1 || !strings.Contains(text, "assumed") {
			t.Errorf("%s printed %q", line, text)
		}
	}
}
