package wds

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/shardcache"
)

// A loaded shard is a plain tar file that is open, and its table.
type loaded struct {
	file interface {
		io.ReaderAt
		io.Closer
	}
	table  *table
	cached int64 // the bytes that it holds in the cache
}

// A loader opens shards, in place or through the cache.
type loader struct {
	config   Config
	cache    *shardcache.Cache
	cacheErr error    // why there is no cache, which plain local shards do not need
	nonce    string   // keeps fresh shards apart from their earlier copies
	private  sync.Map // the keys that hold the nonce
}

func newLoader(c Config) *loader {
	l := &loader{config: c, nonce: rand.Text()}
	dir := c.CacheDir
	if dir == "" {
		dir, l.cacheErr = remote.CacheDir()
		dir = filepath.Join(dir, "shards")
	}
	l.cache = &shardcache.Cache{Dir: dir, Limit: cmp.Or(c.CacheSize, DefaultCacheSize), Patience: client.Stall}
	return l
}

// load opens a shard. Crowded is as in [shardcache.Request].
func (l *loader) load(ctx context.Context, s *shard, crowded func(int64) error) (loaded, error) {
	if s.kind != local {
		key := fmt.Sprintf("%q %d %q %q", s.address, s.size, s.md5, s.version)
		if s.fresh {
			key += l.nonce
			l.private.Store(key, nil)
		}
		return l.loadCached(ctx, s, key, crowded)
	}
	file, info, err := openRegular(s.address)
	if err != nil {
		return loaded{}, err
	}
	head := make([]byte, blockSize)
	if n, _ := file.ReadAt(head, 0); !isTar(head[:n]) {
		file.Close()
		path, err := filepath.Abs(s.address)
		if err != nil {
			return loaded{}, err
		}
		return l.loadCached(ctx, s, fmt.Sprintf("%q %s %q", path, fileVersion(info), s.md5), crowded)
	}
	t, err := s.scanFile(file, info.Size(), info.Size())
	if err != nil {
		file.Close()
		return loaded{}, err
	}
	return loaded{file: file, table: t}, nil
}

// scanFile reads the table of a plain copy of the shard, which is stored in that many bytes or an unknown number.
func (s *shard) scanFile(file *os.File, size, stored int64) (*table, error) {
	if err := s.verify(tally{samples: unknown, size: stored}); err != nil {
		return nil, err
	}
	t, err := scan(fileArchive(file, size), s.samples)
	if err != nil {
		return nil, err
	}
	return t, s.verify(tally{samples: len(t.samples), size: unknown})
}

func (l *loader) loadCached(ctx context.Context, s *shard, key string, crowded func(int64) error) (loaded, error) {
	if l.cacheErr != nil {
		return loaded{}, l.cacheErr
	}
	for again := true; ; again = false {
		var t *table
		file, err := l.cache.Open(ctx, shardcache.Request{Key: key, Size: s.size, Crowded: crowded, Fill: func(w io.Writer) (err error) {
			t, err = l.fetch(ctx, s, w)
			return err
		}})
		if err != nil {
			return loaded{}, err
		}
		info, err := file.Stat()
		if err == nil && t == nil {
			t, err = s.scanFile(file.File, info.Size(), unknown)
		}
		if err == nil {
			return loaded{file, t, info.Size()}, nil
		}
		// The copy was damaged in the cache, or the shard has changed since.
		if errors.Join(file.Close(), l.cache.Remove(ctx, key)) != nil || !again {
			return loaded{}, fmt.Errorf("the copy in %s: %w", file.Name(), err)
		}
	}
}

// fetch writes a shard to w, unpacked, and fails if it is not as expected.
func (l *loader) fetch(ctx context.Context, s *shard, w io.Writer) (t *table, err error) {
	st, err := s.stream(ctx, l.config, s.md5 != "")
	if err != nil {
		return nil, err
	}
	defer st.src.Close()
	found, err := st.walk(w, func(a *archive) (int, error) {
		if head, _ := a.r.Peek(blockSize); isTar(head) { // otherwise, what it is instead says more
			if err := s.verify(tally{samples: unknown, size: st.src.size}); err != nil {
				return 0, err
			}
		}
		if t, err = scan(a, s.samples); err != nil {
			return 0, err
		}
		return len(t.samples), nil
	})
	if err != nil {
		return nil, err
	}
	return t, s.verify(found)
}

// discard removes the copies that nothing will ask for again.
func (l *loader) discard() (err error) {
	for key := range l.private.Range {
		err = errors.Join(err, l.cache.Remove(context.Background(), key.(string)))
		l.private.Delete(key)
	}
	return err
}
