package serve

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	_ "github.com/gaggle-ml/gaggle/objectstore"
)

// A site serves a pushed registry as "bucket/models", as a web server or Google Cloud Storage would.
type site struct {
	*httptest.Server
	dir    string
	status atomic.Int64 // if set, the answer to everything
}

func newSite(t *testing.T) *site {
	s := &site{dir: t.TempDir()}
	OK(os.CopyFS(s.dir, os.DirFS("../registry/testdata/pushed")))
	s.edit(`"m":`, `"mnist":`)
	files := http.StripPrefix("/bucket/models", http.FileServer(http.Dir(s.dir)))
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := s.status.Load(); status != 0 {
			w.WriteHeader(int(status))
			return
		}
		files.ServeHTTP(w, r)
	}))
	t.Cleanup(s.Close)
	t.Setenv("STORAGE_EMULATOR_HOST", s.URL)
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	return s
}

// edit replaces text in the index.
func (s *site) edit(from, to string) {
	path := filepath.Join(s.dir, "registry.json")
	text := bytes.Replace(Must(os.ReadFile(path)), []byte(from), []byte(to), 1)
	OK(os.Rename(WriteFile(path+".next", text), path))
}

func (s *site) setLive(from, to string) {
	s.edit(`"live":{"format":1,"version":`+from, `"live":{"format":1,"version":`+to)
}

func follow(t *testing.T, url string) fixture {
	f := fixture{log: &lines{}}
	f.Server = Must(Follow(t.Context(), url, Config{Poll: 5 * time.Millisecond, Log: log.New(f.log, "", 0)}))
	return f.listen(t)
}

// await waits until the server answers with a version, and has a problem with the given text, or else none.
func (f fixture) await(t *testing.T, version int, problem string) {
	t.Helper()
	Eventually(t, "the version, and the problem "+problem, func() bool {
		a := f.get("/mnist")
		return a.Version == version && strings.Contains(a.Problem, problem) && (a.Problem == "") == (problem == "")
	})
	if a := f.post(good); a.status != http.StatusOK || a.Version != version {
		t.Errorf("version %d answered %v", version, a)
	}
}

func TestFollowingSwapsAndRollsBack(t *testing.T) {
	s := newSite(t)
	servers := []fixture{follow(t, "gs://bucket/models"), follow(t, s.URL+"/bucket/models")}
	awaitAll := func(version int) {
		for _, f := range servers {
			f.await(t, version, "")
		}
	}
	awaitAll(1)
	s.setLive("1", "3")
	awaitAll(3)
	s.setLive("3", "1")
	awaitAll(1)
}

func TestFollowingThroughAnOutage(t *testing.T) {
	s := newSite(t)
	url := strings.Replace(s.URL, "://", "://user:hunter2@", 1) + "/bucket/models?sig=hunter2"
	WantError(t, Err(Follow(t.Context(), s.URL+"/bucket/mistyped", Config{})), "no registry has been pushed")
	running := follow(t, url)

	s.status.Store(http.StatusServiceUnavailable)
	restarted := follow(t, url)
	for _, f := range []fixture{running, restarted} {
		f.await(t, 1, "503")
		f.wantMetrics(t, map[string]float64{"load_problem": 1, "registry_problem": 1})
	}

	s.setLive("1", "2")
	s.status.Store(0)
	for _, f := range []fixture{running, restarted} {
		f.await(t, 2, "")
		f.wantMetrics(t, map[string]float64{"load_problem": 0, "registry_problem": 0})
		text := f.log.String()
		once := strings.Count(text, "503 Service") == 1
		if !once || !strings.Contains(text, "read again") || strings.Contains(text, "hunter2") {
			t.Errorf("the log is:\n%s", text)
		}
	}

	OK(os.Rename(filepath.Join(s.dir, "files"), filepath.Join(s.dir, "aside")))
	s.setLive("2", "3")
	running.await(t, 2, "version 3 cannot be fetched")
	OK(os.Rename(filepath.Join(s.dir, "aside"), filepath.Join(s.dir, "files")))
	running.await(t, 3, "")
}

func TestFollowingFallsBackOnThePreviousVersion(t *testing.T) {
	s := newSite(t)
	third := Must(os.ReadFile("../registry/testdata/held/m/3/model.json"))
	newer := bytes.Replace(third, []byte(`"format": 1`), []byte(`"format": 9`), 1)
	sum := func(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
	WriteFile(filepath.Join(s.dir, "files", sum(newer)), newer)
	s.edit(sum(third), sum(newer))
	s.setLive("1", `3,"earlier":[1]`)
	follow(t, s.URL+"/bucket/models").await(t, 1, "upgrade Gaggle")
}
