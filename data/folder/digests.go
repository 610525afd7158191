package folder

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

const (
	digestBatch  = 1024             // files between reports of progress
	saveInterval = 30 * time.Second // the most reading that a kill loses
)

// Digests returns the [data.File.Digest] of each image, or zero for one that cannot be read. Later calls give the same
// answer, even if files have changed. If progress is not nil, it follows the first.
//
// Digests are cached under $GAGGLE_CACHE, so a file is read only if it has been written or moved since the last time.
func (d *Dataset) Digests(ctx context.Context, progress func(done, total int)) ([][16]byte, error) {
	d.digestsMu.Lock()
	defer d.digestsMu.Unlock()
	if d.digests != nil {
		return slices.Clone(d.digests), nil
	}

	cache := d.cache()
	defer cache.Save()
	saved := time.Now()
	digests := make([][16]byte, d.Len())
	for first := 0; first < d.Len(); first += digestBatch {
		end := min(first+digestBatch, d.Len())
		if err := d.readDigests(ctx, first, digests[first:end]); err != nil {
			return nil, err
		}
		if progress != nil {
			progress(end, d.Len())
		}
		if time.Since(saved) > saveInterval {
			cache.Save()
			saved = time.Now()
		}
	}
	if d.whole {
		cache.DropUnused()
	}
	d.digests = digests
	return slices.Clone(digests), nil
}

// readDigests fills dst with the digests of the images from first on.
func (d *Dataset) readDigests(ctx context.Context, first int, dst [][16]byte) error {
	var group errgroup.Group
	workers := runtime.GOMAXPROCS(0)
	for worker := range workers {
		group.Go(func() error {
			for i := worker; i < len(dst) && ctx.Err() == nil; i += workers {
				var err error
				dst[i], err = d.digest(first + i)
				if err != nil && !errors.Is(err, data.ErrDamaged) {
					return err
				}
			}
			return context.Cause(ctx)
		})
	}
	return group.Wait()
}

// digest returns the digest that image i has now.
func (d *Dataset) digest(i int) ([16]byte, error) {
	if err := d.checkRow(i); err != nil {
		return [16]byte{}, err
	}
	var stamp digestcache.Stamp
	if stamper, ok := d.fsys.(digestcache.Stamper); ok {
		stamp = stamper.Stamp(d.Path(i))
	}
	digest, ok := d.cache().Get(stamp)
	if ok {
		return digest, nil
	}
	content := d.buffers.Get().(*bytes.Buffer)
	defer d.buffers.Put(content)
	if err := d.ReadFile(i, content); err != nil {
		return [16]byte{}, err
	}
	sum := sha256.Sum256(content.Bytes())
	digest = [16]byte(sum[:])
	d.cache().Put(stamp, digest)
	return digest, nil
}

func (d *Dataset) openCache() *digestcache.Cache {
	root, err := remote.CacheDir()
	if err != nil {
		return digestcache.Open("", d.dir)
	}
	return digestcache.Open(filepath.Join(root, "digests"), d.dir)
}

// Files identifies the images without decoding them: see [data.Files].
func (d *Dataset) Files() data.Dataset[data.File] { return files{d} }

type files struct{ of *Dataset }

func (f files) Len() int { return f.of.Len() }

func (f files) Read(_ context.Context, i int, dst *data.File) error {
	digest, err := f.of.digest(i)
	if err != nil {
		return err
	}
	*dst = data.File{Digest: digest, Label: f.of.Class(i)}
	return nil
}
