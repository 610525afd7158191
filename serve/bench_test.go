package serve

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// A sink is a ResponseWriter that allocates nothing.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) WriteHeader(status int)      { s.status = status }
func (s *sink) Write(p []byte) (int, error) { return len(p), nil }

// classifierRequests returns functions that each pass a request to a server of a ConvNet.
func classifierRequests(t testing.TB) map[string]func() {
	s := Must(NewSingle("mnist", trained(), Config{}))
	t.Cleanup(s.Close)
	_, values, _ := stripe(0)
	repeat := func(path string, q inference) func() {
		text, w := q.text+q.raw, &sink{header: http.Header{}}
		body := strings.NewReader(text)
		r := httptest.NewRequest("POST", path, body)
		r.Body = io.NopCloser(body)
		r.Header.Set(lengthHeader, strconv.Itoa(len(q.text)))
		return func() {
			body.Reset(text)
			if s.ServeHTTP(w, r); w.status != 200 {
				t.Fatalf("%s got %d", path, w.status)
			}
		}
	}
	var lines []string
	for line := range 28 {
		lines = append(lines, toJSON(values[28*line:][:28]))
	}
	return map[string]func(){
		"plain":     repeat("/mnist", inference{text: request("[[[" + strings.Join(lines, ",") + "]]]")}),
		"v2":        repeat("/v2/models/mnist/infer", textInput("FP32", toJSON(values), 1, 1, 28, 28)),
		"v2 binary": repeat("/v2/models/mnist/infer", binaryInput("FP32", pack(values), 1, 1, 28, 28)),
	}
}

func TestAClassifierDoesNotAllocate(t *testing.T) {
	for name, do := range classifierRequests(t) {
		// The race detector makes a pool drop items at random, so this takes the least of several tries.
		least := testing.AllocsPerRun(1, do)
		for range 20 {
			least = min(least, testing.AllocsPerRun(1, do))
		}
		if least > 0 {
			t.Errorf("%s: %v allocations", name, least)
		}
	}
}

func BenchmarkClassifier(b *testing.B) {
	for name, do := range classifierRequests(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				do()
			}
		})
	}
}
