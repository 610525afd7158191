package wds

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdle is how many shards stay open besides those that are pinned or being opened.
	maxIdle = 128

	// idleTimeout is how long a cached shard stays open when it is neither read nor pinned. While it is open, no process
	// can evict it. It is not closed at once, because reads that were planned before a call of Prefetch may come after
	// it, and a caller that never calls Prefetch should not open its shard again for each sample.
	idleTimeout = time.Second
)

var (
	errClosed  = errors.New("the dataset is closed")
	errNoSpace = errors.New("the cache has no room to spare") // ends a fetch that no reader waits for
)

// A pool keeps a dataset's shards open between reads, and bounds how many are.
//
// Each shard is opened by one goroutine of the pool's, however many readers wait for it, so a reader that gives up does
// not end the fetch for the others. A shard stays open while it has readers or is pinned by [pool.schedule]. Others
// are closed when there are more than maxIdle, when the cache is full, or, if they are cached, after idleTimeout.
type pool struct {
	shards  []shard
	opener  *opener
	ctx     context.Context // ends when the pool closes
	cancel  context.CancelCauseFunc
	running sync.WaitGroup // the goroutines that open shards

	mu         sync.Mutex    // guards the fields below, and those of each slot
	slots      map[int]*slot // by shard number
	cacheSizes map[int]int64 // the bytes that a shard took in the cache, or the most that it has asked for so far
	opening    int           // how many slots are being opened
	sweeper    *time.Timer   // calls sweep; nil if no call is due

	// What schedule was last given, as shard numbers.
	pinned        []int // about to be read at the same time
	upcoming      []int // to be read after those, as far as they fit in the cache
	pinnedQueue   []int // the end of pinned that has not been started
	upcomingQueue []int // likewise for upcoming
}

// A slot is a shard that is open, is being opened, or has failed to open. Once ready is closed, openShard and err do
// not change, and may be read without the pool's lock.
type slot struct {
	openShard
	err     error
	number  int
	ready   chan struct{}
	readers int       // those that hold it or wait for it
	used    time.Time // when it was opened or last released; if err is set, when it may be tried again
}

// newPool takes from ctx only whom to tell of waits.
func newPool(ctx context.Context, shards []shard, c Config) *pool {
	p := &pool{shards: shards, opener: newOpener(c), slots: map[int]*slot{}, cacheSizes: map[int]int64{}}
	p.ctx, p.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return p
}

// acquire waits for a shard to be open, and keeps it open until release.
func (p *pool) acquire(ctx context.Context, number int) (*slot, error) {
	for {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		p.mu.Lock()
		if p.ctx.Err() != nil {
			p.mu.Unlock()
			return nil, errClosed
		}
		s := p.slotLocked(number)
		s.readers++
		p.mu.Unlock()

		select {
		case <-s.ready:
			if s.err == nil {
				return s, nil
			}
			p.release(s)
			if !errors.Is(s.err, errNoSpace) {
				return nil, s.err
			}
			// The fetch was abandoned just before this reader came. Start another.
		case <-ctx.Done():
			p.release(s)
		}
	}
}

// release undoes acquire.
func (p *pool) release(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.readers--
	if s.file != nil {
		s.used = time.Now()
		p.armSweeperLocked(s)
	}
}

// slotLocked returns a shard's slot. It starts to open the shard if there is no slot, or only one whose failure is old
// enough to try again.
func (p *pool) slotLocked(number int) *slot {
	if s := p.slots[number]; s != nil && (s.err == nil || time.Now().Before(s.used)) {
		return s
	}
	s := &slot{number: number, ready: make(chan struct{})}
	p.slots[number] = s
	p.opening++
	p.running.Go(func() { p.open(s) })
	return s
}

// open opens a slot's shard, and wakes the readers that wait for it.
func (p *pool) open(s *slot) {
	shard := &p.shards[s.number]
	start := time.Now()
	opened, err := p.opener.open(p.ctx, shard, func(size int64) error { return p.freeSpace(s, size) })

	p.mu.Lock()
	defer p.mu.Unlock()
	s.openShard = opened
	s.used = time.Now()
	if err == nil {
		p.cacheSizes[s.number] = opened.cacheSize
		p.armSweeperLocked(s)
	} else {
		s.err = shard.wrap(err)
		if !errors.Is(err, errNoSpace) {
			// Keep the failure for as long as it took, so that the other rows of a batch do not each sit through it.
			s.used = s.used.Add(time.Since(start))
		}
	}
	close(s.ready)
	p.opening--

	for len(p.slots) > maxIdle+len(p.pinned)+p.opening {
		if !p.closeOldestLocked(p.unpinnedLocked) {
			break
		}
	}
	p.startScheduledLocked()
}

func (p *pool) isOpeningLocked(number int) bool {
	s := p.slots[number]
	return s != nil && s.file == nil && s.err == nil
}

func (p *pool) unpinnedLocked(s *slot) bool { return !slices.Contains(p.pinned, s.number) }

// closeOldestLocked closes the least recently used of the idle slots that match, and reports whether there was one.
func (p *pool) closeOldestLocked(match func(*slot) bool) bool {
	var oldest *slot
	for _, s := range p.slots {
		if s.readers > 0 || p.isOpeningLocked(s.number) {
			continue
		}
		if (oldest == nil || s.used.Before(oldest.used)) && match(s) {
			oldest = s
		}
	}
	if oldest == nil {
		return false
	}
	p.closeSlotLocked(oldest)
	return true
}

func (p *pool) closeSlotLocked(s *slot) {
	if s.file != nil {
		_ = s.file.Close() // it was only read
	}
	delete(p.slots, s.number)
}

// armSweeperLocked makes sure that a sweep is due if s holds space in the cache and is not pinned. Other processes may
// need that space, and have no way to ask for it.
func (p *pool) armSweeperLocked(s *slot) {
	if p.sweeper == nil && s.cacheSize > 0 && p.ctx.Err() == nil && p.unpinnedLocked(s) {
		p.sweeper = time.AfterFunc(idleTimeout/2, p.sweep)
	}
}

// sweep closes the cached shards that have been idle for idleTimeout.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sweeper = nil
	for _, s := range p.slots {
		if s.cacheSize > 0 && s.readers == 0 && p.unpinnedLocked(s) && time.Since(s.used) > idleTimeout {
			p.closeSlotLocked(s)
		} else {
			p.armSweeperLocked(s)
		}
	}
}

// close ends the fetches in progress, waits for them, and closes every shard.
func (p *pool) close() error {
	p.mu.Lock() // so that no goroutine is started once the wait has begun
	p.cancel(errClosed)
	p.mu.Unlock()
	p.running.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.slots {
		p.closeSlotLocked(s)
	}
	return p.opener.removePrivate()
}
