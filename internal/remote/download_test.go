package remote_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/remote"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var (
	content = []byte(strings.Repeat("some content ", 20_000))
	file    = remote.File{Name: "file", Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256(content))}
)

// mirrors serves the file well under /good, and in a bad way under each other folder.
func mirrors(t *testing.T) (url string, served *atomic.Int32) {
	served = new(atomic.Int32)
	packed := Gzip(content)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := packed
		switch strings.TrimSuffix(r.URL.Path, "/file.gz") {
		case "/good":
			served.Add(1)
			w.Header().Set("Content-Encoding", "gzip")
		case "/page":
			body = []byte("<html>Sign in to continue</html>")
		case "/other":
			body = Gzip(bytes.ToUpper(content))
		case "/endless":
			body = Gzip(bytes.Repeat(content, 50))
		case "/half":
			body = packed[:len(packed)/2]
		case "/empty": // a gzip header, and then empty stored blocks without end
			_, err := w.Write(packed[:10])
			for blocks := bytes.Repeat([]byte{0, 0, 0, 0xff, 0xff}, 1000); err == nil; {
				_, err = w.Write(blocks)
			}
		case "/stall":
			_, _ = w.Write(packed[:100])
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		default:
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.URL, served
}

func TestNothingWrongIsCached(t *testing.T) {
	url, _ := mirrors(t)
	for folder, want := range map[string]string{
		"/page": "not a gzip file", "/other": "wrong checksum", "/endless": "wrong checksum",
		"/half": "unexpected EOF", "/stall": "sent nothing", "/absent": "404", "/empty": "after 0 of",
	} {
		dir, fetcher := t.TempDir(), remote.Downloader{Mirrors: []string{url + folder}}
		if folder == "/stall" {
			fetcher.Stall = 50 * time.Millisecond
		}
		WantError(t, fetcher.Fetch(t.Context(), dir, file), want, folder+"/file.gz")
		if entries := Must(os.ReadDir(dir)); len(entries) != 1 || entries[0].Name() != ".lock" {
			t.Errorf("%s left %v", folder, entries)
		}
	}
}

func TestAFileIsFetchedOnceFromTheMirrorThatWorks(t *testing.T) {
	url, served := mirrors(t)
	var shown atomic.Int64
	fetcher := remote.Downloader{
		Mirrors:  []string{url + "/half", url + "/good/"},
		Progress: func(_ remote.File, done int64) { shown.Store(done) },
	}
	dir := t.TempDir()
	path := WriteFile(filepath.Join(dir, file.Name), content[1:]) // a damaged copy is replaced
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { OK(fetcher.Fetch(t.Context(), dir, file)) })
	}
	all.Wait()
	if !bytes.Equal(Must(os.ReadFile(path)), content) || served.Load() != 1 || shown.Load() != file.Size {
		t.Errorf("fetched %d times, with progress up to %d", served.Load(), shown.Load())
	}
}

func TestAFailureLeavesOutTheMirrorsPassword(t *testing.T) {
	url, _ := mirrors(t)
	fetcher := remote.Downloader{Mirrors: []string{strings.Replace(url, "//", "//me:secret@", 1) + "/absent"}}
	err := fetcher.Fetch(t.Context(), t.TempDir(), file)
	WantError(t, err, url+"/absent/file.gz", "404")
	if strings.Contains(err.Error(), "secret") {
		t.Errorf("the password is in %q", err)
	}
}
