package wds

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/remote"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestATransferResumes(t *testing.T) {
	shortenStall(t, 300*time.Millisecond)
	for _, fault := range []string{"drop", "stall", "no ranges"} {
		files := numberedFiles(1, 2)
		shard, asked := files["0.tar"], make(chan http.Header, 1)
		s := serve(t, files, func(w http.ResponseWriter, r *http.Request, n int) bool {
			switch n {
			case 1:
				if sendHalf(w, shard); fault == "stall" {
					<-r.Context().Done()
				}
			case 2:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 3:
				if asked <- r.Header.Clone(); fault == "no ranges" {
					r.Header.Del("Range")
				}
			}
			return n < 3
		})
		var done, total int64
		wantSamples(t, open(t, s.url+indexName, Config{Progress: func(_ string, d, t int64) { done, total = d, t }}), "0:gif,cls 1:gif,cls")
		if h := <-asked; h.Get("Range") != fmt.Sprintf("bytes=%d-", len(shard)/2) || h.Get("If-Range") == "" ||
			done != total || done != int64(len(shard)) {
			t.Errorf("%s: asked for %v, and progress ended at %d of %d", fault, h, done, total)
		}
	}
}

func TestNothingWrongIsCached(t *testing.T) {
	shortenStall(t, 100*time.Millisecond)
	files := numberedFiles(1, 2)
	shard := files["0.tar"]
	send := func(body []byte) func(http.ResponseWriter, *http.Request, int) {
		return func(w http.ResponseWriter, _ *http.Request, _ int) { _, _ = w.Write(body) }
	}
	for want, answer := range map[string]func(http.ResponseWriter, *http.Request, int){
		"<html>":             send([]byte("<html>Please sign in</html>")),
		"MD5":                send(numbered(1, 2)),
		"expected 5120 byte": send(numbered(0, 3)),
		"expected 2 samples": send(tarOf("a.a", "1", "b.a", "1", "c.a", "1", "d.a", "1")),
		"403":                func(w http.ResponseWriter, _ *http.Request, _ int) { w.WriteHeader(http.StatusForbidden) },
		"sent nothing":       func(_ http.ResponseWriter, r *http.Request, _ int) { <-r.Context().Done() },
		"at byte 2560":       func(w http.ResponseWriter, _ *http.Request, _ int) { sendHalf(w, shard) },
		"changed": func(w http.ResponseWriter, _ *http.Request, n int) {
			w.Header().Set("ETag", fmt.Sprintf(`"%d"`, n))
			sendHalf(w, shard)
		},
	} {
		s := serve(t, files, func(w http.ResponseWriter, r *http.Request, n int) bool { answer(w, r, n); return true })
		address, cache := strings.Replace(s.url, "//", "//me:secret@", 1)+"0.tar?token=secret", t.TempDir()
		d := open(t, folderOf(t, map[string][]byte{indexName: indexOf(entryOf(address, 2, shard))}), Config{CacheDir: cache})
		err := d.Read(t.Context(), 0, new(Sample))
		WantError(t, err, s.url+"0.tar", want)
		size, _ := cacheUse(cache)
		if size > 0 || s.fetches() > remote.DefaultTries || strings.Contains(err.Error(), "secret") || errors.Is(err, data.ErrDamaged) {
			t.Errorf("%d fetches left %d bytes, and gave %v", s.fetches(), size, err)
		}
	}
}

func TestReadAndCloseDoNotWaitForAServer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := serve(t, numberedFiles(1, 1), func(_ http.ResponseWriter, r *http.Request, _ int) bool {
		cancel()
		<-r.Context().Done()
		return true
	})
	if err := open(t, s.url+indexName, Config{}).Read(ctx, 0, new(Sample)); !errors.Is(err, context.Canceled) {
		t.Errorf("found %v", err)
	}
}

func TestUnindexedShardsAreRevalidated(t *testing.T) {
	s, c := serve(t, map[string][]byte{"0.tar": tarOf("a.txt", "")}, nil), Config{CacheDir: t.TempDir()}
	wantSamples(t, open(t, s.url+"0.tar", c), "a:txt")
	wantSamples(t, open(t, s.url+"0.tar", c), "a:txt")
	s.mu.Lock()
	s.files["0.tar"] = tarOf("b.txt", "")
	s.mu.Unlock()
	if wantSamples(t, open(t, s.url+"0.tar", c), "b:txt"); s.fetches() != 2 {
		t.Errorf("two versions took %d fetches", s.fetches())
	}
}

func TestProcessesShareACache(t *testing.T) {
	files, cache, halfway := numberedFiles(6, 50), t.TempDir(), make(chan struct{})
	s := serve(t, files, func(w http.ResponseWriter, r *http.Request, n int) bool {
		if r.URL.Path != "/2.tar" || n > 1 {
			return false
		}
		sendHalf(w, files["2.tar"])
		close(halfway)
		<-r.Context().Done()
		return true
	})
	var readers [4]*exec.Cmd
	var keys [4]bytes.Buffer
	for i := range readers {
		readers[i] = exec.CommandContext(t.Context(), os.Args[0], "read", s.url+indexName, cache)
		readers[i].Stdout, readers[i].Stderr = &keys[i], os.Stderr
		OK(readers[i].Start())
		<-halfway
	}
	Eventually(t, "the first two shards to be read", func() bool { _, whole := cacheUse(cache); return whole >= 2 })
	if _, whole := cacheUse(cache); whole != 2 {
		t.Errorf("%d shards have appeared, and two are whole", whole)
	}
	OK(readers[0].Process.Kill())
	for i, r := range readers {
		if err := r.Wait(); i > 0 && (err != nil || strings.Count(keys[i].String(), "\n") != 300) {
			t.Errorf("reader %d: %v", i, err)
		}
	}
	if size, _ := cacheUse(cache); s.fetches() != 7 || size != 6*int64(len(files["0.tar"])) {
		t.Errorf("six shards and a kill took %d fetches, and left %d bytes", s.fetches(), size)
	}
}

func TestTheCacheKeepsItsLimit(t *testing.T) {
	files := numberedFiles(100, 8)
	size := int64(len(files["0.tar"]))
	c := Config{CacheDir: t.TempDir(), CacheSize: 30 * size}
	s := serve(t, files, nil)
	other := open(t, s.url+indexName, c)
	OK(other.Prefetch([]int{5}, nil))
	OK(other.Read(t.Context(), 5*8, new(Sample)))

	d, rows := open(t, s.url+indexName, c), 0
	for b, err := range (&data.Loader{Dataset: examples(d), Preprocess: tiny, BatchSize: 16, Lanes: 8, Workers: 2}).Epoch(t.Context(), 0) {
		OK(err)
		rows += len(b.Samples)
		if used, _ := cacheUse(c.CacheDir); used > c.CacheSize {
			t.Fatalf("the cache holds %d bytes of %d", used, c.CacheSize)
		}
	}
	OK(d.Close())
	OK(open(t, s.url+indexName, c).Read(t.Context(), 5*8, new(Sample)))
	if rows != 800 || s.gets["5.tar"] != 1 || s.fetches() > 125 {
		t.Errorf("%d rows took %d fetches, %d of them of the shard in use", rows, s.fetches(), s.gets["5.tar"])
	}
}

func TestASmallCache(t *testing.T) {
	files := numberedFiles(8, 8)
	size := int64(len(files["0.tar"]))
	var sizeless []entry
	for i := range 8 {
		sizeless = append(sizeless, entry{URL: fmt.Sprint(i, ".tar"), Samples: 8})
	}
	files["sizeless.json"] = indexOf(sizeless...)
	s := serve(t, files, nil)
	epoch := func(index string, room int64) (failure error) {
		d := examples(open(t, s.url+index, Config{CacheSize: room}))
		for _, failure = range (&data.Loader{Dataset: d, Preprocess: tiny, BatchSize: 4, Lanes: 4, Workers: 2}).Epoch(t.Context(), 0) {
		}
		return failure
	}
	WantError(t, epoch(indexName, 3*size), "too small", fmt.Sprint(4*size, " bytes"))
	WantError(t, epoch("sizeless.json", 3*size), "too small")
	if err := errors.Join(epoch(indexName, 4*size), epoch("sizeless.json", 4*size)); err != nil {
		t.Errorf("with just enough room: %v", err)
	}
}

func TestPrefetchFetchesNextAfterNow(t *testing.T) {
	files, order := numberedFiles(4, 1), make(chan string, 4)
	s := serve(t, files, func(_ http.ResponseWriter, r *http.Request, _ int) bool { order <- r.URL.Path; return false })
	c := Config{CacheDir: t.TempDir(), CacheSize: 2 * int64(len(files["0.tar"]))}
	OK(open(t, s.url+indexName, c).Prefetch([]int{2}, []int{0, 3}))
	Eventually(t, "two shards", func() bool { _, whole := cacheUse(c.CacheDir); return whole == 2 })
	if first, second := <-order, <-order; first != "/2.tar" || second != "/0.tar" || len(order) > 0 {
		t.Errorf("fetched %s, %s and %d more", first, second, len(order))
	}
}

func TestAHugeIndexOpensLazily(t *testing.T) {
	const lanes = 16
	shard, files := numbered(0, 10_000), map[string][]byte{}
	entries := slices.Repeat([]entry{entryOf("", 10_000, shard)}, 10_000)
	for i := range entries {
		entries[i].URL = fmt.Sprint(i, ".tar")
		files[entries[i].URL] = shard
	}
	files[indexName] = indexOf(entries...)
	s := serve(t, files, nil)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	d := open(t, s.url+indexName, Config{})
	for _, err := range (&data.Loader{Dataset: examples(d), Preprocess: tiny, Lanes: lanes}).Epoch(t.Context(), 0) {
		OK(err)
		break
	}
	runtime.ReadMemStats(&after)
	allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
	t.Logf("the first batch took %v and %d MiB", time.Since(start), allocated)
	if d.Len() != 100_000_000 || s.fetches() != lanes || allocated > 50 {
		t.Errorf("the first batch of %d samples took %d fetches and %d MiB", d.Len(), s.fetches(), allocated)
	}
}

func TestRanksFetchLittleMoreThanTheirShare(t *testing.T) {
	for _, samples := range []int{32, 37} {
		s := serve(t, numberedFiles(64, samples), nil)
		var seen [4][]int
		var ranks sync.WaitGroup
		for rank := range seen {
			d := examples(open(t, s.url+indexName, Config{}))
			l := &data.Loader{Dataset: d, Preprocess: tiny, BatchSize: 64, Rank: rank, Ranks: 4, Workers: 2}
			ranks.Go(func() {
				for b, err := range l.Epoch(t.Context(), 0) {
					OK(err)
					for row, sample := range b.Samples {
						if seen[rank] = append(seen[rank], sample); b.Labels[row] != sample/samples {
							t.Errorf("sample %d comes from shard %d", sample, b.Labels[row])
						}
					}
				}
			})
		}
		ranks.Wait()
		all := slices.Sorted(slices.Values(slices.Concat(seen[:]...)))
		t.Logf("64 shards of %d took %d fetches", samples, s.fetches())
		if len(all) != 64*samples || len(slices.Compact(all)) != 64*samples || s.fetches() > 80 {
			t.Errorf("%d rows took %d fetches", len(all), s.fetches())
		}
	}
}
