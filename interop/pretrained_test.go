package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/serve"
)

type prediction struct {
	File, Label string
	Scores      []float64
}

// matchLibraries compares gaggle predict with each library's own answers, and returns those.
// A spec is a library, and a model's name or folder.
func matchLibraries(t *testing.T, prefix string, specs [][2]string) (theirs [][]prediction) {
	python(t, "zoo", "pretrained.py", specs, &theirs, "predict", t.TempDir())
	for i, spec := range specs {
		args := []string{"predict", "--json", prefix + spec[1]}
		for _, want := range theirs[i] {
			args = append(args, want.File)
		}
		lines := json.NewDecoder(bytes.NewReader(output(t, bounded(t, gaggle(), args...))))
		for _, want := range theirs[i] {
			var got struct {
				prediction
				Outputs []struct{ Data []float64 }
			}
			OK(lines.Decode(&got))
			if len(got.Outputs) == 1 { // a backbone's embedding
				got.Scores = got.Outputs[0].Data
			}
			distance := farthest(got.Scores, want.Scores)
			t.Logf("%s on %s: %q, with outputs that differ by %.2g", filepath.Base(spec[1]), filepath.Base(got.File), got.Label, distance)
			if distance > 1e-3 || got.Label != want.Label {
				t.Errorf("%s gives %q", spec[0], want.Label)
			}
		}
	}
	return theirs
}

func farthest(got, want []float64) (distance float64) {
	if len(got) != len(want) || len(want) == 0 {
		return math.Inf(1)
	}
	for i := range want {
		distance = max(distance, math.Abs(got[i]-want[i]))
	}
	return distance
}

func TestPublishedModelsGiveTheirLibrarysAnswers(t *testing.T) {
	need(t, Err(peers.Python(t.Context(), "zoo")))
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	specs := [][2]string{
		{"timm", "timm/resnet50.a1_in1k"},
		{"transformers", "microsoft/resnet-50"},
		{"timm", "timm/resnet18.a1_in1k"},
		{"transformers", "google/vit-base-patch16-224"},
		{"transformers", "facebook/dinov2-small"},
	}

	// Gaggle downloads the models, and then both sides read them from the cache that it filled.
	for _, spec := range specs {
		Must(models.Open(t.Context(), "hf://"+spec[1], models.OpenConfig{}))
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	theirs := matchLibraries(t, "hf://", specs)

	// A registry keeps all that the answers depend on.
	r := registry.Registry{Dir: t.TempDir()}
	output(t, bounded(t, gaggle(), "models", "import", "hf://microsoft/resnet-50", "--model-dir", r.Dir))
	server := Must(serve.New(r, serve.Config{}))
	defer server.Close()
	want, reply := theirs[1][0], httptest.NewRecorder()
	server.ServeHTTP(reply, httptest.NewRequest("POST", "/resnet-50", bytes.NewReader(Must(os.ReadFile(want.File)))))
	var got struct {
		Labels        []string
		Probabilities []float64
	}
	OK(json.Unmarshal(reply.Body.Bytes(), &got))
	total := 0.0
	for _, score := range want.Scores {
		total += math.Exp(score - slices.Max(want.Scores))
	}
	if !slices.Equal(got.Labels, []string{want.Label}) || farthest(got.Probabilities, []float64{1 / total}) > 1e-5 {
		t.Errorf("the server answers %s, and transformers %q with probability %v", reply.Body, want.Label, 1/total)
	}
}

func TestSavedModelsOfTimmAndTransformers(t *testing.T) {
	dir := t.TempDir()
	var specs [][2]string
	python(t, "zoo", "pretrained.py", nil, &specs, "save", dir)
	matchLibraries(t, "", specs)

	photos := filepath.Join(dir, "photos")
	for row := range 16 {
		WriteFile(filepath.Join(photos, []string{"cat", "dog"}[row%2], fmt.Sprint(row, ".png")), Stripes(16).PNG(row))
	}
	for _, from := range []string{"small", "backbone"} {
		t.Run("transformers loads what is trained from "+from, func(t *testing.T) {
			out := filepath.Join(t.TempDir(), "tuned")
			output(t, bounded(t, gaggle(), "train", "--init", filepath.Join(dir, from), "--data", photos, "--epochs", "1", "--out", out))
			m := Must(models.Load(out))
			if !slices.Equal(m.Labels, []string{"cat", "dog"}) || !bytes.Contains(Must(os.ReadFile(out+"/model.json")), []byte(`"format": 2`)) {
				t.Fatalf("the trained model is %+v", m.Info)
			}

			var e data.Example
			OK(Stripes(1).Read(t.Context(), 0, &e))
			input := make([]float32, 3*m.Preprocess.Crop*m.Preprocess.Crop)
			OK(m.Preprocess.Apply(input, &e.Image))
			var got, want []float64
			for _, score := range Must(m.Predict(&e.Image))[0].Scores {
				got = append(got, float64(score))
			}
			c := map[string]any{"Like": filepath.Join(dir, from), "Classes": 2, "Weights": out + "/model.safetensors", "Input": input}
			python(t, "zoo", "pretrained.py", c, &want, "reload", dir)
			if farthest(got, want) > 1e-3 {
				t.Errorf("Gaggle gives %v, and transformers %v", got, want)
			}
		})
	}
}
