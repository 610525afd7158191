// Package featurecache keeps the vectors that backbones give for images, in a folder of bounded size that processes
// share.
//
// Entries lie in segments, named BACKBONE-TIME-RANDOM.features. Only the process that made a segment writes to it, and
// every entry has a checksum, so there are no locks: an entry that is torn, damaged or evicted is simply missing.
// A segment's modification time is when it was last used.
package featurecache

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// Format is the version of the segments. It belongs in a backbone's key, so that no version reads another's.
const Format = 1

// A Key identifies a backbone, or an image.
type Key [16]byte

// Config says where a cache is.
type Config struct {
	Dir   string // made when it is first needed
	Limit int64  // on the bytes of all its segments
}

// A Cache is one backbone's view of the folder. It finds the entries that were there when it was opened.
type Cache struct {
	config   Config
	layout   layout
	segments []*segment
	index    map[Key]place
	damaged  atomic.Int64

	made    []string // the names of the segments that Put has begun
	writing *os.File // the segment that Put adds to, or nil
	written int      // its slots in use
	room    int      // how many it may have
}

type segment struct {
	name string
	used atomic.Bool // whether Get has found an entry in it
}

type place struct{ segment, slot int32 }

// Open lists the entries of a backbone, whose vectors have so many floats. What it cannot read is missing.
func Open(c Config, backbone Key, width int) *Cache {
	cache := &Cache{config: c, layout: layout{backbone, width}, index: map[Key]place{}}
	listing, _ := os.ReadDir(c.Dir)
	for _, e := range listing { // oldest first, so an entry that was computed again hides the damaged one
		if strings.HasPrefix(e.Name(), cache.prefix()) && isSegment(e) {
			cache.add(e.Name())
		}
	}
	return cache
}

func (c *Cache) prefix() string { return fmt.Sprintf("%x-", c.layout.backbone) }

func (c *Cache) path(name string) string { return filepath.Join(c.config.Dir, name) }

// add indexes a segment.
func (c *Cache) add(name string) {
	file, err := os.Open(c.path(name))
	if err != nil {
		return
	}
	defer file.Close()
	readKeys(file, func(slot int, key Key) { c.index[key] = place{int32(len(c.segments)), int32(slot)} })
	c.segments = append(c.segments, &segment{name: name})
}

// Get fills vector with an image's entry, and reports whether there is one. It is safe for concurrent use, with Put too.
func (c *Cache) Get(key Key, vector []float32) bool {
	at, ok := c.index[key]
	if !ok {
		return false
	}
	s := c.segments[at.segment]
	file, err := os.Open(c.path(s.name))
	if err != nil { // it has been evicted
		return false
	}
	defer file.Close()
	if !c.layout.read(file, int(at.slot), key, vector) {
		c.damaged.Add(1)
		return false
	}
	if !s.used.Swap(true) {
		_ = os.Chtimes(file.Name(), time.Time{}, time.Now()) // it fails for another user's, which then only goes sooner
	}
	return true
}

// Damaged returns how many entries Get has found damaged.
func (c *Cache) Damaged() int { return int(c.damaged.Load()) }

// Put stores an image's vector, where it outlives a kill at once. One goroutine calls it at a time.
// After an error, only Get and Close are of use.
func (c *Cache) Put(key Key, vector []float32) error {
	if c.written == c.room {
		if err := c.beginSegment(); err != nil {
			return err
		}
	}
	if err := c.layout.write(c.writing, c.written, key, vector); err != nil {
		return err
	}
	c.written++
	return nil
}

// beginSegment ends the segment that is being written, and makes another.
func (c *Cache) beginSegment() error {
	if err := c.endSegment(); err != nil {
		return err
	}
	if err := os.MkdirAll(c.config.Dir, 0o777); err != nil {
		return err
	}
	room, err := c.makeRoom()
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s%016x-%s.features", c.prefix(), time.Now().UnixNano(), rand.Text())
	c.writing, err = os.OpenFile(c.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	c.made = append(c.made, name)
	c.room = room
	return c.writing.Truncate(c.layout.offset(room)) // so that other processes count the space
}

// endSegment gives back the space that the segment being written has not used.
func (c *Cache) endSegment() error {
	if c.writing == nil {
		return nil
	}
	file, size := c.writing, c.layout.offset(c.written)
	c.writing, c.written, c.room = nil, 0, 0
	return errors.Join(file.Truncate(size), file.Close())
}

// Close ends the Cache's writing.
func (c *Cache) Close() error { return c.endSegment() }
