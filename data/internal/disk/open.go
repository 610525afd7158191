package disk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/shardcache"
)

// DefaultCacheSize is the size of a [Cache] that gives none.
const DefaultCacheSize = 32 << 30

// A Cache is the cache of shards, as a user sets it. The zero value is the usual one.
type Cache struct {
	Dir      string
	Size     int64
	Progress func(name string, done, total int64) // of a download; the total is 0 if it is unknown
}

// Entries returns the cache's folder of entries.
func (c Cache) Entries() (*shardcache.Cache, error) {
	if c.Dir == "" {
		root, err := remote.CacheDir()
		if err != nil {
			return nil, err
		}
		c.Dir = filepath.Join(root, "shards")
	}
	return &shardcache.Cache{Dir: c.Dir, Limit: cmp.Or(c.Size, DefaultCacheSize), Timeout: remote.DefaultStall}, nil
}

// A File is a local file, or the cache's copy of a remote one.
type File struct {
	io.ReaderAt
	io.Closer
	Size  int64
	Key   string            // changes with the content
	Stamp digestcache.Stamp // zero for a copy
}

// Open opens a path, or fetches a URL whole unless the cache has it. Its errors leave out the address.
func Open(ctx context.Context, address string, c Cache) (*File, error) {
	if remote.IsURL(address) {
		return c.fetch(ctx, address)
	}
	path, err := filepath.Abs(address)
	if err != nil {
		return nil, err
	}
	stamp := digestcache.StampOf("", path)
	info, err := os.Stat(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() { // opening a FIFO would hang
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	key := fmt.Sprintf("%q %d %d", path, info.Size(), info.ModTime().UnixNano())
	return &File{ReaderAt: file, Closer: file, Size: info.Size(), Key: key, Stamp: stamp}, nil
}

func (c Cache) fetch(ctx context.Context, url string) (*File, error) {
	entries, err := c.Entries()
	if err != nil {
		return nil, err
	}
	file, key, err := entries.Fetch(ctx, url, c.Progress)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{ReaderAt: file, Closer: file, Size: info.Size(), Key: key}, nil
}
