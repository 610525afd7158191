package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/models"
)

// Promote makes a stored version live, once it has checked that the version loads and answers.
// It may be one that was rolled back. Any newer version that has been live then counts as rolled back.
func (r Registry) Promote(ctx context.Context, name string, version int) error {
	_, err := r.changeLive(ctx, name, func(live pointer, _ error) (pointer, error) {
		return live.promoted(version), nil // which also repairs a pointer that is missing or damaged
	})
	return err
}

// Rollback makes live again the version that the live one replaced, and returns it.
// Publish never brings back the one that it leaves, even once that is pruned: only Promote does.
func (r Registry) Rollback(ctx context.Context, name string) (int, error) {
	return r.changeLive(ctx, name, func(live pointer, readErr error) (pointer, error) {
		if readErr != nil {
			return live, readErr
		}
		if len(live.Earlier) == 0 {
			return live, fmt.Errorf("no version of %s was live before version %d", name, live.Version)
		}
		return live.rolledBack(), nil
	})
}

// A pointerChange returns the pointer that is to replace the live one.
// If that cannot be read, it is given the zero pointer and the error.
type pointerChange func(live pointer, readErr error) (pointer, error)

// changeLive applies a change to a name's pointer under the lock, and returns the version that is then live.
func (r Registry) changeLive(ctx context.Context, name string, change pointerChange) (int, error) {
	// This comes before the lock, which would make a folder for a mistyped name.
	versions, err := r.Versions(name)
	if err != nil {
		return 0, err
	}
	if len(versions) == 0 {
		return 0, fmt.Errorf("there is no model named %s in %s", name, r.Dir)
	}
	unlock, err := r.lock(ctx, name)
	if err != nil {
		return 0, err
	}
	defer unlock()

	live, readErr := readPointer(r.nameDir(name))
	if errors.Is(readErr, jsonfile.ErrNewer) {
		return 0, readErr
	}
	if readErr != nil {
		live = pointer{}
	}
	next, err := change(live, readErr)
	if err != nil {
		return 0, err
	}

	if err := r.checkServable(name, next.Version, versions); err != nil {
		return 0, fmt.Errorf("version %d of %s cannot go live: %w", next.Version, name, err)
	}

	h, err := r.readHolds(name, live)
	switch {
	case errors.Is(err, jsonfile.ErrNewer):
		return 0, err
	case err != nil: // which must not stop a rollback, and keeps Publish from promoting until it is mended
		return next.Version, writePointer(r.nameDir(name), next)
	case len(next.Earlier) < len(live.Earlier):
		h.find(live.Version).RolledBack = true
	}
	h.noteDecision()
	return next.Version, r.setLive(name, next, &h)
}

// setLive replaces a name's pointer. The caller must hold the name's lock.
func (r Registry) setLive(name string, next pointer, h *holds) error {
	// The holds go first, so that no kill loses a rollback. A mark on the version that is still live means nothing.
	if err := r.writeHolds(name, *h); err != nil {
		return err
	}
	if err := writePointer(r.nameDir(name), next); err != nil {
		return err
	}
	r.follow(h, name, next)
	_ = r.writeHolds(name, *h) // the change is made, and the next reader of the holds follows it too
	return nil
}

// checkServable returns an error unless a version loads and answers. stored lists the name's versions, oldest first.
func (r Registry) checkServable(name string, version int, stored []int) error {
	m, err := models.Load(r.Path(name, version))
	switch {
	case err == nil:
		return m.Check()
	case !slices.Contains(stored, version):
		return fmt.Errorf("it is not stored, and the newest is %d", stored[len(stored)-1])
	case errors.Is(err, models.ErrCustom):
		return nil // a custom architecture can be run only by a program that has its module
	}
	return err
}
