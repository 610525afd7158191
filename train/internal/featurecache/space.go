package featurecache

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
)

// ErrFull means that the segments which a Cache itself uses leave no room for another.
var ErrFull = errors.New("the cache is full")

// segmentName matches the names of segments. Any other file in the folder is neither counted nor evicted.
var segmentName = regexp.MustCompile(`^[0-9a-f]{32}-[0-9a-f]{16}-[A-Z2-7]+\.features$`)

func isSegment(e fs.DirEntry) bool { return e.Type().IsRegular() && segmentName.MatchString(e.Name()) }

// makeRoom evicts segments, the least recently used first, until there is room for a new one. It returns how many
// entries that may have. It spares those that this Cache has used: data that is larger than the cache would else push
// out each entry before the next run came to it.
func (c *Cache) makeRoom() (room int, err error) {
	const minSegments = 8 // in a full cache, so that a small one is not emptied for one entry
	files, used, err := c.list()
	if err != nil {
		return 0, err
	}
	spared := c.inUse()
	limit := c.config.Limit
	wanted := min(max(c.fitting(limit/minSegments), 1), slots)
	for _, file := range files {
		if c.fitting(limit-used) >= wanted {
			break
		}
		if spared[file.Name()] {
			continue
		}
		if err := os.Remove(c.path(file.Name())); err == nil || errors.Is(err, fs.ErrNotExist) {
			used -= file.Size()
		}
	}

	room = int(min(c.fitting(limit-used), wanted))
	if room < 1 {
		return 0, ErrFull
	}
	return room, nil
}

// fitting returns how many entries a segment of so many bytes could hold.
func (c *Cache) fitting(bytes int64) int64 {
	return (bytes - int64(tableSize)) / int64(c.layout.recordSize())
}

// list returns the segments of all backbones, the least recently used first, and the bytes that they take.
func (c *Cache) list() (files []fs.FileInfo, bytes int64, err error) {
	listing, err := os.ReadDir(c.config.Dir)
	if err != nil {
		return nil, 0, err
	}
	for _, e := range listing {
		if info, err := e.Info(); err == nil && isSegment(e) {
			files = append(files, info)
			bytes += info.Size()
		}
	}
	slices.SortStableFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return files, bytes, nil
}

// inUse returns the names of the segments that this Cache has read or written.
func (c *Cache) inUse() map[string]bool {
	names := map[string]bool{}
	for _, name := range c.made {
		names[name] = true
	}
	for _, s := range c.segments {
		if s.used.Load() {
			names[s.name] = true
		}
	}
	return names
}
