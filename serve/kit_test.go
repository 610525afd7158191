package serve

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"mime/multipart"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

// always returns a model that gives one class to everything.
func always(class int) *models.Model {
	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4}, 0))
	weights := Must(m.Net.Weights())
	Must(tensor.Values[float32](weights["out.bias"]))[class] = 1000
	OK(m.Net.SetWeights(weights))
	return m
}

// trained returns a model that gets most stripes right.
var trained = sync.OnceValue(func() *models.Model {
	m := Must(models.New(models.Architecture{Name: "convnet"}, 0))
	Must(train.Run(context.Background(), m, Stripes(200), train.Config{}))
	m.Labels = strings.Fields(`a b c d "e" f g h i é`)
	return m
})

// stripe returns a row's label, the numbers that the trained model sees, and its prediction.
func stripe(row int) (int, []float32, models.Prediction) {
	e, values := &data.Example{}, make([]float32, 28*28)
	OK(Stripes(0).Read(context.Background(), row, e))
	OK(trained().Preprocess.Apply(values, &e.Image))
	return e.Label, values, Must(trained().Predict(&e.Image))[0]
}

type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

type fixture struct {
	registry.Registry
	*Server
	addr, url string
	log       *lines
}

// start serves a new registry, with the given versions of "mnist".
func start(t testing.TB, c Config, first ...*models.Model) fixture {
	f := fixture{Registry: registry.Registry{Dir: t.TempDir()}}
	for _, m := range first {
		f.publish(m)
	}
	return open(t, c, f.Dir)
}

func open(t testing.TB, c Config, dir string) fixture {
	f := fixture{Registry: registry.Registry{Dir: dir}, log: &lines{}}
	c.Poll, c.Log = cmp.Or(c.Poll, 2*time.Millisecond), log.New(f.log, "", 0)
	f.Server = Must(New(f.Registry, c))
	return f.listen(t)
}

// listen serves until the end of the test, and then checks that nothing is still reserved.
func (f fixture) listen(t testing.TB) fixture {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	f.addr = listener.Addr().String()
	f.url = "http://" + f.addr
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- f.Serve(ctx, listener) }()
	t.Cleanup(func() {
		client.CloseIdleConnections() // one that was never used would hold up the shutdown
		stop()
		OK(<-stopped)
		f.Close()
		for _, h := range f.sortedFollowers() {
			if h.queuedRows.Load() != 0 || h.queuedRequests.Load() != 0 || h.requestBytes.Load() != 0 {
				t.Errorf("%d rows, %d requests and %d bytes were never given back",
					h.queuedRows.Load(), h.queuedRequests.Load(), h.requestBytes.Load())
			}
		}
	})
	return f
}

func (f fixture) publish(m *models.Model) int {
	return Must(f.Publish(context.Background(), "mnist", m, registry.Rule{Force: true})).Version
}

// publishBroken makes live a version whose weights are truncated, and returns what mends it.
func (f fixture) publishBroken(class int) (mend func()) {
	v := Must(f.Publish(context.Background(), "mnist", always(class), registry.Rule{})).Version
	path := filepath.Join(f.Path("mnist", v), "model.safetensors")
	whole := Must(os.ReadFile(path))
	OK(os.Truncate(path, 100))
	pointer := fmt.Appendf(nil, `{"format":1,"version":%d,"earlier":[%d]}`, v, Must(f.Live("mnist")))
	OK(os.Rename(WriteFile(filepath.Join(f.Dir, "aside"), pointer), filepath.Join(f.Dir, "mnist", "live.json")))
	return func() { OK(os.WriteFile(path, whole, 0o666)) }
}

func (f fixture) model() *Handler { return f.follower("mnist").Handler }

// hold takes every worker, as long computations would, until release.
func (f fixture) hold(t *testing.T) (release func()) {
	v := Must(f.model().acquire())
	v.mu.Lock()
	defer v.mu.Unlock()
	workers := v.idle
	v.idle = nil
	release = sync.OnceFunc(func() {
		v.release(workers[0])
		Eventually(t, "one worker to empty the queue", func() bool { return v.queued() == 0 })
		for _, w := range workers[1:] {
			v.release(w)
		}
		v.requests.Done()
	})
	t.Cleanup(release)
	return release
}

func (v *version) queued() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.waiting)
}

// enqueue posts a body, and returns once it waits for a worker.
func (f fixture) enqueue(t *testing.T, body string) <-chan answer {
	v := Must(f.model().acquire())
	defer v.requests.Done()
	before, reply := v.queued(), make(chan answer, 1)
	go func() { reply <- f.post(body) }()
	Eventually(t, "a request to queue", func() bool { return v.queued() > before })
	return reply
}

type answer struct {
	status int
	header http.Header
	body   []byte

	Result         []int
	Labels         []string
	Probabilities  []float32
	Top            [][]models.Prediction
	Version        int
	Error, Problem string
}

func (a answer) String() string { return fmt.Sprintf("%d %.400s", a.status, a.body) }

func (a answer) is(status int, part string) bool {
	return a.status == status && (bytes.Contains(a.body, []byte(part)) || strings.Contains(a.Error, part))
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}, Timeout: time.Minute}

// ask sends a request with pairs of header names and values.
func ask(method, url string, body io.Reader, header ...string) answer {
	r := Must(http.NewRequest(method, url, body))
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return receive(Must(client.Do(r)))
}

func receive(response *http.Response) answer {
	defer response.Body.Close()
	a := answer{status: response.StatusCode, header: response.Header, body: Must(io.ReadAll(response.Body))}
	_ = json.Unmarshal(a.body, &a) // some replies have other forms
	return a
}

func (f fixture) get(path string) answer { return ask("GET", f.url+path, nil) }

func (f fixture) post(body string, header ...string) answer {
	return ask("POST", f.url+"/mnist", strings.NewReader(body), header...)
}

// dial begins a POST by hand.
func (f fixture) dial(t *testing.T, length int, body string) *net.TCPConn {
	conn := Must(net.Dial("tcp", f.addr)).(*net.TCPConn)
	t.Cleanup(func() { _ = conn.Close() })
	OK(conn.SetDeadline(time.Now().Add(time.Minute)))
	Must(fmt.Fprintf(conn, "POST /mnist HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", length, body))
	return conn
}

func hear(conn net.Conn) answer { return receive(Must(http.ReadResponse(bufio.NewReader(conn), nil))) }

// scrape reads the metrics as Prometheus does. A key is a name, and then any status or _count or _sum.
func (f fixture) scrape() map[string]float64 {
	parser, all := expfmt.NewTextParser(model.LegacyValidation), map[string]float64{}
	for name, family := range Must(parser.TextToMetricFamilies(bytes.NewReader(f.get("/metrics").body))) {
		for _, m := range family.GetMetric() {
			key := strings.TrimPrefix(name, "gaggle_")
			for _, label := range m.GetLabel() {
				if label.GetName() != "model" || label.GetValue() != "mnist" {
					key += " " + label.GetValue()
				}
			}
			all[key] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
			all[key+"_count"], all[key+"_sum"] = float64(m.GetHistogram().GetSampleCount()), m.GetHistogram().GetSampleSum()
		}
	}
	return all
}

// wantMetrics waits, since a request is counted after its answer is sent.
func (f fixture) wantMetrics(t *testing.T, want map[string]float64) {
	t.Helper()
	for key, value := range want {
		Eventually(t, fmt.Sprint(key, " to be ", value), func() bool { got, ok := f.scrape()[key]; return ok && got == value })
	}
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

// form returns a multipart body with a field that is no file, and its type.
func form(files ...[]byte) (body, contentType string) {
	var b strings.Builder
	w := multipart.NewWriter(&b)
	OK(w.SetBoundary("boundary"))
	OK(w.WriteField("note", "text"))
	for i, content := range files {
		Must(Must(w.CreateFormFile("image", fmt.Sprint(i, ".png"))).Write(content))
	}
	OK(w.Close())
	return b.String(), w.FormDataContentType()
}
