package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A server is a running gaggle serve.
type server struct {
	*exec.Cmd
	url string
}

func (b *bench) startServer(architecture string) (s server, err error) {
	r := registry.Registry{Dir: filepath.Join(b.dir, architecture)}
	if _, err := r.Live("m"); err != nil {
		m, err := models.New(models.Architecture{Name: architecture}, 0)
		if err == nil {
			_, err = r.Publish(b.ctx, "m", m, registry.Rule{})
		}
		if err != nil {
			return s, err
		}
	}
	s.Cmd = exec.CommandContext(b.ctx, b.gaggle, "serve", "--json", "--addr", "127.0.0.1:0", "--model-dir", r.Dir)
	out, err := s.StdoutPipe()
	if err = cmp.Or(err, s.Start()); err != nil {
		return s, err
	}
	var first struct{ URL string }
	err = json.NewDecoder(bufio.NewReader(out)).Decode(&first)
	s.url = first.URL
	return s, err
}

// stop returns the server's peak memory in megabytes.
func (s server) stop() float64 {
	_ = s.Process.Signal(os.Interrupt)
	_ = s.Wait()
	return peakBytes(s.ProcessState) / 1e6
}

// resident returns the megabytes that the server has now.
func (s server) resident() (megabytes float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	_, _ = fmt.Sscan(rest, &megabytes)
	return megabytes * 1024 / 1e6
}

const longLoad, shortLoad = "4", "1" // seconds

// wrk loads a URL. The variables are those of post.lua.
func (b *bench) wrk(url, connections, seconds string, variables ...string) (outcome, error) {
	cmd := exec.CommandContext(b.ctx, "wrk", "-t1", "-c", connections, "-d", seconds, "-s", peers.Script("post.lua"), url)
	cmd.Env = append(os.Environ(), variables...)
	o, err := measure(cmd)
	if err == nil && o.result("failed") > 0 {
		err = fmt.Errorf("%v requests to %s failed", o.result("failed"), url)
	}
	return o, err
}

// serveBodies writes one image as 16 KB of JSON and as a binary tensor, and returns the variables that send each.
func (b *bench) serveBodies() (text []byte, asJSON, asBinary []string, err error) {
	r, pixels, wide := rand.New(rand.NewPCG(1, 2)), make([]float32, 28*28), make([]float64, 28*28)
	for i := range pixels {
		pixels[i] = float32(r.NormFloat64())
		wide[i] = float64(pixels[i])
	}
	text, err = json.Marshal(map[string]any{"images": [][][][]float64{{slices.Collect(slices.Chunk(wide, 28))}}})
	text = []byte(strings.ReplaceAll(string(text), ",", ", ")) // as Python writes it
	head := `{"inputs":[{"name":"images","shape":[1,1,28,28],"datatype":"FP32","parameters":{"binary_data_size":3136}}],"parameters":{"binary_data_output":true}}`
	jsonFile, binaryFile := filepath.Join(b.dir, "image.json"), filepath.Join(b.dir, "image.bin")
	err = cmp.Or(err, os.WriteFile(jsonFile, text, 0o666), os.WriteFile(binaryFile, append([]byte(head), tensor.Of(pixels).Bytes()...), 0o666))
	return text, []string{"BODY=" + jsonFile}, []string{"BODY=" + binaryFile, fmt.Sprint("JSON_LENGTH=", len(head))}, err
}

// serve loads the ConvNet with wrk, beside Ray Serve and a handler that only drops the body.
func (b *bench) serve() error {
	const rounds, turns = 3, 15 // rates so close need many short turns, or the machine's drift decides
	text, asJSON, asBinary, err := b.serveBodies()
	if err != nil {
		return err
	}
	bare := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer bare.Close()
	figures := map[string][]float64{}
	note := func(name string, x float64) { figures[name] = append(figures[name], x) }
	for round := 1; round <= rounds; round++ {
		s, err := b.startServer("convnet")
		if err != nil {
			return err
		}
		type load struct {
			name, key, url, connections, seconds string
			variables                            []string
		}
		loads := []load{{"json", "per_s", s.url + "/m", "32", longLoad, asJSON}, {"latency", "median_us", s.url + "/m", "1", longLoad, asJSON}}
		for range turns {
			loads = append(loads, load{"binary", "per_s", s.url + "/v2/models/m/infer", "32", shortLoad, asBinary}, load{"bare", "per_s", bare.URL, "32", shortLoad, asBinary})
		}
		for _, load := range loads {
			o, failure := b.wrk(load.url, load.connections, load.seconds, load.variables...)
			if err = cmp.Or(err, failure); failure == nil {
				note(load.name, o.result(load.key))
			}
		}
		if note("memory", s.stop()); err != nil {
			return err
		}
		ray, err := b.rayServe(asJSON)
		if err != nil {
			return err
		}
		note("ray", ray.lines[0]["per_s"].(float64))
		note("ray latency", ray.result("median_us"))
		progress("serve, round %d: %v", round, figures)
	}
	m := func(name string) float64 { return median(figures[name]) }
	whole := func(name string) string { return fmt.Sprintf("%.0f", m(name)) }
	b.speedUp("Serving JSON, requests/s (Ray Serve)", whole("json"), whole("ray"), m("json")/m("ray"), 60)
	b.speedUp("  one connection's median, µs", whole("latency"), whole("ray latency"), m("ray latency")/m("latency"), 40)
	b.speedUp("Serving binary, requests/s (bare net/http)", whole("binary"), whole("bare"), m("binary")/m("bare"), 0.6)
	b.below("  its peak memory, MB", slices.Max(figures["memory"]), 40)
	return b.serveAlone(text, asBinary)
}

func (b *bench) rayServe(variables []string) (outcome, error) {
	python, err := peers.Python(b.ctx, "ray")
	if err != nil {
		return outcome{}, err
	}
	cmd := exec.CommandContext(b.ctx, peers.Script("offline"), peers.Script("wrk-ray"), python.Args[1], longLoad)
	cmd.Env = append(python.Environ(), variables...)
	return measure(cmd)
}

// serveAlone measures what has no peer: the start, and memory over a million requests.
func (b *bench) serveAlone(text []byte, asBinary []string) error {
	start := time.Now()
	s, err := b.startServer("convnet")
	if err != nil {
		return err
	}
	defer s.stop()
	if status, err := post(s.url+"/m", text); status != http.StatusOK {
		return fmt.Errorf("the first request got status %d: %w", status, err)
	}
	b.below("  from start to first answer, ms", float64(time.Since(start).Milliseconds()), 200)
	var megabytes []float64
	for sent := 0.0; sent < 1e6 || len(megabytes) < 2; {
		o, err := b.wrk(s.url+"/v2/models/m/infer", "32", longLoad, asBinary...)
		if err != nil {
			return err
		}
		sent, megabytes = sent+o.result("requests"), append(megabytes, s.resident())
	}
	b.below("  growth over a million requests, MB", megabytes[len(megabytes)-1]-megabytes[0], 2)
	return nil
}
