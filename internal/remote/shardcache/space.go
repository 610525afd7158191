package shardcache

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// entryName matches the files that hold entries' content. Any other file in the folder is neither counted nor evicted.
var entryName = regexp.MustCompile(`^[0-9a-f]{32}\.(tar|part)$`)

// A partWriter writes an entry's partial file. It reserves space before it writes, by extending the file.
type partWriter struct {
	ctx      context.Context
	cache    *Cache
	file     *os.File
	onFull   func(size int64) error // as in Request
	written  int64
	reserved int64 // the length of the file
}

func (w *partWriter) Write(p []byte) (int, error) {
	if err := w.reserve(w.written + int64(len(p))); err != nil {
		return 0, err
	}
	n, err := w.file.Write(p)
	w.written += int64(n)
	return n, err
}

// Kept returns the start of an entry that an interrupted writer left, for [remote.Client.Resume].
// The writer is the one that [Request.Fill] was given.
func Kept(w io.Writer) (*io.SectionReader, error) { return remote.Kept(w.(*partWriter).file) }

// reserve waits until at least size bytes are reserved in all.
func (w *partWriter) reserve(size int64) error {
	if size <= w.reserved {
		return nil
	}
	c := w.cache
	if size > c.Limit {
		return c.TooSmall(size, "the shard")
	}

	start := time.Now()
	return poll.Until(w.ctx, func() (done bool, err error) {
		var others int64
		err = c.withFolderLock(w.ctx, func() (err error) {
			others, err = w.tryReserve(size)
			return err
		})
		if err != nil || size <= w.reserved {
			return true, err
		}
		if time.Since(start) > c.Timeout {
			return false, c.TooSmall(others+size, "the shard and those that are in use")
		}
		return false, w.onFull(size)
	})
}

// tryReserve reserves at least size bytes in all, if evicting idle entries leaves space for them. It returns the bytes
// that the other entries take. The folder's lock must be held.
func (w *partWriter) tryReserve(size int64) (others int64, err error) {
	limit := w.cache.Limit
	others, err = w.cache.evictDownTo(limit-size, filepath.Base(w.file.Name()))
	if err != nil || others > limit-size {
		return others, err
	}

	// Each reservation costs a listing of the folder, so a file that outgrows one gets a quarter more if that is free.
	wanted := max(size, w.reserved+w.reserved/4)
	w.reserved = min(wanted, limit-others)
	return others, w.file.Truncate(w.reserved)
}

// TooSmall returns the error for something that needs more bytes than the cache may hold.
func (c *Cache) TooSmall(needed int64, what string) error {
	mebibytes := (needed-1)>>20 + 1 // rounded up
	return fmt.Errorf("the cache size of %d bytes is too small for %s: at least %d bytes (%d MiB) are needed",
		c.Limit, what, needed, mebibytes)
}

// evictDownTo evicts idle entries, the least recently opened first, until those left take at most target bytes or are
// all in use. It returns the bytes that they take. The file named except is neither counted nor evicted.
// The folder's lock must be held.
func (c *Cache) evictDownTo(target int64, except string) (used int64, err error) {
	listing, err := os.ReadDir(c.Dir)
	if err != nil {
		return 0, err
	}
	var files []fs.FileInfo
	for _, e := range listing {
		if !entryName.MatchString(e.Name()) || e.Name() == except {
			continue
		}
		if info, err := e.Info(); err == nil {
			files = append(files, info)
			used += info.Size()
		}
	}

	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, file := range files {
		if used <= target {
			break
		}
		if evict(filepath.Join(c.Dir, strings.TrimSuffix(file.Name(), filepath.Ext(file.Name())))) {
			used -= file.Size()
		}
	}
	return used, nil
}

// evict removes an entry unless it is in use, and reports whether it is gone. The folder's lock must be held.
func evict(stem string) bool {
	lock := newLock(stem)
	if held, _ := lock.TryLock(); !held {
		return false
	}
	_ = lock.Unlock() // it stays free, since nobody takes it without the folder's lock

	for _, ext := range []string{wholeExt, partExt, lockExt} {
		if err := os.Remove(stem + ext); err != nil && !os.IsNotExist(err) {
			return false
		}
	}
	return true
}
