package wds

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/md5"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

var (
	pixel = []byte("GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;")
	tiny  = vision.Preprocess{Crop: 1, Mean: []float64{0}, Std: []float64{1}}
)

func TestMain(m *testing.M) {
	client.Pause = time.Millisecond
	client.Patience = time.Nanosecond
	if len(os.Args) == 4 && os.Args[1] == "read" {
		d := Must(Open(context.Background(), os.Args[2], Config{CacheDir: os.Args[3]}))
		for i := range d.Len() {
			var s Sample
			if err := d.Read(context.Background(), i, &s); err != nil {
				log.Fatal(err)
			}
			fmt.Println(s.Key)
		}
		return
	}
	m.Run()
}

// tarOf returns an archive of names and contents, given in turn. A name that ends in a slash is a folder.
func tarOf(files ...string) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for i := 0; i < len(files); i += 2 {
		OK(w.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))}))
		Must(w.Write([]byte(files[i+1])))
	}
	OK(w.Close())
	return b.Bytes()
}

// numbered returns a shard whose samples have their numbers as keys, an image, and a class for the whole shard.
func numbered(shard, samples int) []byte {
	var files []string
	for i := range samples {
		key := fmt.Sprint(shard*samples + i)
		files = append(files, key+".gif", string(pixel), key+".cls", fmt.Sprint(shard))
	}
	return tarOf(files...)
}

func entryOf(url string, samples int, file []byte) entry {
	return entry{url, samples, int64(len(file)), fmt.Sprintf("%x", md5.Sum(file))}
}

func indexOf(entries ...entry) []byte {
	return Must(json.Marshal(map[string]any{"wids_version": 1, "shardlist": entries}))
}

// numberedFiles returns numbered shards, and their index.
func numberedFiles(shards, samples int) map[string][]byte {
	files := map[string][]byte{}
	var entries []entry
	for i := range shards {
		name := fmt.Sprint(i, ".tar")
		files[name] = numbered(i, samples)
		entries = append(entries, entryOf(name, samples, files[name]))
	}
	files[indexName] = indexOf(entries...)
	return files
}

func folderOf(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, content := range files {
		WriteFile(filepath.Join(dir, name), content)
	}
	return dir
}

// A server serves files, and counts the GETs of each.
type server struct {
	url   string
	mu    sync.Mutex
	files map[string][]byte
	gets  map[string]int
}

// serve starts a server. If interfere is not nil, it sees each GET of a tar and its number, and may answer it.
func serve(t *testing.T, files map[string][]byte, interfere func(w http.ResponseWriter, r *http.Request, n int) bool) *server {
	s := &server{files: files, gets: map[string]int{}}
	h := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := r.URL.Path[1:]
		counted := r.Method == http.MethodGet && hasTarSuffix(name)
		s.mu.Lock()
		if counted {
			s.gets[name]++
		}
		n, file := s.gets[name], s.files[name]
		s.mu.Unlock()
		if file == nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%d-%x"`, len(file), md5.Sum(file[:min(len(file), 1024)])))
		if !counted || interfere == nil || !interfere(w, r, n) {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file))
		}
	}))
	t.Cleanup(h.Close)
	s.url = h.URL + "/"
	return s
}

func (s *server) fetches() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, count := range s.gets {
		n += count
	}
	return n
}

// sendHalf answers with the length of a file, and half of its bytes.
func sendHalf(w http.ResponseWriter, file []byte) {
	w.Header().Set("Content-Length", fmt.Sprint(len(file)))
	_, _ = w.Write(file[:len(file)/2])
	w.(http.Flusher).Flush()
}

func open(t *testing.T, spec string, c Config) *Dataset {
	t.Helper()
	if c.CacheDir == "" {
		c.CacheDir = t.TempDir()
	}
	d, err := Open(t.Context(), spec, c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { OK(d.Close()) })
	return d
}

// wantSamples checks all of a dataset, as "key:field,field key:field".
func wantSamples(t *testing.T, d *Dataset, want string) {
	t.Helper()
	var found []string
	var s Sample
	for i := range d.Len() {
		if err := d.Read(t.Context(), i, &s); err != nil {
			t.Fatal(err)
		}
		found = append(found, s.Key+":"+strings.Join(fieldNames(s.Fields), ","))
	}
	if got := strings.Join(found, " "); got != want {
		t.Errorf("found the samples %q, want %q", got, want)
	}
}

func examples(d *Dataset) data.Dataset[data.Example] { return data.Map(d, Fields{}.Example) }

// cacheUse returns the bytes in a cache, and the number of its whole entries.
func cacheUse(dir string) (size int64, whole int) {
	lock := flock.New(filepath.Join(dir, "folder.lock")) // or the listing would not be of one moment
	OK(lock.Lock())
	defer func() { OK(lock.Unlock()) }()
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			size += info.Size()
		}
		if hasTarSuffix(e.Name()) {
			whole++
		}
	}
	return size, whole
}

func shortenStall(t *testing.T, limit time.Duration) {
	old := client.Stall
	client.Stall = limit
	t.Cleanup(func() { client.Stall = old })
}
