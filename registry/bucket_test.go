package registry_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	_ "github.com/gaggle-ml/gaggle/objectstore"
	"github.com/gaggle-ml/gaggle/registry"
)

const bucketURL = "s3://b/r"

// A bucket is as much of S3 as a push needs, with a way to interfere at each request. The real one is in interop.
type bucket struct {
	url string // of the registry, over plain HTTP

	mu      sync.Mutex
	objects map[string][]byte // by path
	before  func(r *http.Request) (status int)
}

// newBucket starts a bucket, and points the environment at it and at an empty cache.
func newBucket(t *testing.T) *bucket {
	b := &bucket{objects: map[string][]byte{}}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.url = server.URL + "/b/r"
	t.Setenv("AWS_ENDPOINT_URL_S3", server.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_PROFILE", "")
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	return b
}

// intercept calls before at each request. If that returns a status, it is the answer.
func (b *bucket) intercept(before func(r *http.Request) (status int)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.before = before
}

// replace changes an object of the registry, and returns what it held.
func (b *bucket) replace(name string, content []byte) (old []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old, b.objects["/b/r/"+name] = b.objects["/b/r/"+name], content
	return old
}

func etagOf(content []byte) string { return fmt.Sprintf(`"%x"`, sha256.Sum256(content)) }

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	b.mu.Lock()
	before := b.before
	b.mu.Unlock()
	if before != nil {
		if status := before(r); status != 0 {
			w.WriteHeader(status)
			return
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	content, exists := b.objects[r.URL.Path]
	switch put := r.Method == http.MethodPut; {
	case r.URL.Query().Has("list-type"):
		_, _ = fmt.Fprint(w, "<ListBucketResult>")
		for path, content := range b.objects {
			_, _ = fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size><ETag>%s</ETag></Contents>",
				strings.TrimPrefix(path, "/b/"), len(content), etagOf(content))
		}
		_, _ = fmt.Fprint(w, "</ListBucketResult>")
	case put && exists && r.Header.Get("If-Match") != etagOf(content):
		w.WriteHeader(http.StatusPreconditionFailed)
	case put:
		b.objects[r.URL.Path] = body
	case exists:
		w.Header().Set("ETag", etagOf(content))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

// grow makes live a model for each seed, under the name m.
func grow(t *testing.T, r registry.Registry, seeds ...uint64) registry.Registry {
	for _, seed := range seeds {
		m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4}, seed))
		m.Metrics = map[string]float64{"seed": float64(seed)}
		Must(r.Publish(t.Context(), "m", m, registry.Rule{Force: true}))
	}
	return r
}

func empty(t *testing.T) registry.Registry { return registry.Registry{Dir: t.TempDir()} }

func push(t *testing.T, r registry.Registry) (registry.Pushed, error) {
	return r.Push(t.Context(), "m", bucketURL, registry.PushConfig{})
}

// wantLive syncs a mirror, and checks that its live model loads, and has a seed. It returns the name's problem.
func wantLive(t *testing.T, mirror *registry.Mirror, seed float64) error {
	t.Helper()
	stale := Must(mirror.Sync(t.Context()))
	if got := Must(registry.Load(mirror.Registry().Dir + "/m")).Metrics["seed"]; got != seed {
		t.Errorf("model %v is live, want %v", got, seed)
	}
	if versions := Must(mirror.Registry().Versions("m")); len(versions) > 2 {
		t.Errorf("the mirror keeps %v", versions)
	}
	return stale["m"]
}
