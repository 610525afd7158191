package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// publishVersions makes a registry r with that many versions of mnist.
func (s *shell) publishVersions(n int) {
	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4}, 0))
	for range n {
		Must(registry.Registry{Dir: s.path("r")}.Publish(s.Context(), "mnist", m, registry.Rule{Force: true}))
	}
}

func TestPruneWhileServing(t *testing.T) {
	s := newShell(t)
	s.fails("models prune --model-dir r", 1, "no live model")
	s.publishVersions(6)
	WriteFile(s.path("token"), []byte("secret\r\n"))
	_, at := s.listening("serve --model-dir r --token-file token")
	s.fails("query 0 --url "+at.URL, 1, "token")
	s.env = append(s.env, "GAGGLE_SERVE_TOKEN=secret")
	s.run("models promote 1 --model-dir r")
	if got := s.run("models prune --model-dir r --json").stdout.String(); !strings.Contains(got, `"kept":[1,4,5,6]`) || !strings.Contains(got, `"removed":[2,3]`) {
		t.Errorf("got %s", got)
	}
	if p := s.run("models prune --keep 0 --model-dir r"); !strings.Contains(p.stdout.String(), "Removed 2 versions of mnist, and kept [1 6].") {
		t.Errorf("got %s", &p.stdout)
	}
	Eventually(t, "version 1", func() bool { return s.result("query 0 --url "+at.URL).Version == 1 })
	s.run("models rollback --model-dir r")
	Eventually(t, "version 6", func() bool { return s.result("query 0 --url "+at.URL).Version == 6 })
}

func TestServingOneModel(t *testing.T) {
	s := newShell(t)
	s.publishVersions(1)
	WriteFile(s.path("digits.v2.safetensors"), Must(os.ReadFile(s.path("r/mnist/1/model.safetensors"))))
	for line, name := range map[string]string{"r/mnist/": "mnist", "digits.v2.safetensors": "digits.v2", "r/mnist/1 --name own": "own"} {
		_, at := s.listening("serve " + line)
		if got := s.result("query 0 --url " + at.URL + "/" + name); got.Version != 1 {
			t.Errorf("%s gave %+v", line, got)
		}
		for route, want := range map[string]string{"/_/status": `"versions":[{"version":1`, "/v2/models/" + name: `"images"`} {
			reply := Must(http.Get(at.URL + route))
			if body := Must(io.ReadAll(reply.Body)); reply.Body.Close() != nil || !strings.Contains(string(body), want) {
				t.Errorf("%s of %s gave %s", route, line, body)
			}
		}
	}
	s.fails("serve", 2, "either --model-dir or a MODEL")
	s.fails("serve r/mnist --model-dir r", 2, "either --model-dir or a MODEL")
	s.fails("serve --model-dir r --name x", 2, "--name is for a MODEL")
	s.fails("serve r --addr 127.0.0.1:0", 1, "whole registry")
	s.fails("serve r/mnist/1/model.safetensors --addr 127.0.0.1:0", 1, "name its folder")
	OK(os.Rename(s.path("r/mnist/1"), s.path("metrics")))
	s.fails("serve metrics --addr 127.0.0.1:0", 2, "give another with --name")
}

func TestSIGTERMFinishesARequestInFlight(t *testing.T) {
	s := newShell(t)
	s.publishVersions(1)
	server, at := s.listening("serve --model-dir r")
	addr, file := strings.TrimPrefix(at.URL, "http://"), Stripes(0).PNG(0)
	conn := Must(net.Dial("tcp", addr))
	defer conn.Close()
	Must(fmt.Fprintf(conn, "POST /mnist HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(file)))
	Must(conn.Read(make([]byte, 1))) // the handler is now reading the body
	OK(server.Process.Signal(syscall.SIGTERM))
	Eventually(t, "the listener to close", func() bool {
		other, err := net.Dial("tcp", addr)
		return err != nil || other.Close() != nil
	})
	Must(conn.Write(file))
	if reply := string(Must(io.ReadAll(conn))); !strings.Contains(reply, `"version":1}`) || server.status() != 0 {
		t.Errorf("got %q, and status %d: %s", reply, server.status(), &server.stderr)
	}
}
