// Package wds reads and writes WebDataset shards: tar files in which adjacent files with the same name, up to its
// first dot, are the fields of one sample.
//
// A [Dataset] gives random access to the samples of shards on disk or behind HTTP(S), with or without a wids index.
// Plain local shards are read in place, and all others through a cache that processes share.
package wds

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"sort"
	"sync"

	"golang.org/x/sync/errgroup"
)

// DefaultCacheSize is the size of the cache if none is given: 32 GiB.
const DefaultCacheSize = 32 << 30

// maxUnindexed is how many remote shards Open will fetch just to count their samples.
const maxUnindexed = 16

// A Config says how shards are reached.
type Config struct {
	CacheDir  string // empty means "shards" in Gaggle's cache
	CacheSize int64  // in bytes, with partial files; 0 means DefaultCacheSize
	AllowPipe bool   // run the command of a "pipe:" source
	// Progress is told, one call at a time, how many bytes of a remote shard have come. The total is 0 while it is
	// unknown, and equals done in the last call for a shard that came whole.
	Progress func(shard string, done, total int64)
}

// serial returns c with a Progress that many goroutines may call.
func (c Config) serial() Config {
	progress, mu := c.Progress, new(sync.Mutex)
	c.Progress = func(shard string, done, total int64) {
		if progress != nil {
			mu.Lock()
			defer mu.Unlock()
			progress(shard, done, total)
		}
	}
	return c
}

// A Dataset is the samples of a list of shards. It is a [data.Dataset] and [data.Sharded], and safe for concurrent use.
type Dataset struct {
	catalog
	edges []int
	shelf *shelf
}

// Open opens the shards that spec names. That is a path or an HTTP(S) URL of a wids index or a tar file, a folder,
// "pipe:COMMAND", a brace pattern such as "train-{000..146}.tar", or several of those joined by "::".
//
// Shards that an index lists are left alone until they are needed. Others are read now, to count their samples, and
// no more than 16 of them may be URLs. The context does not outlast the call.
func Open(ctx context.Context, spec string, c Config) (*Dataset, error) {
	if c.CacheSize < 0 {
		return nil, fmt.Errorf("the cache size must not be negative, found %d", c.CacheSize)
	}
	cat, err := (&resolver{allowPipe: c.AllowPipe}).resolve(ctx, spec)
	if err != nil {
		return nil, err
	}
	d := &Dataset{catalog: cat, shelf: newShelf(cat.shards, c.serial())}
	if err := d.count(ctx); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

// count finds the edges, reading the shards that no index has counted.
func (d *Dataset) count(ctx context.Context) error {
	remote := 0
	for _, s := range d.shards {
		if s.samples == unknown && s.kind == web {
			remote++
		}
	}
	if remote > maxUnindexed {
		return fmt.Errorf("%d remote shards have no index, and only %d are fetched to count their samples: make an index with `gaggle data index`", remote, maxUnindexed)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i := range d.shards {
		if s := &d.shards[i]; s.samples == unknown {
			group.Go(func() error {
				if err := s.revalidate(ctx); err != nil {
					return s.failed(err)
				}
				open, err := d.shelf.borrow(ctx, i)
				if err == nil {
					s.samples = len(open.table.samples)
					d.shelf.giveBack(open)
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	d.edges = make([]int, len(d.shards)+1)
	for i, s := range d.shards {
		d.edges[i+1] = d.edges[i] + s.samples
	}
	return nil
}

// Len returns the number of samples.
func (d *Dataset) Len() int { return d.edges[len(d.shards)] }

// Read puts sample i in dst, reusing its memory. It waits for the sample's shard if that must be fetched.
func (d *Dataset) Read(ctx context.Context, i int, dst *Sample) error {
	if i < 0 || i >= d.Len() {
		return fmt.Errorf("there is no sample %d among %d", i, d.Len())
	}
	n := sort.SearchInts(d.edges, i+1) - 1
	open, err := d.shelf.borrow(ctx, n)
	if err != nil {
		return err
	}
	defer d.shelf.giveBack(open)
	dst.Shard = d.shards[n].name
	return open.table.read(open.file, i-d.edges[n], dst)
}

// Edges implements [data.Sharded].
func (d *Dataset) Edges() []int { return d.edges }

// Prefetch implements [data.Sharded]. The shards of now stay in the cache until a later hint leaves them out.
// Those of next are fetched after them, if there is room.
func (d *Dataset) Prefetch(now, next []int) error { return d.shelf.hint(now, next) }

// Close stops fetching, and closes the shards.
func (d *Dataset) Close() error { return d.shelf.close() }

// Classes returns the number of classes that the index records, or 0.
func (d *Dataset) Classes() int { return d.classes }

// Labels returns the names of the classes that the index records, or nil.
func (d *Dataset) Labels() []string { return slices.Clone(d.labels) }

// Describes reports whether Classes and Labels are those of f's label, and not of another field.
func (d *Dataset) Describes(f Fields) bool { return f.isLabel(d.field) }

// Remote reports whether any shard is not a local file.
func (d *Dataset) Remote() bool {
	return slices.ContainsFunc(d.shards, func(s shard) bool { return s.kind != local })
}

// Digest identifies the content without reading it: by the shards' counts, sizes and checksums. Where they lie plays
// no part, so it is the same for a copy.
func (d *Dataset) Digest() string {
	hash := sha256.New()
	for _, s := range d.shards {
		size := s.size
		if info, err := os.Stat(s.address); s.kind == local && err == nil {
			size = info.Size()
		}
		_, _ = fmt.Fprintf(hash, "%d %d %q\n", s.samples, size, s.md5)
	}
	return hex.EncodeToString(hash.Sum(nil))
}
