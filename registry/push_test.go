package registry_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/registry"
)

func clone(t *testing.T, r registry.Registry) registry.Registry {
	c := empty(t)
	OK(os.CopyFS(c.Dir, os.DirFS(r.Dir)))
	return c
}

func TestAPushThatStopsAtAnyRequestChangesNothing(t *testing.T) {
	b, r := newBucket(t), grow(t, empty(t), 1)
	Must(push(t, r))
	mirror := Must(registry.NewMirror(b.url))
	grow(t, r, 2, 3)

	for allowed := int64(0); ; allowed++ {
		var requests atomic.Int64
		b.intercept(func(*http.Request) int {
			if requests.Add(1) > allowed {
				return http.StatusForbidden
			}
			return 0
		})
		_, err := push(t, r)
		b.intercept(nil)
		if err == nil {
			break
		}
		WantError(t, err, "403")
		OK(wantLive(t, mirror, 1))
	}
	OK(wantLive(t, mirror, 3))

	b.intercept(func(r *http.Request) int {
		if r.Method != http.MethodGet {
			t.Errorf("a repeated push sent %s %s", r.Method, r.URL)
		}
		return 0
	})
	if got := Must(push(t, r)); got != (registry.Pushed{Version: 3}) {
		t.Errorf("a repeated push gave %+v", got)
	}
}

func TestASlowPushNeverUndoesARollback(t *testing.T) {
	for _, during := range []string{"/files/", "/registry.json"} {
		b, r := newBucket(t), grow(t, empty(t), 1)
		Must(push(t, r))
		grow(t, r, 2)
		b.intercept(func(request *http.Request) int {
			if request.Method == http.MethodPut && strings.Contains(request.URL.Path, during) {
				b.intercept(nil)
				Must(r.Rollback(t.Context(), "m"))
				Must(push(t, r))
			}
			return 0
		})
		if got := Must(push(t, r)); got.Version != 1 {
			t.Errorf("overtaken while writing %s, a push gave %+v", during, got)
		}
		OK(wantLive(t, Must(registry.NewMirror(bucketURL)), 1))
	}
}

func TestAPushRefusesToUndoAnother(t *testing.T) {
	ctx := t.Context()
	newBucket(t)
	mirror := Must(registry.NewMirror(bucketURL))
	refused := func(r registry.Registry, cause string, live float64) {
		t.Helper()
		_, err := push(t, r)
		WantError(t, err, cause)
		if !errors.Is(err, registry.ErrDiverged) {
			t.Errorf("got %v, want ErrDiverged", err)
		}
		OK(wantLive(t, mirror, live))
	}

	r := grow(t, empty(t), 1)
	behind := clone(t, r)
	Must(push(t, grow(t, r, 2)))
	refused(behind, "the newest version is 2 there", 2)
	other := grow(t, behind, 20)
	refused(other, "version 2 there is another model", 2)

	for _, c := range []struct {
		decide func()
		live   float64
	}{
		{func() { Must(r.Rollback(ctx, "m")) }, 1},
		{func() { OK(r.Promote(ctx, "m", 2)) }, 2},
		{func() { Must(r.Pin(ctx, "m")) }, 2},
	} {
		unaware := clone(t, r)
		c.decide()
		Must(push(t, r))
		refused(grow(t, unaware, 3), "was not made here", c.live)
	}

	Must(other.Push(ctx, "m", bucketURL, registry.PushConfig{Force: true}))
	OK(wantLive(t, mirror, 20)) // under the same number
}

func TestAPushCopiesNothingDamaged(t *testing.T) {
	newBucket(t)
	r := grow(t, empty(t), 1, 2, 3)
	OK(os.Truncate(filepath.Join(r.Path("m", 1), "model.safetensors"), 100))
	OK(os.Truncate(filepath.Join(r.Path("m", 3), "model.safetensors"), 100))
	WantError(t, Err(push(t, r)), "version 3 cannot go live")
	mirror := Must(registry.NewMirror(bucketURL))
	WantError(t, Err(mirror.Sync(t.Context())), "no registry has been pushed")

	Must(r.Rollback(t.Context(), "m"))
	Must(push(t, r))
	OK(wantLive(t, mirror, 2))
}

func TestAPushKeepsOtherNamesAndNewerFormats(t *testing.T) {
	b, r := newBucket(t), grow(t, empty(t), 1)
	Must(push(t, r))
	Must(r.Publish(t.Context(), "other", scoring(1), registry.Rule{}))
	Must(r.Push(t.Context(), "other", bucketURL+"/", registry.PushConfig{}))
	mirror := Must(registry.NewMirror(bucketURL))
	OK(wantLive(t, mirror, 1))
	Must(mirror.Registry().Live("other"))

	b.replace("registry.json", []byte(`{"format": 2}`))
	WantError(t, Err(r.Push(t.Context(), "m", bucketURL, registry.PushConfig{Force: true})), "upgrade Gaggle")
	WantError(t, Err(r.Push(t.Context(), "m", b.url, registry.PushConfig{})), "expected s3://")
}
