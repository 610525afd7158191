package atomicfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/gaggle-ml/gaggle/internal/poll"
)

const lockFile = ".lock"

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
func TryLock(dir string) (unlock func(), err error) {
	return lock(dir, func(l *flock.Flock) (bool, error) {
		for range 1000 { // to outwait a call of InUse, which is no writer
			if locked, err := l.TryLock(); locked || err != nil || InUse(dir) {
				return locked, err
			}
			time.Sleep(time.Millisecond)
		}
		return false, nil
	})
}

// InUse reports whether dir has a writer. It changes nothing, and keeps no writer out.
func InUse(dir string) bool {
	path := filepath.Join(dir, lockFile)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	l := flock.New(path, flock.SetFlag(os.O_RDONLY))
	shared, err := l.TryRLock()
	_ = l.Unlock() // which also closes the file
	return err == nil && !shared
}

// lock implements Lock and TryLock. acquire reports whether it got the lock.
func lock(dir string, acquire func(*flock.Flock) (bool, error)) (unlock func(), err error) {
	if err := MkdirAll(dir); err != nil {
		return nil, err
	}

	l := flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o666))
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
