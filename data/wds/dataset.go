// Package wds reads and writes WebDataset shards: tar files in which adjacent files with the same name, up to its
// first dot, are the fields of one sample.
//
// A [Dataset] gives random access to the samples of shards on disk or behind URLs, with or without a wids index.
// Plain local shards are read in place, and all others through a cache that processes share.
package wds

// The way from a name to a sample:
//
//	resolver (spec.go, folder.go, index.go)   turns what the user names into a catalog of shards
//	pool (pool.go, schedule.go)               decides which shards are open
//	opener (opener.go, stream.go)             opens one, in place or by fetching it into the cache
//	table (table.go, archive.go)              says where in it each sample lies
//
// [Check] and [WriteIndex] need no random access, and go from the catalog straight to a sampleWalker (walk.go).

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/data/internal/link"
)

// DefaultCacheSize is the size of the cache if none is given: 32 GiB.
const DefaultCacheSize = 32 << 30

const (
	maxUnindexed  = 16 // how many remote shards Open will fetch just to count their samples
	parallelScans = 4  // how many shards Open and WriteIndex read at once
)

// A Config says how shards are reached.
type Config struct {
	CacheDir  string // empty means "shards" in Gaggle's cache
	CacheSize int64  // in bytes, with partial files; 0 means DefaultCacheSize
	AllowPipe bool   // run the command of a "pipe:" source
	// Progress is told, one call at a time, how many bytes of a remote shard have come. The total is 0 while it is
	// unknown, and equals done in the last call for a shard that came whole.
	Progress func(shard string, done, total int64)
	// Select, if set, is given the paths or URLs of the shards, less any secrets. Only those that it returns count.
	Select func(shards []string) ([]string, error)
}

// withSerialProgress returns c with a Progress that many goroutines may call at once.
func (c Config) withSerialProgress() Config {
	progress := c.Progress
	if progress == nil {
		return c
	}
	var mu sync.Mutex
	c.Progress = func(shard string, done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		progress(shard, done, total)
	}
	return c
}

// A Dataset is the samples of a list of shards. It is a [data.Dataset] and [data.Sharded], and safe for concurrent use.
type Dataset struct {
	catalog
	edges []int // the number of each shard's first sample, and then the length
	pool  *pool
	lone  bool // there is one shard, and no index
}

// Open opens the shards that spec names. That is a path or a URL of a wids index or a tar file, a folder,
// "pipe:COMMAND", a brace pattern such as "train-{000..146}.tar", or several of those joined by "::".
//
// Shards that an index lists are left alone until they are needed. Others are read now, to count their samples, and
// no more than 16 of them may be URLs, unless they are a folder of an object store and fit in the cache together.
// The context does not outlast the call.
//
// A tar file is ustar, pax or GNU, without sparse members, and may be compressed with gzip, zstd or bzip2. An index may
// be gzipped. A folder stands for its index.json, or else its only wids index, or else its tar files in order of name.
// A file whose very name looks like a pattern wins over that, and "${X}" is not substituted. In a list or a pattern, a
// URL is an index only if it ends in .json or .json.gz. A command runs under sh, at every Open.
func Open(ctx context.Context, spec string, c Config) (*Dataset, error) {
	if c.CacheSize < 0 {
		return nil, fmt.Errorf("the cache size must not be negative, found %d", c.CacheSize)
	}
	r := &resolver{allowPipe: c.AllowPipe}
	cat, err := r.resolve(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := cat.keepShards(c.Select); err != nil {
		return nil, err
	}
	d := &Dataset{catalog: cat, pool: newPool(ctx, cat.shards, c.withSerialProgress())}
	if err := d.findEdges(ctx); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

// keepShards drops the shards that a [Config.Select] does not return.
func (c *catalog) keepShards(choose func([]string) ([]string, error)) error {
	if choose == nil {
		return nil
	}
	names := make([]string, len(c.shards))
	for i, s := range c.shards {
		names[i] = s.name
	}
	names, err := choose(names)
	chosen := map[string]bool{}
	for _, name := range names {
		chosen[name] = true
	}
	c.shards = slices.DeleteFunc(c.shards, func(s shard) bool { return !chosen[s.name] })
	return err
}

// findEdges sets d.edges. It first reads the shards that no index has counted.
func (d *Dataset) findEdges(ctx context.Context) error {
	d.lone = len(d.shards) == 1 && d.shards[0].samples == unknown
	unindexedURLs := 0
	room, sized := d.pool.opener.cache.Limit, true // a listing gives the sizes
	for _, s := range d.shards {
		if s.samples == unknown && s.kind == kindURL {
			unindexedURLs++
			room -= s.size
			sized = sized && s.size > 0
		}
	}
	if unindexedURLs > maxUnindexed && (!sized || room < 0) {
		return fmt.Errorf("%d remote shards have no index, and only %d are fetched to count their samples: "+
			"make an index with `gaggle data index`", unindexedURLs, maxUnindexed)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelScans)
	for i := range d.shards {
		if d.shards[i].samples == unknown {
			group.Go(func() error { return d.countSamples(ctx, i) })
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

// countSamples opens a shard that no index lists, and records the number of its samples.
func (d *Dataset) countSamples(ctx context.Context, number int) error {
	shard := &d.shards[number]
	if err := shard.revalidate(ctx); err != nil {
		return shard.wrap(err)
	}
	s, err := d.pool.acquire(ctx, number)
	if err != nil {
		return err
	}
	defer d.pool.release(s)
	shard.samples = len(s.table.samples)
	return nil
}

// Len returns the number of samples.
func (d *Dataset) Len() int { return d.edges[len(d.shards)] }

// Read puts sample i in dst, reusing its memory. It waits for the sample's shard if that must be fetched.
func (d *Dataset) Read(ctx context.Context, i int, dst *Sample) error {
	if i < 0 || i >= d.Len() {
		return fmt.Errorf("there is no sample %d among %d", i, d.Len())
	}
	number := sort.SearchInts(d.edges, i+1) - 1
	s, err := d.pool.acquire(ctx, number)
	if err != nil {
		return err
	}
	defer d.pool.release(s)

	dst.Shard = d.shards[number].name
	return s.table.read(s.file, i-d.edges[number], dst)
}

func init() { link.LoneTar = loneTar }

func loneTar(ctx context.Context, shards any) (file io.ReaderAt, release func(), err error) {
	d := shards.(*Dataset)
	if !d.lone {
		return nil, nil, nil
	}
	s, err := d.pool.acquire(ctx, 0)
	if err != nil {
		return nil, nil, err
	}
	return s.file, func() { d.pool.release(s) }, nil
}

// Edges implements [data.Sharded].
func (d *Dataset) Edges() []int { return d.edges }

// Prefetch implements [data.Sharded]. The shards of now stay in the cache until a later call leaves them out.
// Those of next are fetched after them, if there is room.
func (d *Dataset) Prefetch(now, next []int) error { return d.pool.schedule(now, next) }

// Close stops fetching, and closes the shards.
func (d *Dataset) Close() error { return d.pool.close() }

// Classes returns the number of classes that the index records, or 0.
func (d *Dataset) Classes() int { return d.classes }

// Labels returns the names of the classes that the index records, or nil.
func (d *Dataset) Labels() []string { return slices.Clone(d.labels) }

// Describes reports whether Classes and Labels are those of f's label, and not of another field.
func (d *Dataset) Describes(f Fields) bool { return f.isLabel(d.labelField) }

// Remote reports whether any shard is not a local file.
func (d *Dataset) Remote() bool {
	return slices.ContainsFunc(d.shards, func(s shard) bool { return s.kind != kindLocal })
}

// Digest identifies the content without reading it: by the shards' counts, sizes and checksums. Where they lie plays
// no part, so it is the same for a copy.
func (d *Dataset) Digest() string {
	hash := sha256.New()
	for _, s := range d.shards {
		size := s.size
		if s.kind == kindLocal {
			if info, err := os.Stat(s.address); err == nil {
				size = info.Size()
			}
		}
		_, _ = fmt.Fprintf(hash, "%d %d %q\n", s.samples, size, s.md5)
	}
	return hex.EncodeToString(hash.Sum(nil))
}
