package main

import (
	"bytes"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

func TestEachCommandRecordsItsAnswers(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	s.addClass("d", "cat", 1, 0, 40)
	s.addClass("d", "dog", 4, 0, 40)
	s.run("tune --data d --model-dir r --trials 1 --init first --head-only")
	s.run("models quantize r/mnist --data d --out int8 --max-drop 1")
	s.run("models import int8 --model-dir r --name imported")
	for _, dir := range []string{"r/mnist/1", "int8", "r/imported/1"} {
		info := Must(models.ReadInfo(s.path(dir)))
		a := info.Answers
		if a == nil || float64(a.Correct[0]+a.Correct[1])/float64(a.Samples[0]+a.Samples[1]) != info.Metrics["accuracy"] {
			t.Errorf("%s has %+v, and %v", dir, a, info.Metrics)
		}
	}
}

func TestKeepingUnsureImages(t *testing.T) {
	s := newShell(t)
	s.publishVersions(1)
	WriteFile(s.path("file"), nil)
	s.fails("serve --model-dir r --keep-unsure file", 1, "--keep-unsure file")
	s.fails("serve --model-dir r --keep-unsure s3://bucket/unsure", 2, "expected a local path")

	server, at := s.listening("serve --model-dir r --keep-unsure unsure")
	OK(Must(http.Post(at.URL+"/mnist", "image/png", bytes.NewReader(Stripes(1).PNG(0)))).Body.Close())
	OK(server.Process.Signal(syscall.SIGTERM))
	status := server.status()
	if kept := Must(filepath.Glob(s.path("unsure/mnist/*/*.png"))); status != 0 || len(kept) != 1 {
		t.Errorf("got status %d, and %q: %s", status, kept, &server.stderr)
	}
}
