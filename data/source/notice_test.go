package source_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestNoticeHearsOfAWaitForAShard(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/index.json" {
			Must(w.Write([]byte(`{"wids_version": 1, "shardlist": [{"url": "0.tar", "nsamples": 1}],
				"gaggle": {"format": 1, "classes": 2}}`)))
			return
		}
		w.Header().Set("Retry-After", "60")
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var heard string
	notice := func(text string) {
		heard = text
		cancel()
	}
	config := source.Config{Notice: notice, Shards: wds.Config{CacheDir: t.TempDir()}}
	d := Must(source.Open(t.Context(), server.URL+"/index.json", config))
	defer d.Close()
	if err := d.Read(ctx, 0, new(data.Example)); !strings.Contains(heard, "Waiting for "+server.URL) {
		t.Errorf("it heard %q, and got %v", heard, err)
	}
}
