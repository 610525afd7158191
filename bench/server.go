package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// modelName is the name of the one model that a server has.
const modelName = "m"

// newRegistry makes a registry whose live model is an untrained one of the architecture, and returns its folder.
func (b *bench) newRegistry(architecture string) (string, error) {
	m, err := models.New(models.Architecture{Name: architecture}, 0)
	if err != nil {
		return "", err
	}
	r := registry.Registry{Dir: filepath.Join(b.dir, architecture)}
	if _, err := r.Publish(b.ctx, modelName, m, registry.Rule{}); err != nil {
		return "", err
	}
	return r.Dir, nil
}

// A server is a running gaggle serve.
type server struct {
	cmd        *exec.Cmd
	url        string
	predictURL string // takes JSON or an image file
	inferURL   string // takes the Open Inference Protocol's tensors
}

// startServer runs gaggle serve, and returns once that has printed its address. The caller must stop it.
func (b *bench) startServer(args ...string) (*server, error) {
	cmd := b.prepare(b.gaggle("serve", "--addr", "127.0.0.1:0").withArgs(args...))
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{cmd: cmd}

	var first struct{ URL string }
	if err := json.NewDecoder(stdout).Decode(&first); err != nil {
		s.stop()
		return nil, fmt.Errorf("%v: reading its address: %w", cmd, err)
	}
	if first.URL == "" {
		s.stop()
		return nil, fmt.Errorf("%v: expected a URL in its first line", cmd)
	}
	s.url = first.URL
	s.predictURL = first.URL + "/" + modelName
	s.inferURL = first.URL + "/v2/models/" + modelName + "/infer"
	return s, nil
}

func (s *server) stop() {
	_ = s.cmd.Process.Kill() // it need not finish the requests that a load left behind
	_ = s.cmd.Wait()
}

// residentMB returns the memory that the server has now.
func (s *server) residentMB() (float64, error) { return s.statusMB("VmRSS") }

// peakMB returns the most memory that the server has had.
func (s *server) peakMB() (float64, error) { return s.statusMB("VmHWM") }

// statusMB reads a size from Linux's status file for the server.
func (s *server) statusMB(field string) (float64, error) {
	path := fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid)
	status, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	if _, err := fmt.Sscan(value, &kibibytes); err != nil {
		return 0, fmt.Errorf("%s: reading %s: %w", path, field, err)
	}
	return kibibytes * 1024 / 1e6, nil
}

// client keeps enough connections open that an overload does not time their setting up.
var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}, Timeout: time.Minute}

// post sends a request, and reads the whole reply.
func post(url string, body []byte) (status int, err error) {
	response, err := client.Post(url, "", bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}
