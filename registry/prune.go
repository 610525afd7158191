package registry

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

// Prune removes the versions of a name but for the newest keep, the live one and the one that it replaced.
// It returns those that it removed. Their numbers are never used again.
func (r Registry) Prune(ctx context.Context, name string, keep int) (removed []int, err error) {
	if _, err := r.Live(name); err != nil { // before the lock, which would make the folder
		return nil, err
	}
	unlock, err := r.lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	live, err := readPointer(filepath.Join(r.Dir, name))
	if err != nil {
		return nil, err
	}
	versions, err := r.Versions(name)
	if err != nil || len(versions) <= keep || keep < 0 {
		return nil, err
	}
	live.Newest = max(live.Newest, slices.Max(versions))
	doomed := slices.DeleteFunc(versions[:len(versions)-keep], func(v int) bool { return v == live.Version || v == live.previous() })
	// A rollback must never lead to a version that has gone, so the pointer changes first.
	live.Earlier = slices.Compact(slices.DeleteFunc(live.Earlier, func(v int) bool { return slices.Contains(doomed, v) }))
	if err := r.point(name, live); err != nil {
		return nil, err
	}
	for i, v := range doomed {
		if err := atomicfile.RemoveAll(r.Path(name, v)); err != nil {
			return doomed[:i], fmt.Errorf("version %d of %s: %w", v, name, err)
		}
	}
	return doomed, nil
}
