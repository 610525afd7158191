package atomicfile

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/gaggle-ml/gaggle/internal/poll"
)

// Lock makes dir if need be, waits to become its only writer, and removes what killed writers left there.
// The lock is the operating system's, on the file dir/.lock, so it never outlives the process.
func Lock(ctx context.Context, dir string) (unlock func(), err error) {
	const retryInterval = 10 * time.Millisecond
	defer poll.NoticeIfLong(ctx, time.Second, "Waiting for another process, which has locked %s.", dir)()
	return lock(dir, func(l *flock.Flock) (bool, error) {
		return l.TryLockContext(ctx, retryInterval)
	})
}

// ErrInUse is wrapped by the error of a TryLock that finds another writer.
var ErrInUse = errors.New("in use by another run")

// TryLock is like Lock, but fails at once if dir has another writer.
func TryLock(dir string) (unlock func(), err error) { return lock(dir, (*flock.Flock).TryLock) }

// lock implements Lock and TryLock. acquire reports whether it got the lock.
func lock(dir string, acquire func(*flock.Flock) (bool, error)) (unlock func(), err error) {
	if err := MkdirAll(dir); err != nil {
		return nil, err
	}

	l := flock.New(filepath.Join(dir, ".lock"), flock.SetPermissions(0o666))
	locked, err := acquire(l)
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("%s is %w", dir, ErrInUse)
	}

	removeTemporaries(dir)
	return func() { _ = l.Unlock() }, nil
}
