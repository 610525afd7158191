package registry

import (
	"context"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/searchdir"
)

// Prune removes the versions of a name but for the newest keep, the live one and the one that it replaced.
// It returns those that it removed. Their numbers are never used again.
// It also removes the weights that the name's searches keep, unless those are running or can resume.
// It works on a full disk.
func (r Registry) Prune(ctx context.Context, name string, keep int) (removed []int, err error) {
	live, unlock, err := r.lockLive(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()

	if err := searchdir.Prune(r.Dir, name, live.Version); err != nil {
		return nil, err
	}
	versions, err := r.Versions(name)
	if err != nil {
		return nil, err
	}
	if keep < 0 || len(versions) <= keep {
		return nil, nil
	}

	live.Newest = max(live.Newest, slices.Max(versions))
	older := versions[:len(versions)-keep]
	obsolete := slices.DeleteFunc(older, func(v int) bool { return v == live.Version || v == live.previous() })

	// What was rolled back must be on record before its folder goes.
	h, err := r.readHolds(name, live)
	if err != nil {
		return nil, err
	}
	h.BeenLive = slices.DeleteFunc(h.BeenLive, func(v liveVersion) bool {
		return !v.RolledBack && slices.Contains(obsolete, v.Version)
	})
	if err := r.makingRoom(name, obsolete, func() error { return r.writeHolds(name, h) }); err != nil {
		return nil, err
	}

	// A rollback must never lead to a version that has gone, so the pointer changes first.
	live.Earlier = slices.DeleteFunc(live.Earlier, func(v int) bool { return slices.Contains(obsolete, v) })
	live.Earlier = slices.Compact(live.Earlier)
	if err := r.makingRoom(name, obsolete, func() error { return writePointer(r.nameDir(name), live) }); err != nil {
		return nil, err
	}

	for i, v := range obsolete {
		if err := atomicfile.RemoveAll(r.Path(name, v)); err != nil {
			return obsolete[:i], fmt.Errorf("version %d of %s: %w", v, name, err)
		}
	}
	keepReserve(r.nameDir(name))
	kept, err := r.Versions(name)
	if err != nil {
		return obsolete, err
	}
	return obsolete, r.pruneFloats(name, kept)
}
