package hub

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var (
	config  = []byte(`{"a": 1}`)
	weights = bytes.Repeat([]byte("0123456789"), 20_000)
)

// A fakeHub serves the repository o/m. As the Hub does, it redirects a large file to another host.
type fakeHub struct {
	*httptest.Server
	cache string

	mu       sync.Mutex
	commit   string
	requests []string                                      // to the Hub itself
	ranges   []string                                      // asked of the other host
	before   func(http.ResponseWriter, *http.Request) bool // answers in the Hub's place, if it returns true
	large    func(http.ResponseWriter, *http.Request) bool // the same for the other host
}

func newHub(t *testing.T) *fakeHub {
	h := &fakeHub{commit: strings.Repeat("a", 40), cache: t.TempDir()}
	cdn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.ranges = append(h.ranges, r.Header.Get("Range"))
		large := h.large
		h.mu.Unlock()
		if r.Header.Get("Authorization") != "" {
			t.Error("the token reached another host")
		}
		if large == nil || !large(w, r) {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(weights))
		}
	}))
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.requests = append(h.requests, r.Method+" "+r.URL.EscapedPath()+" "+r.Header.Get("Authorization"))
		if h.before != nil && h.before(w, r) {
			return
		}
		w.Header().Set("X-Repo-Commit", h.commit)
		switch filepath.Base(r.URL.Path) {
		case "config.json":
			w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(config), config))))
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(config))
		case "weights":
			w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(weights)))
			w.Header().Set("X-Linked-Size", fmt.Sprint(len(weights)))
			http.Redirect(w, r, cdn.URL+"/blob?signature=1", http.StatusFound)
		default:
			w.Header().Set("X-Error-Code", "EntryNotFound")
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(cdn.Close)
	t.Cleanup(h.Close)
	for _, name := range []string{
		"HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
		"HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT",
	} {
		t.Setenv(name, "")
	}
	t.Setenv("HF_ENDPOINT", h.URL+"/")
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", h.cache)
	return h
}

func (h *fakeHub) set(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

func (h *fakeHub) partial() string {
	return filepath.Join(h.cache, "models--o--m", "blobs", fmt.Sprintf("%x.incomplete", sha256.Sum256(weights)))
}

// fetch gets both files as a model does, checks their content, and looks for one that is not there.
func fetch(ctx context.Context, r *Repo) error {
	for _, f := range []struct {
		name string
		want []byte
	}{{"config.json", config}, {"weights", weights}} {
		path, err := r.File(ctx, f.name)
		if err != nil {
			return err
		}
		if !bytes.Equal(Must(os.ReadFile(path)), f.want) {
			return fmt.Errorf("%s has the wrong content", path)
		}
	}
	if _, err := r.File(ctx, "optional.json"); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("a missing file gave %v", err)
	}
	return r.Keep()
}

func TestFilesComeFromOneCommitAndOnlyOnce(t *testing.T) {
	h := newHub(t)
	WriteFile(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte("\ufeffsecret\r\n"))
	var fetchers sync.WaitGroup
	for range 4 {
		fetchers.Go(func() { OK(fetch(t.Context(), Must(Open("hf://o/m@refs/pr/1")))) })
	}
	fetchers.Wait()
	for _, want := range []string{
		"HEAD /o/m/resolve/refs%2Fpr%2F1/config.json Bearer secret",
		"GET /o/m/resolve/" + h.commit + "/weights Bearer secret",
	} {
		if !slices.Contains(h.requests, want) {
			t.Errorf("%q is not among %q", want, h.requests)
		}
	}
	if ref := string(Must(os.ReadFile(filepath.Join(h.cache, "models--o--m/refs/refs/pr/1")))); ref != h.commit || len(h.ranges) != 1 {
		t.Errorf("the revision is at %q, after %d downloads", ref, len(h.ranges))
	}

	h.set(func() { h.requests = nil })
	OK(fetch(t.Context(), Must(Open("hf://o/m@"+h.commit))))
	if len(h.requests) > 0 {
		t.Errorf("a commit that is in the cache took the requests %q", h.requests)
	}
}

func TestAMirrorMayPassRequestsOn(t *testing.T) {
	h := newHub(t)
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, h.URL+r.URL.EscapedPath(), http.StatusPermanentRedirect)
	}))
	defer mirror.Close()
	t.Setenv("HF_ENDPOINT", mirror.URL)
	t.Setenv("HF_TOKEN", "secret")
	OK(fetch(t.Context(), Must(Open("hf://o/m"))))

	t.Setenv("HF_ENDPOINT", h.URL)
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	OK(fetch(t.Context(), Must(Open("hf://o/m"))))
	if requests := strings.Join(h.requests, "\n"); strings.Contains(requests, "secret") {
		t.Errorf("the token was sent in:\n%s", requests)
	}
}

// Two writers whose lock is ignored must still leave the right blob.
func TestDownloadsWithoutALock(t *testing.T) {
	h := newHub(t)
	first, second := Must(Open("hf://o/m")), Must(Open("hf://o/m"))
	b, path := Must(first.lookUp(t.Context(), "weights")), strings.TrimSuffix(h.partial(), ".incomplete")
	OK(os.MkdirAll(filepath.Dir(path), 0o777))
	overtake := sync.OnceFunc(func() { OK(second.download(t.Context(), b, path)) })
	first.Progress = func(string, int64, int64) { overtake() }
	OK(first.download(t.Context(), b, path))
	if !bytes.Equal(Must(os.ReadFile(path)), weights) {
		t.Error("the blob is wrong")
	}
}

func TestAnInterruptedDownloadResumes(t *testing.T) {
	h := newHub(t)
	h.large = func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Length", fmt.Sprint(len(weights)))
		Must(w.Write(weights[:50_000]))
		OK(http.NewResponseController(w).Flush())
		<-r.Context().Done()
		return true
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := Must(Open("hf://o/m"))
	r.Progress = func(file string, done, total int64) {
		if file == "weights" && done == 50_000 && total == int64(len(weights)) {
			cancel()
		}
	}
	if err := fetch(ctx, r); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	h.set(func() { h.large = nil })
	OK(fetch(t.Context(), Must(Open("hf://o/m"))))
	if !slices.Equal(h.ranges, []string{"", "bytes=50000-"}) {
		t.Errorf("asked for the ranges %q", h.ranges)
	}
}

func TestWhatAnEarlierDownloadLeft(t *testing.T) {
	ignoreRange := func(w http.ResponseWriter, _ *http.Request) bool { return Err(w.Write(weights)) == nil }
	for name, c := range map[string]struct {
		left  []byte
		large func(http.ResponseWriter, *http.Request) bool
	}{
		"wrong bytes":                  {left: []byte("junk")},
		"too many":                     {left: append(slices.Clone(weights), 0)},
		"all":                          {left: weights},
		"a server that ignores ranges": {weights[:7], ignoreRange},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t)
			h.large = c.large
			WriteFile(h.partial(), c.left)
			OK(fetch(t.Context(), Must(Open("hf://o/m"))))
		})
	}
}

func TestWrongContentIsNotKept(t *testing.T) {
	h := newHub(t)
	h.large = func(w http.ResponseWriter, _ *http.Request) bool {
		return Err(w.Write(bytes.Repeat([]byte("x"), len(weights)))) == nil
	}
	WantError(t, fetch(t.Context(), Must(Open("hf://o/m"))), "downloading weights", "checksum")
	if blobs := Must(os.ReadDir(filepath.Dir(h.partial()))); len(blobs) != 1 {
		t.Errorf("the cache holds %v", blobs)
	}
}

func TestTheCacheStandsInForTheHub(t *testing.T) {
	h := newHub(t)
	t.Setenv("HF_HUB_OFFLINE", "True")
	WantError(t, fetch(t.Context(), Must(Open("hf://o/m"))), "config.json is not in the cache", "HF_HUB_OFFLINE")
	t.Setenv("HF_HUB_OFFLINE", "0")
	OK(fetch(t.Context(), Must(Open("hf://o/m"))))

	h.set(func() { h.commit = strings.Repeat("b", 40) })
	Must(Must(Open("hf://o/m")).File(t.Context(), "config.json")) // an update that goes no further
	h.Close()
	notice := ""
	r := Must(Open("hf://o/m"))
	r.Notice = func(text string) { notice = text }
	OK(fetch(t.Context(), r))
	if !strings.Contains(notice, "cached copy of o/m") {
		t.Errorf("the notice is %q", notice)
	}
}

func TestRefusalsAreExplained(t *testing.T) {
	h := newHub(t)
	OK(fetch(t.Context(), Must(Open("hf://o/m")))) // a copy in the cache must not hide them
	for want, c := range map[string]struct {
		status       int
		header, text string
	}{
		"no revision main":    {404, "X-Error-Code", "RevisionNotFound"},
		"no such repository":  {404, "X-Error-Code", "RepoNotFound"},
		"HF_TOKEN is missing": {401, "Server", "hub"},
		"gated":               {401, "X-Error-Code", "GatedRepo"},
		"name is mistyped":    {403, "Server", "hub"},
	} {
		h.set(func() {
			h.before = func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set(c.header, c.text)
				w.WriteHeader(c.status)
				return true
			}
		})
		WantError(t, fetch(t.Context(), Must(Open("hf://o/m"))), want)
		if c.status == 403 {
			withToken := Must(Open("hf://o/m"))
			withToken.token = "secret"
			WantError(t, fetch(t.Context(), withToken), "lacks permission")
		}
	}
}

func TestWaitingAsTheHubAsks(t *testing.T) {
	h := newHub(t)
	limit := func(method, header, text string) (notice string, err error) {
		h.set(func() {
			h.before = func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method != method {
					return false
				}
				h.before = nil
				w.Header().Set(header, text)
				w.WriteHeader(http.StatusTooManyRequests)
				return true
			}
		})
		r := Must(Open("hf://o/m"))
		r.Notice = func(text string) { notice = text }
		err = fetch(t.Context(), r)
		return notice, err
	}
	WantError(t, Err(limit("HEAD", "Retry-After", "3600")), "429", "try again in 1h0m0s")
	WantError(t, Err(limit("GET", "Retry-After", "Fri, 31 Dec 2100 23:59:59 GMT")), "429", "try again in")
	if notice := Must(limit("HEAD", "RateLimit", `"resolvers";r=0;t=1`)); !strings.Contains(notice, "Waiting for") {
		t.Errorf("the notice is %q", notice)
	}
	if notice := Must(limit("HEAD", "Retry-After", "60")); !strings.Contains(notice, "cached copy") {
		t.Errorf("with a copy in the cache, the notice is %q", notice)
	}
}

func TestNamesStayWithinTheCache(t *testing.T) {
	h := newHub(t)
	for _, spec := range []string{"hf://", "hf://m", "hf://o/m/file", "hf://../m", "hf://o/m@", "hf://o/m@../x", "hf://o/m@a/../../b"} {
		WantError(t, Err(Open(spec)), "expected hf://OWNER/NAME")
	}
	for _, c := range [][2]string{{"../../x", "abc"}, {h.commit, "../../x"}, {"", ""}} {
		h.set(func() {
			h.before = func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set("X-Repo-Commit", c[0])
				w.Header().Set("ETag", c[1])
				return true
			}
		})
		WantError(t, fetch(t.Context(), Must(Open("hf://o/m"))), "did not answer as the Hugging Face Hub does")
	}
}
