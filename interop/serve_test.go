package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// postOK sends a body that must get 200, and returns the reply.
func postOK(t *testing.T, url string, body []byte) []byte {
	t.Helper()
	response := Must(http.Post(url, "", bytes.NewReader(body)))
	defer response.Body.Close()
	reply := Must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s answered %s: %s", url, response.Status, reply)
	}
	return reply
}

// metric returns the first value of one of a server's metrics.
func metric(address, name string) float64 {
	response := Must(http.Get(address + "/metrics"))
	defer response.Body.Close()
	line := regexp.MustCompile(`(?m)^` + name + `\S* (.*)$`).FindSubmatch(Must(io.ReadAll(response.Body)))
	return Must(strconv.ParseFloat(string(line[1]), 64))
}

func TestAServedEncoder(t *testing.T) {
	need(t, Err(peers.Python(t.Context(), "triton")))
	var path string
	cases := t.TempDir()
	python(t, "zoo", "encoder.py", nil, &path, cases)
	t.Setenv("GOGC", "10") // so that the server's memory shows what it keeps, and not its garbage
	address, _ := startPages(t, "serve", path)

	t.Run("gives Triton's client the answers of ONNX Runtime", func(t *testing.T) {
		var got struct {
			Errors  []float64
			Refusal string
		}
		python(t, "triton", "triton_encoder.py", nil, &got, strings.TrimPrefix(address, "http://"), cases)
		rows, batches := metric(address, "gaggle_batch_size_sum"), metric(address, "gaggle_batch_size_count")
		t.Logf("%v rows in %v batches differ by up to %.2g of the largest output", rows, batches, slices.Max(got.Errors))
		if len(got.Errors) != 48 || slices.Max(got.Errors) > 1e-4 {
			t.Errorf("the errors are %v", got.Errors)
		}
		if !strings.Contains(got.Refusal, "[400]") || !strings.Contains(got.Refusal, "30522") {
			t.Errorf("an ID out of range got %q", got.Refusal)
		}
	})

	t.Run("does not grow with ever-new shapes", func(t *testing.T) {
		// Each length comes once, and long ones are spread evenly, so growth can only come from their number.
		var resident []float64
		for i := range 240 {
			length := 1 + 91*i%240
			var inputs []string
			for _, name := range []string{"input_ids", "attention_mask", "token_type_ids"} {
				const layout = `{"name":%q,"datatype":"INT64","shape":[1,%d],"data":[%s1]}`
				inputs = append(inputs, fmt.Sprintf(layout, name, length, strings.Repeat("1,", length-1)))
			}
			body := `{"parameters":{"binary_data_output":true},"inputs":[` + strings.Join(inputs, ",") + "]}"
			postOK(t, address+"/v2/models/model/infer", []byte(body))
			if i%20 == 19 {
				resident = append(resident, metric(address, "process_resident_memory_bytes")/1e6)
			}
		}
		t.Logf("after each 20 shapes, the server holds %.0f MB", resident)
		if last := resident[len(resident)-1]; last > 1.25*slices.Max(resident[:4]) {
			t.Error("it grows")
		}
	})
}

func TestANetworkWrittenInGoIsServedWithoutItsSource(t *testing.T) {
	network := nn.Sequential{
		&nn.Conv2d{In: 1, Out: 8, Kernel: 3}, nn.Func(nn.Value.ReLU), nn.Func(nn.Value.Flatten), &nn.Linear{In: 8 * 6 * 6, Out: 5},
	}
	m := Must(models.Custom("mine", network, vision.Preprocess{Crop: 8, Mean: []float64{0.5}, Std: []float64{0.25}}, 1))
	dir := filepath.Join(t.TempDir(), "mine")
	OK(m.Save(dir))
	address, _ := startPages(t, "serve", dir)

	var image vision.Image
	OK(vision.Decode(&image, Stripes(0).PNG(3)))
	want := Must(m.Predict(&image))[0]
	var got struct {
		Result        []int
		Probabilities []float32
	}
	OK(json.Unmarshal(postOK(t, address+"/mine", Stripes(0).PNG(3)), &got))
	if got.Result[0] != want.Class || got.Probabilities[0] != float32(want.Probability) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAServedBackboneEmbedsAPhoto(t *testing.T) {
	need(t, Err(peers.Python(t.Context(), "zoo"))) // where that is installed, models may be downloaded
	const spec = "hf://facebook/dinov2-small"
	m, photo := Must(models.Open(t.Context(), spec, models.OpenConfig{})), Stripes(0).PNG(3)
	var image vision.Image
	OK(vision.Decode(&image, photo))
	runner := Must(m.Net.Runner(nn.PlanConfig{}))
	defer runner.Close()
	name := m.Net.Signature().Outputs[0].Name
	want := Must(tensor.Values[float32](Must(runner.Run(Must(m.Inputs(&image))))[name]))

	address, _ := startPages(t, "serve", spec)
	var got struct{ Outputs map[string][][]float32 }
	OK(json.Unmarshal(postOK(t, address+"/dinov2-small", photo), &got))
	if embedding := got.Outputs[name][0]; len(embedding) != 384 || !slices.Equal(embedding, want) {
		t.Errorf("got %v, want %v", embedding, want)
	}
}

func TestServerPageOfOtherModels(t *testing.T) {
	needChromium(t)
	r := registry.Registry{Dir: t.TempDir()}
	publish := func(kind models.Kind, preprocess vision.Preprocess) {
		var b graph.Builder
		x := b.Input(markup, tensor.F32, []int{graph.Unknown, 1, 4, 4}, nil)
		b.Output(strings.Repeat("long", 30), b.Add(graph.Log, nil, x), nil)
		b.Output("total", b.Add(graph.ReduceSum, false, x, b.Ints(0, 1, 2, 3)), nil)
		info := models.Info{Architecture: models.Architecture{Name: "onnx"}, Kind: kind, Preprocess: preprocess}
		m := &models.Model{Info: info, Net: Must(link.NewNet(&b.Graph, nil)).(*nn.Net)}
		Must(r.Publish(t.Context(), "model", m, registry.Rule{Force: true}))
	}
	publish(models.ImageModel, vision.Preprocess{Crop: 4, Mean: []float64{-1}, Std: []float64{1}})
	address, _ := startPages(t, "serve", "--model-dir", r.Dir)
	b := newBrowser(t, address+"/")
	b.sees("td", markup)
	b.upload(Stripes(1).PNG(0))
	b.sees(".glimpse", "1 × 1 × 4 × 4")
	b.sees(".glimpse", "total")
	b.fits("image-model")

	publish(models.TensorModel, vision.Preprocess{})
	b.sees(".title", "tensor model")
	b.sees("td", "any × 1 × 4 × 4")
	b.until(`!document.querySelector(".drop").checkVisibility()`)
	b.fits("tensor-model")
	if reply := b.runCurl(); !strings.Contains(reply, `"name":"total"`) {
		t.Errorf("curl got %s", reply)
	}
}
