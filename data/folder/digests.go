package folder

import (
	"context"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
)

// Digests returns the [data.File.Digest] of each image, or zero for one that cannot be read. Later calls give the same
// answer, even if files have changed. If progress is not nil, it follows the first.
//
// Digests are cached under $GAGGLE_CACHE, so a file is read only if it has been written or moved since the last time.
func (d *Dataset) Digests(ctx context.Context, progress func(done, total int)) ([][16]byte, error) {
	return d.digests.All(ctx, progress)
}

// Files identifies the images without decoding them: see [data.Files].
func (d *Dataset) Files() data.Dataset[data.File] { return d.digests }

func (d *Dataset) stamp(i int) digestcache.Stamp {
	if stamper, ok := d.fsys.(digestcache.Stamper); ok {
		return stamper.Stamp(d.Path(i))
	}
	return digestcache.Stamp{}
}
