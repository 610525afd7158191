// Package shardcache keeps files in a folder of bounded size, which processes share.
//
// An entry is NAME.tar once it is whole, and NAME.part until then. A part is as long as the room reserved for it, so
// a listing gives the room in use. NAME.lock is held alone by the entry's maker, and shared by its readers. Entries
// and their locks are taken, renamed and removed only under the folder's lock, so that nobody locks a removed file.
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
)

const wholeExt, partExt, lockExt = ".tar", ".part", ".lock"

// A Cache is a folder, which is made when it is first needed.
type Cache struct {
	Dir      string
	Limit    int64         // on the bytes in all entries, whole or not
	Patience time.Duration // how long to wait for room, or for a process that makes no progress

	turn sync.Mutex // spares this process's goroutines from polling for the folder's lock
}

// A Request describes an entry, and how to make it.
type Request struct {
	Key  string // any text
	Size int64  // the room to reserve at first
	Fill func(w io.Writer) error
	// Crowded is called again and again while entries in use leave no room for size bytes.
	// It may close some, or give up.
	Crowded func(size int64) error
}

// A File is an open entry. No process evicts it until it is closed.
type File struct {
	*os.File
	lock *flock.Flock
}

// Close lets the entry be evicted.
func (f *File) Close() error { return errors.Join(f.File.Close(), f.lock.Unlock()) }

// Open opens an entry. If it is missing, one of those who ask makes it, and the others wait.
func (c *Cache) Open(ctx context.Context, r Request) (*File, error) {
	stem := c.stem(r.Key)
	f := &File{lock: newLock(stem)}
	var written time.Time
	progressed := time.Now()
	err := poll.Until(ctx, func() (held bool, err error) {
		err = c.locked(ctx, func() (err error) {
			held, err = f.take(stem)
			return err
		})
		if held || err != nil {
			return held, err
		}
		if part, err := os.Stat(stem + partExt); err == nil && !part.ModTime().Equal(written) {
			written, progressed = part.ModTime(), time.Now()
		} else if limit := 5 * c.Patience; time.Since(progressed) > limit { // its retries take a while
			return false, fmt.Errorf("another process is fetching it into %s, and has added nothing for %v", c.Dir, limit)
		}
		return false, nil
	})
	if err == nil && f.File == nil {
		err = c.make(ctx, f, stem, r)
	}
	if err != nil {
		made := f.lock.Locked()
		if _ = f.lock.Unlock(); made {
			_ = c.Remove(context.WithoutCancel(ctx), r.Key)
		}
		return nil, err
	}
	return f, nil
}

// take opens an entry that is whole, or else tries to become its maker.
func (f *File) take(stem string) (held bool, err error) {
	if _, err := os.Stat(stem + wholeExt); errors.Is(err, fs.ErrNotExist) {
		return f.lock.TryLock()
	}
	if held, err := f.lock.TryRLock(); !held {
		return false, err
	}
	_ = os.Chtimes(stem+wholeExt, time.Time{}, time.Now()) // the order of eviction; another user's file keeps its time
	f.File, err = os.Open(stem + wholeExt)
	return true, err
}

func (c *Cache) make(ctx context.Context, f *File, stem string, r Request) error {
	_ = os.Remove(stem + partExt) // a killed process left it
	file, err := os.Create(stem + partExt)
	if err != nil {
		return err
	}
	p := &part{ctx: ctx, cache: c, file: file, crowded: r.Crowded}
	if err = p.reserve(r.Size); err == nil {
		err = r.Fill(p)
	}
	if err == nil {
		err = errors.Join(file.Truncate(p.written), file.Sync())
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = c.locked(ctx, func() error {
			if err := errors.Join(os.Rename(stem+partExt, stem+wholeExt), f.lock.Unlock()); err != nil {
				return err
			}
			if _, err := f.take(stem); err != nil || f.File != nil {
				return err
			}
			return fmt.Errorf("%s vanished", stem+wholeExt)
		})
	}
	return err
}

// Remove evicts an entry, unless it is in use.
func (c *Cache) Remove(ctx context.Context, key string) error {
	return c.locked(ctx, func() error {
		evict(c.stem(key))
		return nil
	})
}

func (c *Cache) stem(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(c.Dir, hex.EncodeToString(sum[:16]))
}

func newLock(stem string) *flock.Flock {
	// NFS grants a lock only on a file that is open for the matching access.
	return flock.New(stem+lockExt, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
}

// locked calls f, which must be brief, under the folder's lock.
func (c *Cache) locked(ctx context.Context, f func() error) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	if err := os.MkdirAll(c.Dir, 0o777); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Patience, fmt.Errorf("another process has kept %s locked for %v", c.Dir, c.Patience))
	defer cancel()
	lock := newLock(filepath.Join(c.Dir, "folder"))
	if held, err := lock.TryLockContext(ctx, time.Millisecond); !held {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
	return errors.Join(f(), lock.Unlock())
}
