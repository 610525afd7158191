package digestcache

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

const (
	batchSize    = 1024             // files between reports of progress
	saveInterval = 30 * time.Second // the most reading that a kill loses
)

// A List finds the digests of a dataset's files, and reads only those that the cache lacks. It is what
// [imagefile.CachedIDs] returns for that dataset.
type List struct {
	Name  string // a path that stands for the dataset
	Whole bool   // no other dataset has that name, so the cache may forget all other files
	Files data.Dataset[data.Encoded]
	Class func(i int) int
	Stamp func(i int) Stamp

	opening sync.Once
	cache   *Cache
	buffers sync.Pool // of *data.Encoded

	mu      sync.Mutex
	digests []Digest // once All has found them
}

func (l *List) open() {
	l.buffers.New = func() any { return new(data.Encoded) }
	dir := ""
	if root, err := remote.CacheDir(); err == nil {
		dir = filepath.Join(root, "digests")
	}
	l.cache = Open(dir, l.Name)
}

// Len returns the number of files.
func (l *List) Len() int { return l.Files.Len() }

// Read gives the digest that file i has now, and its class.
func (l *List) Read(ctx context.Context, i int, dst *imagefile.ID) error {
	if i < 0 || i >= l.Len() {
		return fmt.Errorf("there is no sample %d among %d", i, l.Len())
	}
	l.opening.Do(l.open)
	stamp := l.Stamp(i)
	digest, ok := l.cache.Get(stamp)
	if !ok {
		file := l.buffers.Get().(*data.Encoded)
		defer l.buffers.Put(file)
		if err := l.Files.Read(ctx, i, file); err != nil {
			return err
		}
		digest = imagefile.Digest(file.File)
		l.cache.Put(stamp, digest)
	}
	*dst = imagefile.ID{Digest: digest, Label: l.Class(i)}
	return nil
}

// All implements [data.Listing.Digests], and saves the cache.
func (l *List) All(ctx context.Context, progress func(done, total int)) ([]Digest, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.digests != nil {
		return slices.Clone(l.digests), nil
	}

	l.opening.Do(l.open)
	defer l.cache.Save()
	saved := time.Now()
	digests := make([]Digest, l.Len())
	for first := 0; first < l.Len(); first += batchSize {
		end := min(first+batchSize, l.Len())
		if err := l.readBatch(ctx, first, digests[first:end]); err != nil {
			return nil, err
		}
		if progress != nil {
			progress(end, l.Len())
		}
		if time.Since(saved) > saveInterval {
			l.cache.Save()
			saved = time.Now()
		}
	}
	if l.Whole {
		l.cache.DropUnused()
	}
	l.digests = digests
	return slices.Clone(digests), nil
}

// readBatch fills dst with the digests of the files from first on. Workers take the files in order, since neighbours
// may be stored together.
func (l *List) readBatch(ctx context.Context, first int, dst []Digest) error {
	var taken atomic.Int64
	take := func() int { return int(taken.Add(1)) - 1 }
	var group errgroup.Group
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() error {
			for i := take(); i < len(dst) && ctx.Err() == nil; i = take() {
				var file imagefile.ID
				if err := l.Read(ctx, first+i, &file); err != nil && !errors.Is(err, data.ErrDamaged) {
					return err
				}
				dst[i] = file.Digest
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}
