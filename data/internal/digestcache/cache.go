// Package digestcache remembers the digests of a folder's files, so that one which has not changed is not read again.
//
// It is only a cache: whatever cannot be read or written is missing, and is computed again. Each folder of images has
// one file here, which is replaced whole.
package digestcache

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

const (
	suffix    = ".digests"
	entrySize = 32 // a stamp and a digest

	// The files that were used least recently are removed beyond either of these.
	maxBytes = 1 << 30
	maxFiles = 1000

	lockWait = 2 * time.Second // for another writer, which may have been suspended
)

// A Digest identifies a file's content.
type Digest = [16]byte

// A Cache holds the digests of one folder's files. It is safe for concurrent use.
type Cache struct {
	path string // or empty, if there is no place for it

	mu      sync.Mutex
	entries map[Stamp]entry
	changed bool // since it was read or saved
}

type entry struct {
	digest Digest
	used   bool
}

// Open reads what dir holds for a folder of images. If dir is empty, nothing is read or saved.
func Open(dir, folder string) *Cache {
	c := &Cache{entries: map[Stamp]entry{}}
	folder, err := filepath.Abs(folder)
	if err != nil || dir == "" {
		return c
	}
	name := sha256.Sum256([]byte(folder))
	c.path = filepath.Join(dir, fmt.Sprintf("%x%s", name[:16], suffix))

	stored, _ := os.ReadFile(c.path)
	size := len(stored) - crc32.Size
	if size%entrySize != 0 || crc32.ChecksumIEEE(stored[:size]) != binary.LittleEndian.Uint32(stored[size:]) {
		return c
	}
	c.entries = make(map[Stamp]entry, size/entrySize)
	for e := range slices.Chunk(stored[:size], entrySize) {
		c.entries[Stamp(e)] = entry{digest: Digest(e[len(Stamp{}):])}
	}
	_ = os.Chtimes(c.path, time.Time{}, time.Now()) // it fails for another user's, which then only goes sooner
	return c
}

// Get returns the digest of the file that has a stamp.
func (c *Cache) Get(s Stamp) (Digest, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries[s]
	if ok {
		c.entries[s] = entry{e.digest, true}
	}
	return e.digest, ok
}

// Put notes the digest of a file that was read after its stamp was taken.
func (c *Cache) Put(s Stamp, d Digest) {
	if s == (Stamp{}) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries[s] = entry{d, true}
	c.changed = true
}

// DropUnused forgets the files that neither Get nor Put was given.
func (c *Cache) DropUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for s, e := range c.entries {
		if !e.used {
			delete(c.entries, s)
			c.changed = true
		}
	}
}

// Save stores the cache, if it has changed and can be stored.
func (c *Cache) Save() {
	stored := c.takeChanges()
	if stored == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	unlock, err := atomicfile.Lock(ctx, filepath.Dir(c.path))
	if err != nil {
		return
	}
	defer unlock()
	_ = atomicfile.WriteBytes(c.path, stored)
	evict(filepath.Dir(c.path), maxFiles, maxBytes)
}

// takeChanges returns the content of the cache's file, or nil if there is nothing to write.
func (c *Cache) takeChanges() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.changed || c.path == "" {
		return nil
	}
	c.changed = false
	stored := make([]byte, 0, len(c.entries)*entrySize+crc32.Size)
	for s, e := range c.entries {
		stored = append(stored, s[:]...)
		stored = append(stored, e.digest[:]...)
	}
	return binary.LittleEndian.AppendUint32(stored, crc32.ChecksumIEEE(stored))
}

// evict keeps the most recently used files that fit within both limits.
func evict(dir string, files int, bytes int64) {
	listing, _ := os.ReadDir(dir)
	var all []fs.FileInfo
	for _, e := range listing {
		info, err := e.Info()
		if err == nil && strings.HasSuffix(e.Name(), suffix) {
			all = append(all, info)
		}
	}
	slices.SortFunc(all, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range all {
		bytes -= info.Size()
		if i >= files || bytes < 0 {
			_ = os.Remove(filepath.Join(dir, info.Name()))
		}
	}
}
