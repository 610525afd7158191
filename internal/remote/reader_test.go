package remote_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/remote"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// Resuming is tested through whole shards, in package wds.

func TestAReaderThatGaveUpAsksNoMore(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) > 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Length", "10")
		_, _ = io.WriteString(w, "half.")
	}))
	defer server.Close()

	r := Must(remote.Client{Tries: 3, Pause: time.Millisecond, Patience: 1}.Open(t.Context(), server.URL, ""))
	defer func() { OK(r.Close()) }()
	for range 2 {
		WantError(t, Err(io.ReadAll(r)), "gave up at byte 5 after 3 tries", "503")
	}
	if requests.Load() != 3 {
		t.Errorf("three tries took %d requests", requests.Load())
	}
}

func TestStatFallsBackToGET(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("ETag", `"v1"`)
		_, _ = io.WriteString(w, "whole")
	}))
	defer server.Close()

	if version, size, err := (remote.Client{}).Stat(t.Context(), server.URL); version != `"v1"` || size != 5 || err != nil {
		t.Errorf("found the version %s, %d bytes and %v", version, size, err)
	}
}
