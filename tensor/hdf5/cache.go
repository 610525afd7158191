package hdf5

import (
	"container/list"
	"sync"
)

// A cache keeps values up to a total size in bytes, and evicts the least recently used.
//
// It is safe for concurrent use. Values are loaded without the lock held, so a load may use the cache for other keys.
// While its value loads, an entry is in the map but not in the list, and so cannot be evicted.
type cache struct {
	mu      sync.Mutex
	used    int // the sum of the sizes in lru
	limit   int
	entries map[cacheKey]*cacheEntry
	lru     list.List // of the entries that have loaded, most recently used first
}

// A cacheKey identifies a value. All the values of one kind have the same type.
type cacheKey struct {
	kind string
	addr uint64
	n    int // tells apart the values that share an address, such as blocks of different sizes
}

// A cacheEntry is a value that has loaded, or is loading.
type cacheEntry struct {
	key cacheKey

	once  sync.Once // sets value and err
	value any
	err   error

	// These are guarded by cache.mu.
	size    int
	element *list.Element // in cache.lru, or nil until the value has loaded
}

// entryOverhead is added to the size of each value, so that the limit also bounds the number of tiny entries.
const entryOverhead = 256

// cached returns a key's value. On a miss it calls load, which returns the value and its size. Callers that miss at
// the same time share one call. Errors are not cached.
func cached[T any](c *cache, key cacheKey, load func() (T, int, error)) (T, error) {
	e := c.entry(key)
	e.once.Do(func() {
		var size int
		e.value, size, e.err = load()
		c.finishLoad(e, size+entryOverhead)
	})
	return e.value.(T), e.err
}

// entry returns a key's entry, adding an empty one if there is none, and marks it as recently used.
func (c *cache) entry(key cacheKey) *cacheEntry {
	c.mu.Lock()
	defer c.mu.Unlock()

	if e := c.entries[key]; e != nil {
		if e.element != nil {
			c.lru.MoveToFront(e.element)
		}
		return e
	}
	if c.entries == nil {
		c.entries = map[cacheKey]*cacheEntry{}
	}
	e := &cacheEntry{key: key}
	c.entries[key] = e
	return e
}

// finishLoad makes room for an entry that has loaded, or forgets one that failed to.
func (c *cache) finishLoad(e *cacheEntry, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if e.err != nil {
		delete(c.entries, e.key)
		return
	}
	e.size = size
	e.element = c.lru.PushFront(e)
	c.used += size
	c.evict(c.limit, 1)
}

// resize sets the limit. The most recently used value is always kept, even if it is over the limit.
func (c *cache) resize(limit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = limit
	c.evict(limit, 1)
}

// clear evicts every value that has loaded.
func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(0, 0)
}

// evict drops entries until they fit in limit bytes, or only keep of them are left. The caller holds c.mu.
func (c *cache) evict(limit, keep int) {
	for c.used > limit && c.lru.Len() > keep {
		e := c.lru.Remove(c.lru.Back()).(*cacheEntry)
		c.used -= e.size
		delete(c.entries, e.key)
	}
}
