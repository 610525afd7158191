package folder

import (
	"context"

	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
)

// Digests returns the first half of each file's SHA-256, or zero for one that cannot be read. Later calls give the same
// answer, even if files have changed. The first call reports to progress, unless that is nil.
//
// Digests are cached under $GAGGLE_CACHE, so a file is read only if it has been written or moved since the last time.
func (d *Dataset) Digests(ctx context.Context, progress func(done, total int)) ([][16]byte, error) {
	return d.digests.All(ctx, progress)
}

func (e encoded) CachedIDs() imagefile.IDs { return e.of.digests }

func (d *Dataset) stamp(i int) digestcache.Stamp {
	if stamper, ok := d.fsys.(digestcache.Stamper); ok {
		return stamper.Stamp(d.Path(i))
	}
	return digestcache.Stamp{}
}
