package interop

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/serve"
	"github.com/gaggle-ml/gaggle/train"
)

// clientOutputs is what a client of the Open Inference Protocol makes of a classifier's reply.
type clientOutputs struct {
	ID, Version   string
	Scores        [][]float32
	Result        []int
	Probabilities []float32
	Labels        []string
}

// serveStripes serves a classifier as "mnist". It returns a client's input, and the outputs that the client should get.
func serveStripes(t *testing.T) (input map[string]any, want clientOutputs) {
	m := Must(models.New(models.Architecture{Name: "convnet"}, 0))
	Must(train.Run(t.Context(), m, Stripes(200), train.Config{}))
	m.Labels = strings.Fields("a b c d e f g h i é")
	server := Must(serve.NewSingle("mnist", m, serve.Config{Log: log.New(t.Output(), "", 0)}))
	t.Cleanup(server.Close)
	web := httptest.NewServer(server)
	t.Cleanup(web.Close)

	var images [][]float32
	var files [][]byte
	want = clientOutputs{ID: "seven", Version: "1"}
	for row := range 5 {
		e, values := &data.Example{}, make([]float32, 28*28)
		OK(Stripes(0).Read(t.Context(), row, e))
		OK(m.Preprocess.Apply(values, &e.Image))
		images, files = append(images, values), append(files, Stripes(0).PNG(row))
		p := Must(m.Predict(&e.Image))[0]
		want.Scores, want.Result = append(want.Scores, p.Scores), append(want.Result, p.Class)
		want.Probabilities, want.Labels = append(want.Probabilities, float32(p.Probability)), append(want.Labels, p.Label)
	}
	return map[string]any{"addr": web.Listener.Addr().String(), "images": images, "files": files}, want
}

func wantAnswers(t *testing.T, answers map[string]clientOutputs, n int, want clientOutputs) {
	t.Helper()
	if len(answers) != n {
		t.Errorf("got %d answers, want %d", len(answers), n)
	}
	for how, answer := range answers {
		if !reflect.DeepEqual(answer, want) {
			t.Errorf("%s: got %+v, want %+v", how, answer, want)
		}
	}
}

func TestTritonsClient(t *testing.T) {
	input, want := serveStripes(t)
	var got struct {
		Health     []bool
		Extensions []string
		Answers    map[string]clientOutputs
		Classes    [2][5][]string // from JSON and from binary, for each row
		Half       clientOutputs
		Errors     []string
	}
	python(t, "triton", "triton.py", input, &got)

	healthy := slices.Equal(got.Health, []bool{true, true, true, true, false, false})
	if !healthy || !slices.Contains(got.Extensions, "binary_tensor_data") {
		t.Errorf("the checks of health gave %v, and the extensions are %v", got.Health, got.Extensions)
	}
	wantAnswers(t, got.Answers, 19, want)
	if !slices.Equal(got.Half.Result, want.Result) {
		t.Errorf("in FP16, got %v, want %v", got.Half.Result, want.Result)
	}
	for _, rows := range got.Classes {
		for row, classes := range rows {
			best := fmt.Sprintf("%v:%d:%s", slices.Max(want.Scores[row]), want.Result[row], want.Labels[row])
			if len(classes) != 2 || classes[0] != best {
				t.Errorf("row %d has the classes %q, want two, with %q first", row, classes, best)
			}
		}
	}
	errors := strings.Join(got.Errors, "\n")
	if !strings.Contains(errors, "found shape [5][784]") || !strings.Contains(errors, `no model is named "other"`) {
		t.Errorf("the errors are %q", got.Errors)
	}
}

func TestKServesClient(t *testing.T) {
	input, want := serveStripes(t)
	want.Version = "" // which the client drops
	var got struct {
		Health  []bool
		Answers map[string]clientOutputs
		Refusal string
	}
	python(t, "kserve", "kserve_client.py", input, &got)

	wantAnswers(t, got.Answers, 8, want)
	if !slices.Equal(got.Health, []bool{true, true, true, false}) || !strings.Contains(got.Refusal, "no model is named") {
		t.Errorf("the checks of health gave %v, and another name %q", got.Health, got.Refusal)
	}
}

// untrainedFolder saves a ConvNet, which a server will call "m".
func untrainedFolder(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "m")
	OK(Must(models.New(models.Architecture{Name: "convnet"}, 0)).Save(dir))
	return dir
}

func TestFetchFromAnotherOrigin(t *testing.T) {
	needChromium(t)
	blank := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html></html>") })
	allowed, other := httptest.NewServer(blank), httptest.NewServer(blank)
	defer allowed.Close()
	defer other.Close()
	t.Setenv("GAGGLE_SERVE_TOKEN", "secret")
	address, _ := startPages(t, "serve", untrainedFolder(t), "--cors", allowed.URL+"/", "--allow-host", "models.example")

	// The page draws a picture, and sends it as a file, in a form, in JSON, compressed, and with a wrong token.
	const script = `window.replies ??= (async () => {
		const canvas = document.createElement("canvas");
		const file = await new Promise((resolve) => canvas.toBlob(resolve));
		const form = new FormData();
		form.append("image", file);
		const packed = await new Response(file.stream().pipeThrough(new CompressionStream("gzip"))).blob();
		const post = (body, more) => fetch(%q, {method: "POST", body, headers: {Authorization: "Bearer secret", ...more}})
			.then(async (reply) => reply.status + " " + Object.keys(await reply.json())[0], () => "blocked");
		document.body.textContent = await Promise.all([
			post(file), post(form),
			post(JSON.stringify({images: [canvas.toDataURL()]}), {"Content-Type": "application/json"}),
			post(packed, {"Content-Encoding": "gzip"}), post(file, {Authorization: "Bearer wrong"}),
		]);
	})()`
	b := newBrowser(t, allowed.URL)
	b.expect(address)
	b.expect("Failed to load resource")
	b.until(script, address+"/m")
	b.sees("body", strings.Repeat("200 result,", 4)+"401 error")

	b.expect(other.URL)
	b.do(chromedp.Navigate(other.URL))
	b.until(script, address+"/m")
	b.sees("body", strings.Repeat("blocked,", 4)+"blocked")
}

func TestTheCommandsCheckHosts(t *testing.T) {
	model := untrainedFolder(t)
	for _, c := range []struct {
		args  []string
		other int // the status for a host that is not allowed
	}{
		{[]string{"dashboard", t.TempDir()}, 403},
		{[]string{"serve", model}, 200},
		{[]string{"serve", model, "--allow-host", "models.example"}, 403},
		{[]string{"dashboard", t.TempDir(), "--allow-host", "models.example", "--allow-host", "other.example"}, 200},
	} {
		address, stop := startPages(t, c.args...)
		for host, want := range map[string]int{"": 200, "localhost": 200, "other.example": c.other} {
			r := Must(http.NewRequest("GET", address, nil))
			r.Host = host
			response := Must(http.DefaultClient.Do(r))
			OK(response.Body.Close())
			if response.StatusCode != want {
				t.Errorf("%v: the host %q got %s, want %d", c.args, host, response.Status, want)
			}
		}
		stop()
	}
}
