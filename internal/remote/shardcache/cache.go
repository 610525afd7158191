// Package shardcache keeps files in a folder of bounded size, which processes share.
//
// An entry has up to three files, whose NAME is a hash of its key:
//
//	NAME.part   the content while it is being written; the next writer takes up one that was interrupted
//	NAME.tar    the content once it is whole; its modification time is when it was last opened
//	NAME.lock   locked exclusively by the entry's writer, and shared by its readers
//
// A partial file is as long as the space reserved for it, so a listing of the folder gives the space in use. An entry
// is evicted only if its lock is free, and the system frees the locks of a process that dies.
//
// One more file, folder.lock, guards the folder. Entries are locked, renamed and removed only while it is held, so
// that no process locks a file that another has just removed.
package shardcache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// The extensions of an entry's files.
const (
	wholeExt = ".tar"
	partExt  = ".part"
	lockExt  = ".lock"
)

// A Cache is a folder of entries, which is made when it is first needed. It is safe for concurrent use.
type Cache struct {
	Dir     string
	Limit   int64         // on the bytes in all entries, whole or not
	Timeout time.Duration // on a wait for space or for the folder's lock; a stalled writer gets five times as long

	mu sync.Mutex // held with the folder's lock, so that this process's goroutines queue for it and need not poll
}

// A Request names an entry, and says how to create it if it is missing.
type Request struct {
	Key  string                  // any text
	Size int64                   // the space to reserve at first; more is reserved as Fill writes
	Fill func(w io.Writer) error // writes the content from its start; see [Kept] for taking up a download

	// OnFull is called repeatedly while entries in use leave no space for the size bytes that this one needs so far.
	// It may close some of those, or end the wait with an error.
	OnFull func(size int64) error
}

// A File is an open entry. No process evicts it until it is closed.
type File struct {
	*os.File
	Resumed bool // [Cache.Download] did not fetch it all just now

	lock   *flock.Flock
	remove func() error
}

// Close closes the file, and lets the entry be evicted.
func (f *File) Close() error { return errors.Join(f.File.Close(), f.lock.Unlock()) }

// Once returns the file as a reader that evicts the entry when it is closed.
func (f *File) Once() io.ReadCloser { return once{f} }

type once struct{ *File }

func (f once) Close() error { return errors.Join(f.File.Close(), f.remove()) }

// Open opens an entry. If it is missing, one of the callers in all processes creates it, and the others wait.
func (c *Cache) Open(ctx context.Context, r Request) (*File, error) {
	stem := c.stem(r.Key)
	f := &File{lock: newLock(stem), remove: func() error { return c.Remove(context.WithoutCancel(ctx), r.Key) }}
	err := c.acquire(ctx, f, stem)
	if err == nil && f.File == nil {
		err = c.create(ctx, f, stem, r)
	}
	if err != nil {
		wasWriter := f.lock.Locked()
		_ = f.lock.Unlock()
		if wasWriter && !remote.WorthKeeping(ctx, stem+partExt, err) {
			_ = f.remove()
		}
		return nil, err
	}
	return f, nil
}

// acquire waits until f.tryAcquire succeeds. It gives up if the entry's writer shows no sign of life.
func (c *Cache) acquire(ctx context.Context, f *File, stem string) error {
	stallLimit := 5 * c.Timeout
	var modified time.Time // of the partial file, by the file system's clock
	lastProgress := time.Now()
	defer poll.NoticeIfLong(ctx, 5*time.Second, "Waiting for another process to fetch a file into %s.", c.Dir)()

	return poll.Until(ctx, func() (held bool, err error) {
		err = c.withFolderLock(ctx, func() (err error) {
			held, err = f.tryAcquire(stem)
			return err
		})
		if held || err != nil {
			return held, err
		}

		if info, err := os.Stat(stem + partExt); err == nil && !info.ModTime().Equal(modified) {
			modified = info.ModTime()
			lastProgress = time.Now()
		} else if time.Since(lastProgress) > stallLimit {
			return false, fmt.Errorf("another process is fetching it into %s, and has added nothing for %v",
				c.Dir, stallLimit)
		}
		return false, nil
	})
}

// tryAcquire tries to lock an entry. If the entry is whole, the lock is shared and f.File is opened. Otherwise the
// lock is exclusive, f.File stays nil, and the caller must create the entry. The folder's lock must be held.
func (f *File) tryAcquire(stem string) (held bool, err error) {
	path := stem + wholeExt
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return f.lock.TryLock()
	}
	if held, err := f.lock.TryRLock(); !held {
		return false, err
	}

	// This sets the order of eviction. It fails for another user's file, which then only goes sooner.
	_ = os.Chtimes(path, time.Time{}, time.Now())
	f.File, err = os.Open(path)
	return true, err
}

// create writes the entry whose lock f holds exclusively, and then opens it in f with the lock shared.
func (c *Cache) create(ctx context.Context, f *File, stem string, r Request) error {
	if err := c.writePart(ctx, stem+partExt, r); err != nil {
		return err
	}

	// The folder's lock keeps the entry from being evicted while its own lock is briefly free.
	return c.withFolderLock(ctx, func() error {
		if err := os.Rename(stem+partExt, stem+wholeExt); err != nil {
			return err
		}
		if err := f.lock.Unlock(); err != nil {
			return err
		}
		if _, err := f.tryAcquire(stem); err != nil {
			return err
		}
		if f.File == nil {
			return fmt.Errorf("%s vanished", stem+wholeExt)
		}
		return nil
	})
}

// writePart writes an entry's content to its partial file, and syncs it.
func (c *Cache) writePart(ctx context.Context, path string, r Request) (err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)    // an earlier process may have left some of it
	if errors.Is(err, fs.ErrPermission) && os.Remove(path) == nil { // and was another user's
		file, err = os.Create(path)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	info, err := file.Stat()
	if err != nil {
		return err
	}
	w := &partWriter{ctx: ctx, cache: c, file: file, onFull: r.OnFull, reserved: info.Size()}
	if err := w.reserve(r.Size); err != nil {
		return err
	}
	defer c.showLife(path)()
	if err := r.Fill(w); err != nil {
		if kept, keptErr := remote.Kept(file); keptErr == nil {
			_ = file.Truncate(kept.Size()) // gives back what was only reserved
		}
		return err
	}
	if err := file.Truncate(w.written); err != nil { // gives back the space that was not used
		return err
	}
	return file.Sync()
}

// showLife keeps touching a partial file until stop is called, so that those who wait for it outlast an outage too.
func (c *Cache) showLife(path string) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for {
			select {
			case now := <-time.After(c.Timeout):
				_ = os.Chtimes(path, time.Time{}, now)
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

// Remove evicts an entry, unless it is in use.
func (c *Cache) Remove(ctx context.Context, key string) error {
	return c.withFolderLock(ctx, func() error {
		evict(c.stem(key))
		return nil
	})
}

// stem returns the path of an entry's files, without their extensions.
func (c *Cache) stem(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(c.Dir, hex.EncodeToString(sum[:16]))
}

func newLock(stem string) *flock.Flock {
	// NFS grants a lock only on a file that is open for the matching access.
	return flock.New(stem+lockExt, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
}

// withFolderLock calls f, which must be brief, while it holds the folder's lock.
func (c *Cache) withFolderLock(ctx context.Context, f func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := os.MkdirAll(c.Dir, 0o777); err != nil {
		return err
	}

	timedOut := fmt.Errorf("another process has kept %s locked for %v", c.Dir, c.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, timedOut)
	defer cancel()
	lock := newLock(filepath.Join(c.Dir, "folder"))
	if held, err := lock.TryLockContext(ctx, time.Millisecond); !held {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}

	err := f()
	return errors.Join(err, lock.Unlock())
}
