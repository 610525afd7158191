// Package remote fetches bytes from servers, and keeps the secrets in URLs out of messages.
package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

// A File is served as Name + ".gz", and stored as Name. Its size and checksum are those of the content,
// since mirrors compress it in different ways.
type File struct {
	Name   string
	Size   int64
	SHA256 string
}

// A Downloader says where files come from.
type Downloader struct {
	Mirrors  []string      // URLs of folders, tried in order
	Stall    time.Duration // the longest silence from a server; 0 means 30 s
	Progress func(f File, done int64)
}

// CacheDir returns the root of the download cache.
func CacheDir() (string, error) {
	if dir := os.Getenv("GAGGLE_CACHE"); dir != "" {
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no place for downloads: %w; set GAGGLE_CACHE to a folder", err)
	}
	return filepath.Join(dir, "gaggle"), nil
}

// Fetch makes sure that dir holds a file. It appears only when it is whole and verified, and processes that
// ask at the same time fetch it once.
func (d Downloader) Fetch(ctx context.Context, dir string, f File) error {
	path := filepath.Join(dir, f.Name)
	if f.isAt(path) {
		return nil
	}
	unlock, err := atomicfile.Lock(ctx, dir)
	if err != nil {
		return err
	}
	defer unlock()
	if f.isAt(path) {
		return nil
	}
	const rounds = 2
	failures := make([]string, len(d.Mirrors))
	for try := range rounds * len(d.Mirrors) {
		i := try % len(d.Mirrors)
		url := strings.TrimSuffix(d.Mirrors[i], "/") + "/" + f.Name + ".gz"
		err := d.get(ctx, url, path, f)
		if err == nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		failures[i] = fmt.Sprintf("%s: %v", url, err)
	}
	return fmt.Errorf("cannot download %s", strings.Join(failures, "; nor "))
}

func (d Downloader) get(ctx context.Context, address, path string, f File) error {
	stall := cmp.Or(d.Stall, 30*time.Second)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stall, func() { cancel(fmt.Errorf("the server sent nothing for %v", stall)) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept-Encoding", "identity") // or a server that labels .gz files as encoded has them unpacked for us
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	content, err := gzip.NewReader(response.Body)
	if err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("the reply is not a gzip file: %w", err))
	}
	err = atomicfile.Write(path, func(w io.Writer) error {
		return f.verify(io.TeeReader(content, &meter{w: w, moved: func(done int64) {
			watchdog.Reset(stall)
			if d.Progress != nil {
				d.Progress(f, done)
			}
		}}))
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (f File) isAt(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return f.verify(file) == nil
}

func (f File) verify(content io.Reader) error {
	hash := sha256.New()
	n, err := io.Copy(hash, io.LimitReader(content, f.Size+1))
	if err != nil {
		return fmt.Errorf("after %d of %d bytes: %w", n, f.Size, err)
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != f.SHA256 {
		return fmt.Errorf("wrong checksum: expected SHA-256 %.12s…, found %.12s…", f.SHA256, sum)
	}
	return nil
}

type meter struct {
	w     io.Writer
	done  int64
	moved func(done int64)
}

func (m *meter) Write(p []byte) (int, error) {
	n, err := m.w.Write(p)
	m.done += int64(n)
	m.moved(m.done)
	return n, err
}
