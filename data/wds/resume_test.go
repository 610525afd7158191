package wds

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/md5"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestAnInterruptedDownloadIsTakenUp(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var plain bytes.Buffer
	w := tar.NewWriter(&plain)
	OK(w.WriteHeader(&tar.Header{Name: "a.bin", Size: int64(len(noise))}))
	Must(w.Write(noise))
	OK(w.Close())

	for name, file := range map[string][]byte{"0.tar": plain.Bytes(), "0.tar.gz": Gzip(plain.Bytes())} {
		for _, damaged := range []bool{false, true} {
			var gets, lastStart atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var start int64
				_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start)
				lastStart.Store(start)
				if gets.Add(1) > 1 {
					http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(file))
					return
				}
				w.Header().Set("Content-Length", fmt.Sprint(len(file)))
				_, _ = w.Write(file[:len(file)*3/4])
				<-r.Context().Done()
			}))
			dir := t.TempDir()
			const index = `{"wids_version": 1, "shardlist": [
				{"url": "%s/%s", "nsamples": 1, "filesize": %d, "md5sum": "%x"}]}`
			text := fmt.Appendf(nil, index, server.URL, name, len(file), md5.Sum(file))
			spec := WriteFile(filepath.Join(dir, "index.json"), text)

			ctx, interrupt := context.WithCancel(t.Context())
			d := Must(Open(ctx, spec, Config{CacheDir: dir, Progress: func(_ string, done, _ int64) {
				if done > int64(len(file))*2/3 {
					interrupt()
				}
			}}))
			var s Sample
			WantError(t, d.Read(ctx, 0, &s), "canceled")
			OK(d.Close())
			if damaged {
				partial := Must(os.OpenFile(Must(filepath.Glob(dir + "/*.part"))[0], os.O_WRONLY, 0))
				Must(partial.WriteAt([]byte("damage"), 100_000))
				OK(partial.Close())
			}

			d = Must(Open(t.Context(), spec, Config{CacheDir: dir}))
			OK(d.Read(t.Context(), 0, &s))
			OK(d.Close())
			server.Close()
			resumed := lastStart.Load() > int64(len(file))/2
			if !bytes.Equal(s.Fields[0].Data, noise) || resumed == damaged {
				t.Errorf("%s, damaged %v: the last request was from byte %d", name, damaged, lastStart.Load())
			}
		}
	}
}
