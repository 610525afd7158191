package atomicfile

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Lock makes dir if need be, waits to become its only writer, and removes what killed writers left there.
// The lock never outlives the process.
func Lock(ctx context.Context, dir string) (unlock func(), err error) {
	return lock(dir, func(l *flock.Flock) (bool, error) { return l.TryLockContext(ctx, 10*time.Millisecond) })
}

// TryLock is like Lock, but fails at once if dir has another writer.
func TryLock(dir string) (unlock func(), err error) { return lock(dir, (*flock.Flock).TryLock) }

func lock(dir string, try func(*flock.Flock) (bool, error)) (func(), error) {
	if err := MkdirAll(dir); err != nil {
		return nil, err
	}
	l := flock.New(filepath.Join(dir, ".lock"), flock.SetPermissions(0o666))
	if ok, err := try(l); err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("%s is in use by another run", dir)
	}
	sweep(dir)
	return func() { _ = l.Unlock() }, nil
}
