// Package storekit serves a folder on loopback as Google Cloud Storage and the Hugging Face Hub document it, for tests.
package storekit

import (
	"bytes"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/testkit"
)

// Roots are the addresses of the folder.
var Roots = []string{"gs://bucket", "hf://datasets/us/pets"}

const (
	pageLength = 3
	hubToken   = "hf_secret"
)

// A Store is a running server.
type Store struct {
	URL      string       // of the folder, over plain HTTP
	Requests atomic.Int64 // so far
	Failing  atomic.Int64 // if set, the status with which every file is refused

	t     testing.TB
	files fs.FS
}

// Serve serves a folder until the test ends. It leads the environment there, and to an empty cache.
func Serve(t testing.TB, dir string) *Store {
	s := &Store{t: t, files: os.DirFS(dir)}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Requests.Add(1)
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s was sent a token", r.URL)
		}
		if r.URL.Path == "/storage/v1/b/bucket/o" {
			s.listGoogle(w, r)
		} else {
			s.serveFile(w, r, strings.TrimPrefix(r.URL.Path, "/bucket/"))
		}
	}))
	s.URL = storage.URL + "/bucket"
	hub := httptest.NewServer(http.HandlerFunc(s.serveHub))
	t.Cleanup(storage.Close)
	t.Cleanup(hub.Close)

	t.Setenv("STORAGE_EMULATOR_HOST", storage.URL)
	t.Setenv("HF_ENDPOINT", hub.URL)
	t.Setenv("HF_TOKEN", hubToken)
	t.Setenv("HF_HUB_OFFLINE", "")
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	return s
}

func (s *Store) serveFile(w http.ResponseWriter, r *http.Request, name string) {
	content, err := fs.ReadFile(s.files, name)
	switch status := int(s.Failing.Load()); {
	case status != 0:
		w.WriteHeader(status)
	case err != nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum(content)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

type object struct {
	name, sum string
	size      int
}

// page returns some of the files whose names have a prefix, and the token of the next page if there is one.
func (s *Store) page(prefix, token string) (objects []object, next string) {
	testkit.OK(fs.WalkDir(s.files, ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && strings.HasPrefix(name, prefix) {
			objects = append(objects, object{name: name})
		}
		return err
	}))
	start, _ := strconv.Atoi(token)
	end := min(start+pageLength, len(objects))
	if end < len(objects) {
		next = strconv.Itoa(end)
	}
	objects = objects[start:end]
	for i, o := range objects {
		content := testkit.Must(fs.ReadFile(s.files, o.name))
		objects[i] = object{o.name, fmt.Sprintf("%x", md5.Sum(content)), len(content)}
	}
	return objects, next
}

func (s *Store) listGoogle(w http.ResponseWriter, r *http.Request) {
	objects, next := s.page(r.FormValue("prefix"), r.FormValue("pageToken"))
	var items []map[string]string
	for _, o := range objects {
		items = append(items, map[string]string{"name": o.name, "size": strconv.Itoa(o.size), "md5Hash": o.sum})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"items": items, "nextPageToken": next})
}

// serveHub lists files, and redirects to another host for their content.
func (s *Store) serveHub(w http.ResponseWriter, r *http.Request) {
	s.Requests.Add(1)
	if r.Header.Get("Authorization") != "Bearer "+hubToken {
		s.t.Errorf("%s was sent no token", r.URL)
	}
	if name, isFile := strings.CutPrefix(r.URL.EscapedPath(), "/datasets/us/pets/resolve/main/"); isFile {
		http.Redirect(w, r, s.URL+"/"+name, http.StatusFound)
		return
	}
	folder := strings.TrimPrefix(r.URL.Path, "/api/datasets/us/pets/tree/main")
	objects, next := s.page(strings.TrimPrefix(folder+"/", "/"), r.FormValue("cursor"))
	if len(objects) == 0 {
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
		return
	}
	if next != "" {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?cursor=%s>; rel="next"`, r.Host, r.URL.EscapedPath(), next))
	}
	var entries []map[string]any
	for _, o := range objects {
		entries = append(entries, map[string]any{"type": "file", "path": o.name, "size": o.size, "oid": o.sum})
	}
	_ = json.NewEncoder(w).Encode(entries)
}
