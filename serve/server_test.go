package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// always returns a model that gives one class to everything.
func always(class int) *models.Model {
	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4}, 0))
	weights := Must(m.Net.Weights())
	Must(tensor.Values[float32](weights["out.bias"]))[class] = 1000
	OK(m.Net.SetWeights(weights))
	return m
}

type fixture struct {
	registry.Registry
	*Server
	url string
}

func start(t *testing.T, first ...*models.Model) fixture {
	f := fixture{Registry: registry.Registry{Dir: t.TempDir()}}
	for _, m := range first {
		f.publish(m)
	}
	f.Server = Must(New(f.Registry, Config{Poll: time.Millisecond, Log: log.New(io.Discard, "", 0)}))
	web := httptest.NewServer(f.Server)
	t.Cleanup(f.Close)
	t.Cleanup(web.Close)
	f.url = web.URL
	return f
}

func (f fixture) publish(m *models.Model) int {
	return Must(f.Publish(context.Background(), "mnist", m, registry.Rule{Force: true})).Version
}

// publishBroken makes live a version whose weights are truncated.
func (f fixture) publishBroken() {
	v := Must(f.Publish(context.Background(), "mnist", always(0), registry.Rule{})).Version
	OK(os.Truncate(filepath.Join(f.Path("mnist", v), "model.safetensors"), 100))
	aside := WriteFile(filepath.Join(f.Dir, "aside"), Must(json.Marshal(map[string]int{"format": 1, "version": v})))
	OK(os.Rename(aside, filepath.Join(f.Dir, "mnist", "live.json")))
}

type answer struct {
	status         int
	Result         []int
	Version        int
	Error, Problem string
}

func ask(method, url string, body io.Reader) (a answer) {
	response := Must(http.DefaultClient.Do(Must(http.NewRequest(method, url, body))))
	defer response.Body.Close()
	OK(json.Unmarshal(Must(io.ReadAll(response.Body)), &a))
	a.status = response.StatusCode
	return a
}

func (f fixture) post(body string) answer {
	return ask("POST", f.url+"/mnist", strings.NewReader(body))
}

// zeros returns nested lists of a shape.
func zeros(shape ...int) string {
	if len(shape) == 0 {
		return "0"
	}
	return "[" + strings.Join(slices.Repeat([]string{zeros(shape[1:]...)}, shape[0]), ",") + "]"
}

func request(images string) string { return `{"images":` + images + `}` }

var good = request(zeros(1, 1, 28, 28))

func TestAnswersAreTheModels(t *testing.T) {
	m := Must(models.New(models.Architecture{Name: "convnet"}, 0))
	Must(train.Run(t.Context(), m, Stripes(200), train.Config{}))
	var images []*vision.Image
	var rows [][][][]float32
	for i := range 69 {
		e, values := &data.Example{}, make([]float32, 28*28)
		OK(Stripes(0).Read(t.Context(), i, e))
		OK(m.Preprocess.Apply(values, &e.Image))
		images, rows = append(images, &e.Image), append(rows, [][][]float32{slices.Collect(slices.Chunk(values, 28))})
	}
	var want []int
	for _, p := range Must(m.Predict(images...)) {
		want = append(want, p.Class)
	}
	body := "\ufeff{\r\n\"id\": [{}], \"images\": " + string(Must(json.MarshalIndent(rows, "", " "))) + "}\r\n\r\n"
	if a := start(t, m).post(body); !slices.Equal(a.Result, want) || slices.Max(want) == slices.Min(want) {
		t.Errorf("got %+v, want %v", a, want)
	}
}

var badBodies = map[string]string{
	"":                                    "an empty body",
	"[1]":                                 "not a JSON object",
	`{"image":[]}`:                        "no such key",
	good[:100]:                            "not valid at byte",
	good + "1":                            "more after",
	request("null"):                       "null, which is not a list",
	request("3"):                          "3, which is not a list",
	request("[]"):                         "shape [0]",
	request(zeros(1, 1, 28, 52)):          "shape [1][1][28][52]",
	request(zeros(1, 28, 28)):             "shape [1][28][28]",
	request("[[1,2],[3]]"):                "[1] has length 1",
	request("[[1],2]"):                    "a number among lists",
	request("[1,[2]]"):                    "a list among numbers",
	request("[[],[[1]]]"):                 "ragged",
	request(`[["1"]]`):                    `"1" at [0][0]`,
	request("[1e39]"):                     "too large",
	request("[NaN]"):                      "not valid",
	request(strings.Repeat("[", 100_000)): "more than 8 dimensions",
	`{"images":[1],"images":[2]}`:         "duplicate",
}

func TestBadRequests(t *testing.T) {
	f := start(t, always(3))
	for body, want := range badBodies {
		if a := f.post(body); a.status != 400 || !strings.Contains(a.Error, want) || !strings.Contains(a.Error, "[N][1][28][28]") {
			t.Errorf("%.40q: got %+v, want 400 with %q", body, a, want)
		}
		if a := f.post(good); !slices.Equal(a.Result, []int{3}) {
			t.Errorf("after %.40q, a good request got %+v", body, a)
		}
	}
	if a := ask("POST", f.url+"/other", nil); a.status != 404 || !strings.Contains(a.Error, "mnist") {
		t.Errorf("another name got %+v", a)
	}
	if a := ask("DELETE", f.url+"/mnist", nil); a.status != 405 {
		t.Errorf("DELETE got %+v", a)
	}
}

func TestSwapsFailNoRequest(t *testing.T) {
	f := start(t, always(1))
	var newest atomic.Int64
	var done atomic.Bool
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for i := 0; i < 200_000 && !done.Load(); i++ {
				a := f.post(good)
				if a.status != 200 || a.Result[0] != a.Version%10 {
					t.Errorf("got %+v", a)
					return
				}
				newest.Store(int64(a.Version))
			}
		})
	}
	defer clients.Wait()
	defer done.Store(true)
	for v := 2; v <= 21; v++ {
		if v%4 == 0 {
			f.publishBroken()
			Eventually(t, "a report of the broken version", func() bool { return strings.Contains(ask("GET", f.url+"/mnist", nil).Problem, "checksum") })
			continue
		}
		f.publish(always(v % 10))
		Eventually(t, "the new version", func() bool { return newest.Load() == int64(v) })
	}
}

func TestTheRegistryMayBeEmptyBrokenOrMadeAnew(t *testing.T) {
	WantError(t, Err(New(registry.Registry{Dir: filepath.Join(t.TempDir(), "absent")}, Config{})), "absent")
	f := start(t)
	if a := f.post(good); a.status != 404 {
		t.Errorf("with no model, got %+v", a)
	}
	WriteFile(filepath.Join(f.Dir, "mnist", "1", "model.json"), []byte("{"))
	WriteFile(filepath.Join(f.Dir, "mnist", "live.json"), []byte(`{"format":1,"version":1}`))
	Eventually(t, "503 with the reason", func() bool { a := f.post(good); return a.status == 503 && strings.Contains(a.Error, "model.json") })
	for class := range 2 {
		OK(os.RemoveAll(filepath.Join(f.Dir, "mnist")))
		time.Sleep(20 * time.Millisecond) // past the grain of file times
		f.publish(always(class))
		Eventually(t, "another version 1", func() bool { return slices.Equal(f.post(good).Result, []int{class}) })
	}
}

func TestShutdownFinishesRequestsInFlight(t *testing.T) {
	f, listener := start(t, always(4)), Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- f.Serve(ctx, listener) }()

	conn := Must(net.Dial("tcp", listener.Addr().String()))
	defer conn.Close()
	Must(fmt.Fprintf(conn, "POST /mnist HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(good)))
	Must(conn.Read(make([]byte, 1))) // the handler is now reading the body
	stop()
	time.Sleep(20 * time.Millisecond)
	Must(io.WriteString(conn, good))
	if reply := Must(io.ReadAll(conn)); !bytes.Contains(reply, []byte(`"result":[4]`)) {
		t.Errorf("got %s", reply)
	}
	OK(<-stopped)
}
