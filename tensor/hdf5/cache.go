package hdf5

import (
	"container/list"
	"sync"
)

// A cache keeps the values that were used last, up to a number of bytes.
type cache struct {
	mu          sync.Mutex
	used, limit int
	entries     map[cacheKey]*cacheEntry
	order       list.List // of the entries that have loaded, latest first
}

// A cacheKey's kind fixes the type of its value.
type cacheKey struct {
	kind string
	at   uint64
	n    int
}

type cacheEntry struct {
	key   cacheKey
	once  sync.Once
	value any
	err   error
	size  int
	place *list.Element
}

// entryOverhead bounds the number of tiny entries.
const entryOverhead = 256

// cached returns a key's value. Callers that miss at the same time share one call of load, which also gives the
// value's size. Errors are not kept.
func cached[T any](c *cache, key cacheKey, load func() (T, int, error)) (T, error) {
	e := c.entry(key)
	e.once.Do(func() {
		var size int
		e.value, size, e.err = load()
		c.admit(e, size+entryOverhead)
	})
	return e.value.(T), e.err
}

func (c *cache) entry(key cacheKey) *cacheEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		if c.entries == nil {
			c.entries = map[cacheKey]*cacheEntry{}
		}
		e = &cacheEntry{key: key}
		c.entries[key] = e
	} else if e.place != nil {
		c.order.MoveToFront(e.place)
	}
	return e
}

func (c *cache) admit(e *cacheEntry, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.err != nil {
		delete(c.entries, e.key)
		return
	}
	e.size, e.place = size, c.order.PushFront(e)
	c.used += size
	c.trim(c.limit, 1)
}

func (c *cache) resize(limit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = limit
	c.trim(limit, 1)
}

func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim(0, 0)
}

func (c *cache) trim(limit, keep int) {
	for c.used > limit && c.order.Len() > keep {
		e := c.order.Remove(c.order.Back()).(*cacheEntry)
		c.used -= e.size
		delete(c.entries, e.key)
	}
}
