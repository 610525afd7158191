package registry

import (
	"context"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

// Prune removes the versions of a name but for the newest keep, the live one and the one that it replaced.
// It returns those that it removed. Their numbers are never used again.
func (r Registry) Prune(ctx context.Context, name string, keep int) (removed []int, err error) {
	// This comes before the lock, which would make a folder for a mistyped name.
	if _, err := r.Live(name); err != nil {
		return nil, err
	}
	unlock, err := r.lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()

	live, err := readPointer(r.nameDir(name))
	if err != nil {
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

	// A rollback must never lead to a version that has gone, so the pointer changes first.
	live.Earlier = slices.DeleteFunc(live.Earlier, func(v int) bool { return slices.Contains(obsolete, v) })
	live.Earlier = slices.Compact(live.Earlier)
	if err := writePointer(r.nameDir(name), live); err != nil {
		return nil, err
	}

	for i, v := range obsolete {
		if err := atomicfile.RemoveAll(r.Path(name, v)); err != nil {
			return obsolete[:i], fmt.Errorf("version %d of %s: %w", v, name, err)
		}
	}
	return obsolete, nil
}
