package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data/source"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/retrain"
	"github.com/gaggle-ml/gaggle/vision"
)

func smallNetwork() *models.Model {
	layers := nn.Sequential{
		nn.Func(nn.Value.Flatten), &nn.Linear{In: 28 * 28, Out: 8}, nn.Func(nn.Value.ReLU), &nn.Linear{In: 8, Out: 10},
	}
	grey := vision.Preprocess{Crop: 28, Mean: []float64{0.5}, Std: []float64{0.25}}
	return Must(models.Custom("small", layers, grey, 0))
}

// A program's usual space is built from the model's traits, and the command's from those and its flags.
func TestAProgramFindsTheCommandsWinner(t *testing.T) {
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	s := &shell{t, t.TempDir(), append(os.Environ(), asCommand+"=1")}
	d := Must(source.Open(t.Context(), Stripes(100).WriteIDX(s.path("d"), nil), source.Config{}))
	OK(smallNetwork().Save(s.path("small")))
	OK(Must(models.New(models.Architecture{Name: "convnet", LayerSize: 8}, 0)).Save(s.path("convnet")))

	for name, c := range map[string]retrain.Config{
		"adamw": {Init: s.path("small")},
		"sgd":   {Init: s.path("convnet")},
		"head":  {Init: s.path("small"), HeadOnly: true},
	} {
		line := "tune --data d --model-dir command --trials 2 --epochs 2 --repeatable --name " + name + " --init " + c.Init
		if c.HeadOnly {
			line += " --head-only"
		}
		s.run(line)
		c.Data, c.Registry, c.Name, c.Trials, c.Epochs = d, registry.Registry{Dir: s.path("program")}, name, 2, 2
		Must(retrain.Run(t.Context(), c))

		weights := "/" + name + "/1/model.safetensors"
		if !bytes.Equal(Must(os.ReadFile(s.path("command"+weights))), Must(os.ReadFile(s.path("program"+weights)))) {
			t.Errorf("%s: the weights differ", name)
		}
	}
}

func TestOnlyAFirstNightSaysThatItsNameIsTheDefault(t *testing.T) {
	s := newShell(t)
	Stripes(60).WriteIDX(s.path("d"), nil)
	OK(smallNetwork().Export(s.path("encoder.onnx")))
	for _, night := range []struct{ flags, name string }{
		{"", "mnist"},
		{"", ""},
		{"--from-existing", ""},
		{"--name mine", ""},
		{"--init encoder.onnx", "encoder"},
	} {
		said := s.run("tune --data d --model-dir m --smoke-test " + night.flags).stderr.String()
		line := night.name + ", which is the default: --name changes it"
		if strings.Contains(said, line) != (night.name != "") {
			t.Errorf("with %q, it said: %s", night.flags, said)
		}
	}
	if r := s.result("models import encoder.onnx --model-dir m"); r.Version != 2 {
		t.Errorf("importing the file gave version %d, so it has another name than the search's", r.Version)
	}
}
