package registry_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/registry"
)

func TestMirrorsShareACacheAndAskLittle(t *testing.T) {
	b, r := newBucket(t), empty(t)
	mirrors := []*registry.Mirror{Must(registry.NewMirror(b.url)), Must(registry.NewMirror(b.url + "/?sig=1"))}
	var requests, conditional, downloads atomic.Int64
	b.intercept(func(r *http.Request) int {
		requests.Add(1)
		if r.Header.Get("If-None-Match") != "" {
			conditional.Add(1)
		}
		if r.Method == http.MethodGet && filepath.Dir(r.URL.Path) == "/b/r/files" {
			downloads.Add(1)
		}
		return 0
	})
	both := func(seed float64) {
		var all sync.WaitGroup
		for _, m := range mirrors {
			all.Go(func() { OK(wantLive(t, m, seed)) })
		}
		all.Wait()
	}

	for seed := range uint64(3) {
		Must(push(t, grow(t, r, seed+1)))
		both(float64(seed + 1))
	}
	Must(r.Rollback(t.Context(), "m"))
	Must(push(t, r))
	both(2)
	if got := downloads.Load(); got != 9 {
		t.Errorf("three versions of three files took %d downloads", got)
	}

	requests.Store(0)
	conditional.Store(0)
	both(2)
	if requests.Load() != 2 || conditional.Load() != 2 {
		t.Errorf("two idle syncs took %d requests, of which %d were conditional", requests.Load(), conditional.Load())
	}
}

func TestAMirrorVerifies(t *testing.T) {
	b, r := newBucket(t), grow(t, empty(t), 1, 2)
	Must(push(t, r))
	weights := Must(os.ReadFile(filepath.Join(r.Path("m", 2), "model.safetensors")))
	object := fmt.Sprintf("files/%x", sha256.Sum256(weights))
	flipped := slices.Clone(weights)
	flipped[len(flipped)-1] ^= 1

	for _, damaged := range [][]byte{flipped, append(slices.Clone(weights), 0), weights[:100]} {
		b.replace(object, damaged)
		WantError(t, wantLive(t, Must(registry.NewMirror(b.url)), 1), "version 2 cannot be fetched", "damaged")
	}
	Must(push(t, r)) // which mends a file of the wrong size
	mirror := Must(registry.NewMirror(b.url))
	OK(wantLive(t, mirror, 2))

	WriteFile(filepath.Join(mirror.Registry().Path("m", 2), "model.safetensors"), flipped)
	OK(wantLive(t, Must(registry.NewMirror(b.url)), 2))
	OK(os.RemoveAll(mirror.Registry().Dir))
	OK(wantLive(t, mirror, 2))
}

// The command pushed testdata/pushed to MinIO from a copy of testdata/held, after promoting version 3 and rolling it
// back. It is never written again.
func TestAStoredPushOpens(t *testing.T) {
	server := httptest.NewServer(http.FileServer(http.Dir("testdata/pushed")))
	defer server.Close()
	b := newBucket(t)
	mirror := Must(registry.NewMirror(server.URL))
	if stale := Must(mirror.Sync(t.Context())); len(stale) > 0 || Must(mirror.Registry().Live("m")) != 1 {
		t.Errorf("version 1 is not live: %v", stale)
	}
	OK(Must(registry.Load(mirror.Registry().Dir + "/m")).Check())

	b.replace("registry.json", Must(os.ReadFile("testdata/pushed/registry.json")))
	WantError(t, Err(push(t, registry.Registry{Dir: "testdata/held"})), "was not made here")
}
