package serve

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/registry"
)

func TestCORS(t *testing.T) {
	const page, allow = "http://app.example", "Access-Control-Allow-Origin"
	c := Config{Token: "secret", CORS: []string{page}, AllowHosts: []string{"models.example"}}
	h := Must(NewHandler(always(2), c))
	defer h.Close()
	mounted := httptest.NewServer(h)
	defer mounted.Close()

	for _, url := range []string{single(t, c, always(2)).url + "/mnist", mounted.URL} {
		a := ask("OPTIONS", url, nil, "Origin", page, "Access-Control-Request-Method", "POST")
		headers := a.header.Get("Access-Control-Allow-Headers")
		if a.status != 204 || a.header.Get(allow) != page || !strings.Contains(headers, "Authorization, Content-Type") {
			t.Errorf("the preflight got %v, with %v", a, a.header)
		}
		for _, c := range []struct {
			origin, token, body string
			status              int
		}{
			{page, "secret", good, 200}, {page, "secret", "{", 400}, {page, "", good, 401},
			{"http://localhost:5173", "secret", good, 200}, {"http://other.example", "secret", good, 403},
		} {
			a := ask("POST", url, strings.NewReader(c.body), "Origin", c.origin, "Authorization", "Bearer "+c.token)
			if a.status != c.status || (a.header.Get(allow) != "") != (c.origin == page) || len(a.header["Vary"]) != 1 {
				t.Errorf("%v got %v, with %v", c, a, a.header)
			}
		}
	}
}

func TestHostsAreCheckedOnlyOnceSomeAreAllowed(t *testing.T) {
	for want, hosts := range map[int][]string{200: nil, 403: {"models.example"}} {
		w := httptest.NewRecorder()
		s := single(t, Config{AllowHosts: hosts}, always(2))
		s.ServeHTTP(w, httptest.NewRequest("GET", "http://other.example/mnist", nil))
		if w.Code != want || want == 403 && !strings.Contains(w.Body.String(), "--allow-host") {
			t.Errorf("with %v, got %d %s", hosts, w.Code, w.Body)
		}
	}
}

func TestFilesInBase64(t *testing.T) {
	f := single(t, Config{}, trained())
	first, second := Stripes(0).PNG(1), Stripes(0).PNG(2)
	body, kind := form(first, second)
	want := f.post(body, "Content-Type", kind)
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
		for _, layout := range []string{`"%s"`, `"%s\n"`, `{"b64": "%s"}`, `"data:image/png;base64,%s"`} {
			list := fmt.Sprintf("["+layout+", "+layout+"]", encoding.EncodeToString(first), encoding.EncodeToString(second))
			if a := f.post(request(list)); a.status != 200 || !bytes.Equal(a.body, want.body) {
				t.Errorf("%s got %v, want %v", layout, a, want)
			}
		}
	}
	for list, want := range map[string]string{
		`["a*b"]`: "illegal base64", `["abcd"]`: "image 0: not a PNG", `[""]`: "image 0", `[{}]`: "b64", `["abcd", 1]`: "string",
	} {
		if a := f.post(request(list)); !a.is(400, want) {
			t.Errorf("%s got %v", list, a)
		}
	}
}

func TestAFormsFilesTakeNoMemoryOfTheirOwn(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	var files [][]byte
	for _, size := range []int{1, 0, 100_000, 4095, 4096, 4097, 7} {
		files = append(files, make([]byte, size))
		Must(random.Read(files[len(files)-1]))
	}
	body, kind := form(files...)
	x := exchange{body: []byte(body)}
	OK(x.readForm(kind))
	if !slices.EqualFunc(x.files, files, func(got file, want []byte) bool { return bytes.Equal(got.content, want) }) {
		t.Fatal("the files have changed")
	}
	clear(x.body)
	for _, f := range x.files {
		if len(bytes.Trim(f.content, "\x00")) > 0 {
			t.Errorf("%s is outside the body", f.name)
		}
	}
}

func compress(encoding, text string) string {
	var b strings.Builder
	var w io.WriteCloser = gzip.NewWriter(&b)
	if encoding == "deflate" {
		w = zlib.NewWriter(&b)
	}
	Must(io.WriteString(w, text))
	OK(w.Close())
	return b.String()
}

func TestCompressedBodies(t *testing.T) {
	const limit = 100_000
	f := single(t, Config{MaxBody: limit}, always(2))
	full := good + strings.Repeat(" ", limit-len(good))
	for _, encoding := range []string{"gzip", "deflate"} {
		file := compress(encoding, string(Stripes(0).PNG(0)))
		for body, want := range map[string]int{
			file: 200, compress(encoding, full): 200, compress(encoding, full+" "): 413,
			file[:len(file)-1]: 400, file[:len(file)-4] + "0000": 400, good: 400, "": 400,
		} {
			if a := f.post(body, "Content-Encoding", encoding); a.status != want {
				t.Errorf("%d bytes of %s got %v, want %d", len(body), encoding, a, want)
			}
		}
	}
	if a := f.post(good, "Content-Encoding", "br"); !a.is(415, "gzip") {
		t.Errorf("got %v", a)
	}
}

func TestRefusalsAreCounted(t *testing.T) {
	f := single(t, Config{}, always(2))
	post := func(paths ...string) {
		for _, path := range paths {
			f.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("POST", path, nil))
		}
	}
	f.Token = "secret"
	post("/mnist", "/v2/models/mnist/versions/1/infer", "/nope")
	f.Token = ""
	post("/nope", "/v2/models/nope/infer", "/nope/a/b")
	f.wantMetrics(t, map[string]float64{"requests_total 401": 2, "requests_total 401 ": 1, "requests_total 404 ": 3})
	if f.get("/metrics").is(200, "nope") {
		t.Error("a name that a client made up is a label")
	}
}

func TestWhatIsMissingIsReported(t *testing.T) {
	f := start(t, Config{}, always(2))
	aside := filepath.Join(t.TempDir(), "aside")
	for path, want := range map[string]string{
		f.Path("mnist", 1):            f.Path("mnist", 1) + " is missing",
		filepath.Join(f.Dir, "mnist"): filepath.Join(f.Dir, "mnist") + " is missing",
		f.Dir:                         "the registry cannot be read",
	} {
		OK(os.Rename(path, aside))
		Eventually(t, want, func() bool { return strings.Contains(f.get("/mnist").Problem, want) })
		f.wantMetrics(t, map[string]float64{"load_problem": 1})
		if a := f.post(good); a.status != 200 || !strings.Contains(f.log.String(), want) {
			t.Errorf("without %s, got %v, and the log %q", path, a, f.log)
		}
		OK(os.Rename(aside, path))
		f.wantMetrics(t, map[string]float64{"load_problem": 0})
	}
}

func TestTritonsConfiguration(t *testing.T) {
	const classifier = `{"name":"mnist","platform":"gaggle","backend":"gaggle","max_batch_size":32,
		"input":[{"name":"images","data_type":"TYPE_FP32","dims":[1,28,28],"format":"FORMAT_NCHW"}],
		"output":[{"name":"scores","data_type":"TYPE_FP32","dims":[10]},{"name":"result","data_type":"TYPE_INT64","dims":[]},
		{"name":"probabilities","data_type":"TYPE_FP32","dims":[]},{"name":"labels","data_type":"TYPE_STRING","dims":[]}]}`
	f := single(t, Config{}, always(2))
	for _, path := range []string{"/v2/models/mnist/config", "/v2/models/mnist/versions/1/config"} {
		if a := f.get(path); !sameJSON(a.body, classifier) {
			t.Errorf("%s got %v", path, a)
		}
	}
	if a := f.get("/v2/models/mnist/versions/2/config"); a.status != 404 {
		t.Errorf("another version got %v", a)
	}
	a := single(t, Config{}, lookup()).get("/v2/models/mnist/config")
	if !a.is(200, `{"name":"ids","data_type":"TYPE_INT64","dims":[-1]}`) {
		t.Errorf("got %v", a)
	}
}

func TestTritonsClassification(t *testing.T) {
	asking := func(output string, k any) string {
		return fmt.Sprintf(`"outputs":[{"name":%q,"parameters":{"classification":%v}}]`, output, k)
	}
	_, values, p := stripe(3)
	image := binaryInput("FP32", pack(values), 1, 1, 28, 28)
	classifier, tensors := single(t, Config{}, trained()), single(t, Config{}, lookup())
	ids, _ := lookUp(2, 1, 3, 2, 1)
	for _, c := range []struct {
		got    answer
		status int
		want   string
	}{
		{classifier.infer(image.with(asking("scores", 2))), 200,
			fmt.Sprintf(`"BYTES","shape":[1,2],"data":["%v:%d:%s",`, p.Scores[p.Class], p.Class, p.Label)},
		{classifier.infer(image.with(asking("scores", 1<<30))), 200, `"shape":[1,10]`},
		{classifier.infer(image.with(asking("scores", "null"))), 200, `"FP32","shape":[1,10]`},
		{classifier.infer(image.with(asking("labels", 1))), 400, "FP32 scores"},
		{classifier.infer(image.with(asking("scores", -1))), 400, "-1"},
		{tensors.infer(ids.with(asking("vectors", 2))), 200, `"shape":[2,2],"data":["3:2","1:0","2:0","1:2"]`},
		{tensors.infer(ids.with(asking("vectors", 1<<30))), 413, "classifications"},
	} {
		if !c.got.is(c.status, c.want) {
			t.Errorf("got %v, want %d with %s", c.got, c.status, c.want)
		}
	}
}

func TestIdleConnectionsMakeWay(t *testing.T) {
	t.Parallel()
	s := Must(NewSingle("mnist", always(2), Config{}))
	defer s.Close()
	ctx, stop := context.WithCancel(t.Context())
	l := limitConnections(ctx, Must(net.Listen("tcp", "127.0.0.1:0")), 3)
	stopped := make(chan error)
	go func() { stopped <- s.serve(ctx, l) }()

	f := fixture{addr: l.Addr().String()}
	busy := f.dial(t, len(good), "")
	var idle []net.Conn
	for range 4 {
		idle = append(idle, f.dial(t, len(good), good))
		if a := hear(idle[len(idle)-1]); a.status != 200 {
			t.Fatalf("got %v", a)
		}
	}
	if _, err := idle[0].Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("reading the oldest idle connection gave %v", err)
	}
	Must(io.WriteString(busy, good))
	if a := hear(busy); a.status != 200 {
		t.Errorf("the request that was under way got %v", a)
	}
	stop()
	OK(<-stopped)
}

func TestABusyModelHoldsUpNoOther(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"mnist", "other"} {
		Must(registry.Registry{Dir: dir}.Publish(t.Context(), name, always(2), registry.Rule{}))
	}
	f := open(t, Config{}, dir)
	var large bytes.Buffer
	OK(png.Encode(&large, image.NewGray(image.Rect(0, 0, 2100, 2100))))
	small := string(Stripes(0).PNG(0))

	// The server is decoding all the large images that it can, and one model all the small ones.
	cores := int64(runtime.GOMAXPROCS(0))
	OK(f.largePixels.Acquire(t.Context(), maxPixels))
	OK(f.model().slots.Acquire(t.Context(), cores))
	bodies := []string{large.String(), small, good + strings.Repeat(" ", briefBytes)}
	replies := make(chan answer, len(bodies))
	for _, body := range bodies {
		go func() { replies <- f.post(body) }()
	}
	Eventually(t, "all to wait", func() bool { return f.model().queuedRequests.Load() == int64(len(bodies)) })
	if a := ask("POST", f.url+"/other", strings.NewReader(small)); a.status != 200 || len(replies) > 0 {
		t.Errorf("the other model got %v, and %d requests did not wait", a, len(replies))
	}

	impatient := &job{ctx: t.Context(), deadline: time.Now().Add(time.Millisecond)}
	if err := f.model().decode(impatient, maxPixels, nil); err != context.DeadlineExceeded {
		t.Errorf("a wait past the deadline gave %v", err)
	}
	f.largePixels.Release(maxPixels)
	f.model().slots.Release(cores)
	for range bodies {
		if a := <-replies; !slices.Equal(a.Result, []int{2}) {
			t.Errorf("got %v", a)
		}
	}
}
