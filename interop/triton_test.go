package interop

import (
	"log"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/serve"
	"github.com/gaggle-ml/gaggle/train"
)

func TestTritonsClient(t *testing.T) {
	m, r := Must(models.New(models.Architecture{Name: "convnet"}, 0)), registry.Registry{Dir: t.TempDir()}
	Must(train.Run(t.Context(), m, Stripes(200), train.Config{}))
	m.Labels = strings.Fields("a b c d e f g h i é")
	Must(r.Publish(t.Context(), "mnist", m, registry.Rule{}))
	server := Must(serve.New(r, serve.Config{Log: log.New(t.Output(), "", 0)}))
	defer server.Close()
	web := httptest.NewServer(server)
	defer web.Close()

	type outputs struct {
		ID, Version   string
		Scores        [][]float32
		Result        []int
		Probabilities []float32
		Labels        []string
	}
	var images [][]float32
	var files [][]byte
	want := outputs{ID: "seven", Version: "1"}
	for row := range 5 {
		e, values := &data.Example{}, make([]float32, 28*28)
		OK(Stripes(0).Read(t.Context(), row, e))
		OK(m.Preprocess.Apply(values, &e.Image))
		images, files = append(images, values), append(files, Stripes(0).PNG(row))
		p := Must(m.Predict(&e.Image))[0]
		want.Scores, want.Result = append(want.Scores, p.Scores), append(want.Result, p.Class)
		want.Probabilities, want.Labels = append(want.Probabilities, float32(p.Probability)), append(want.Labels, p.Label)
	}
	var got struct {
		Health     []bool
		Extensions []string
		Answers    map[string]outputs
		Half       outputs
		Errors     []string
	}
	python(t, "triton", "triton.py", map[string]any{"addr": web.Listener.Addr().String(), "images": images, "files": files}, &got)

	if !slices.Equal(got.Health, []bool{true, true, true, true, false, false}) || !slices.Equal(got.Extensions, []string{"binary_tensor_data"}) {
		t.Errorf("the checks of health gave %v, and the extensions are %v", got.Health, got.Extensions)
	}
	if len(got.Answers) != 15 || !slices.Equal(got.Half.Result, want.Result) {
		t.Errorf("got %d answers, and in FP16 %v, want %v", len(got.Answers), got.Half.Result, want.Result)
	}
	for how, answer := range got.Answers {
		if !reflect.DeepEqual(answer, want) {
			t.Errorf("%s: got %+v, want %+v", how, answer, want)
		}
	}
	if len(got.Errors) != 2 || !strings.Contains(got.Errors[0], "found shape [5][784]") || !strings.Contains(got.Errors[1], `no model is named "other"`) {
		t.Errorf("the errors are %q", got.Errors)
	}
}
