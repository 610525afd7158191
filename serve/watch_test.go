package serve

import (
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestSwapsFailNoRequest(t *testing.T) {
	f := start(t, Config{}, always(1))
	var newest atomic.Int64
	var done atomic.Bool
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for i := 0; i < 200_000 && !done.Load(); i++ {
				a := f.post(good)
				if a.status != 200 || a.Result[0] != a.Version%10 || a.Version%4 == 0 {
					t.Errorf("got %v", a)
					return
				}
				newest.Store(int64(a.Version))
			}
		})
	}
	defer clients.Wait()
	defer done.Store(true)
	for v := 2; v <= 51; v++ {
		if v%4 == 0 {
			f.publishBroken(v % 10)
			Eventually(t, "a report of the broken version", func() bool { return strings.Contains(f.get("/mnist").Problem, "checksum") })
			continue
		}
		f.publish(always(v % 10))
		Eventually(t, "the new version", func() bool { return newest.Load() == int64(v) })
	}
}

func TestRequestsFinishOnTheirOwnVersion(t *testing.T) {
	f := start(t, Config{}, always(1))
	release := f.hold(t)
	old := f.enqueue(t, good)
	f.publish(always(2))
	Eventually(t, "version 2", func() bool { return f.get("/mnist").Version == 2 })
	recent := f.post(good)
	release()
	if a := <-old; !a.is(200, `"result":[1]`) || a.Version != 1 || !recent.is(200, `"result":[2]`) {
		t.Errorf("got %v and %v", a, recent)
	}
}

func TestABrokenVersionIsReported(t *testing.T) {
	f := start(t, Config{Poll: time.Hour}, always(1)) // so that only the test refreshes
	mend := f.publishBroken(2)
	f.refresh()
	f.refresh()
	f.wantMetrics(t, map[string]float64{"load_problem": 1, "load_failures_total": 1, "model_version": 1})
	const report = "version 2 cannot be loaded"
	if status := f.get("/_/status"); !status.is(200, report) || strings.Count(f.log.String(), report) != 1 {
		t.Errorf("the status is %v, and the log %q", status, f.log)
	}
	if a, ready := f.post(good), f.get("/v2/health/ready"); a.Version != 1 || ready.status != 200 {
		t.Errorf("got %v and %v", a, ready)
	}
	if late := open(t, Config{}, f.Dir); late.post(good).Version != 1 || !late.get("/mnist").is(200, report) {
		t.Errorf("a server that started then says %v", late.get("/mnist"))
	}

	Must(f.Rollback(t.Context(), "mnist"))
	f.refresh()
	f.wantMetrics(t, map[string]float64{"load_problem": 0})
	mend()
	OK(f.Promote(t.Context(), "mnist", 2))
	if f.refresh(); f.post(good).Version != 2 {
		t.Errorf("once it was mended and promoted, got %v", f.get("/mnist"))
	}
}

func TestAVersionThatFailedIsTriedAgain(t *testing.T) {
	f := start(t, Config{Poll: time.Hour}, always(1))
	mend := f.publishBroken(2)
	f.refresh()
	mend()
	f.sortedFollowers()[0].retryAt = time.Now().Add(-time.Second)
	if f.refresh(); f.post(good).Version != 2 || f.get("/mnist").Problem != "" {
		t.Errorf("got %v", f.get("/mnist"))
	}
}

func TestTheRegistryMayBeEmptyBrokenOrMadeAnew(t *testing.T) {
	WantError(t, Err(New(registry.Registry{Dir: filepath.Join(t.TempDir(), "absent")}, Config{})), "absent")
	f := start(t, Config{})
	if a, ready := f.post(good), f.get("/v2/health/ready"); a.status != 404 || !ready.is(503, "no model is live") {
		t.Errorf("with no model, got %v and %v", a, ready)
	}
	WriteFile(filepath.Join(f.Dir, "mnist", "1", "model.json"), []byte("{"))
	WriteFile(filepath.Join(f.Dir, "mnist", "live.json"), []byte(`{"format":1,"version":1}`))
	Eventually(t, "503 with the reason", func() bool { return f.post(good).is(503, "model.json") })
	for _, path := range []string{"/v2/health/ready", "/v2/models/mnist/ready", "/mnist"} {
		if a := f.get(path); !a.is(503, "model.json") {
			t.Errorf("%s got %v", path, a)
		}
	}
	if a := open(t, Config{Token: "secret"}, f.Dir).get("/v2/health/ready"); a.status != 503 || a.is(503, f.Dir) {
		t.Errorf("without the token, got %v", a)
	}
	for class := range 2 {
		OK(os.RemoveAll(filepath.Join(f.Dir, "mnist")))
		time.Sleep(20 * time.Millisecond) // past the grain of file times
		f.publish(always(class))
		Eventually(t, "another version 1", func() bool { return slices.Equal(f.post(good).Result, []int{class}) })
	}
}

func TestServersShareARegistryThatMayMove(t *testing.T) {
	a := start(t, Config{}, always(1))
	b := open(t, Config{}, a.Dir)
	both := func(version int) func() bool {
		return func() bool { return a.post(good).Version == version && b.post(good).Version == version }
	}
	a.publish(always(2))
	Eventually(t, "version 2 from both", both(2))
	Must(a.Rollback(t.Context(), "mnist"))
	Eventually(t, "version 1 from both", both(1))

	moved := filepath.Join(t.TempDir(), "moved")
	OK(os.Rename(a.Dir, moved))
	c := open(t, Config{}, moved)
	OK(c.Promote(t.Context(), "mnist", 2))
	Eventually(t, "version 2 from the new place", func() bool { return c.post(good).is(200, `"result":[2]`) })
	if !both(1)() {
		t.Error("the servers that lost their registry stopped answering")
	}
}

var linear = nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 4, Out: 3}}

func custom() *models.Model {
	return Must(models.Custom("linear", linear, vision.Preprocess{Crop: 2, Mean: []float64{0.5}, Std: []float64{0.25}}, 1))
}

func TestCustomModules(t *testing.T) {
	m, body := custom(), string(Stripes(0).PNG(0))
	var image vision.Image
	OK(vision.Decode(&image, []byte(body)))
	want := float32(Must(m.Predict(&image))[0].Probability)
	f := start(t, Config{Modules: map[string]nn.Module{"linear": linear}}, m)
	if a := f.post(body); !slices.Equal(a.Probabilities, []float32{want}) {
		t.Errorf("got %v, want %v", a, want)
	}
	if a := open(t, Config{}, f.Dir).post(body); !slices.Equal(a.Probabilities, []float32{want}) {
		t.Errorf("without the module, got %v, want %v", a, want)
	}

	Must(f.Publish(t.Context(), "other", always(1), registry.Rule{}))
	OK(os.Remove(filepath.Join(f.Path("mnist", 1), "model.safetensors")))
	broken := open(t, Config{}, f.Dir)
	if a, ready := broken.post(body), broken.get("/v2/health/ready"); a.status != 503 || ready.status != 200 {
		t.Errorf("with one of two models broken, got %v and %v", a, ready)
	}
}

func TestHandler(t *testing.T) {
	m := always(1)
	h := Must(NewHandler(m, Config{}))
	post := func(body string) answer {
		recorder := httptest.NewRecorder()
		h.ServeHTTP(recorder, httptest.NewRequest("POST", "/any/path", strings.NewReader(body)))
		return receive(recorder.Result())
	}
	weights := Must(m.Net.Weights())
	Must(tensor.Values[float32](weights["out.bias"]))[0] = float32(math.NaN())
	OK(m.Net.SetWeights(weights))
	WantError(t, h.Swap(m), "not finite")
	if a := post(good); a.Version != 1 || a.Result[0] != 1 {
		t.Errorf("after its original was spoilt, got %v", a)
	}
	var swaps sync.WaitGroup
	for range 3 {
		m := custom()
		swaps.Go(func() { OK(h.Swap(m)) })
	}
	swaps.Wait()
	if a, old := post(request(zeros(2, 1, 2, 2))), post(good); a.Version != 4 || len(a.Result) != 2 || !old.is(400, "[N][1][2][2]") {
		t.Errorf("got %v and %v", a, old)
	}
	h.Close()
	WantError(t, h.Swap(always(1)), "closed")
	if a := post(good); !a.is(503, "closed") {
		t.Errorf("after Close, got %v", a)
	}
}
