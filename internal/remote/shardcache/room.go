package shardcache

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/poll"
)

// entryName keeps eviction away from other files, should the folder hold any.
var entryName = regexp.MustCompile(`^[0-9a-f]{32}\.(tar|part)$`)

// A part is an entry in the making. It reserves room before it writes.
type part struct {
	ctx               context.Context
	cache             *Cache
	file              *os.File
	crowded           func(size int64) error
	written, reserved int64
}

func (p *part) Write(b []byte) (int, error) {
	if err := p.reserve(p.written + int64(len(b))); err != nil {
		return 0, err
	}
	n, err := p.file.Write(b)
	p.written += int64(n)
	return n, err
}

// reserve waits until the part may hold size bytes.
func (p *part) reserve(size int64) error {
	if size <= p.reserved {
		return nil
	}
	c, start := p.cache, time.Now()
	if size > c.Limit {
		return c.TooSmall(size, "the shard")
	}
	// One that has outgrown its room will do so again, and each time costs a listing.
	wanted := max(size, p.reserved+p.reserved/4)
	return poll.Until(p.ctx, func() (bool, error) {
		var others int64
		err := c.locked(p.ctx, func() (err error) {
			if others, err = c.trim(c.Limit-size, filepath.Base(p.file.Name())); err != nil || others > c.Limit-size {
				return err
			}
			p.reserved = min(wanted, c.Limit-others)
			return p.file.Truncate(p.reserved)
		})
		if err != nil || size <= p.reserved {
			return true, err
		}
		if time.Since(start) > c.Patience {
			return false, c.TooSmall(others+size, "the shard and those that are in use")
		}
		return false, p.crowded(size)
	})
}

// TooSmall returns the error for something that needs more room than the cache has.
func (c *Cache) TooSmall(needed int64, what string) error {
	return fmt.Errorf("the cache size of %d bytes is too small for %s: at least %d bytes (%d MiB) are needed",
		c.Limit, what, needed, (needed-1)>>20+1)
}

// trim evicts the least recently opened entries until all but the named one fit in room, and returns what they take.
func (c *Cache) trim(room int64, except string) (used int64, err error) {
	listing, err := os.ReadDir(c.Dir)
	if err != nil {
		return 0, err
	}
	var entries []fs.FileInfo
	for _, e := range listing {
		if !entryName.MatchString(e.Name()) || e.Name() == except {
			continue
		}
		if stem, partial := strings.CutSuffix(e.Name(), partExt); partial && evict(filepath.Join(c.Dir, stem)) {
			continue // its maker was killed
		}
		if info, err := e.Info(); err == nil {
			entries, used = append(entries, info), used+info.Size()
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, e := range entries {
		if stem, whole := strings.CutSuffix(e.Name(), wholeExt); used > room && whole && evict(filepath.Join(c.Dir, stem)) {
			used -= e.Size()
		}
	}
	return used, nil
}

// evict removes an entry if nobody holds it, and reports whether it is gone.
func evict(stem string) bool {
	lock := newLock(stem)
	if held, _ := lock.TryLock(); !held {
		return false
	}
	_ = lock.Unlock() // nobody takes it without the folder's lock
	for _, ext := range []string{wholeExt, partExt, lockExt} {
		if err := os.Remove(stem + ext); err != nil && !os.IsNotExist(err) {
			return false
		}
	}
	return true
}
