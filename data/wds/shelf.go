package wds

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	maxIdle  = 128 // open shards that are neither being read nor hinted
	maxAhead = 16  // shards being opened for hints at once

	// linger is how long an unread shard keeps its hold on the cache. Reads that were planned before a hint may come
	// after it, and a reader that gives no hints should not open its shard for each sample.
	linger = time.Second
)

var (
	errClosed = errors.New("the dataset is closed")
	errNoRoom = errors.New("the cache has no room to spare") // ends a fetch that nobody waits for
)

// A shelf decides which shards are open. Each is opened by one goroutine, however many readers wait for it.
type shelf struct {
	shards  []shard
	loader  *loader
	ctx     context.Context // ends when the shelf closes
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu        sync.Mutex
	slots     map[int]*slot
	cached    map[int]int64 // the room that a shard took, or the least that it has asked for
	now, next []int
	nowQueue  []int // hinted, and not yet started
	nextQueue []int
	opening   int
	sweeper   *time.Timer // nil unless some shard lingers
}

// A slot is a shard that is open, is being opened, or has just failed to open.
type slot struct {
	loaded
	number  int
	ready   chan struct{} // closed when loaded or err is set
	err     error
	readers int
	used    time.Time // for a failure, when to try again
}

func newShelf(shards []shard, c Config) *shelf {
	s := &shelf{shards: shards, loader: newLoader(c), slots: map[int]*slot{}, cached: map[int]int64{}}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	return s
}

// borrow waits for a shard to be open, and keeps it so until it is given back.
func (s *shelf) borrow(ctx context.Context, number int) (*slot, error) {
	for {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		s.mu.Lock()
		if s.ctx.Err() != nil {
			s.mu.Unlock()
			return nil, errClosed
		}
		sl := s.slot(number)
		sl.readers++
		s.mu.Unlock()
		select {
		case <-sl.ready:
			if sl.err == nil {
				return sl, nil
			}
			if s.giveBack(sl); !errors.Is(sl.err, errNoRoom) {
				return nil, sl.err
			}
		case <-ctx.Done():
			s.giveBack(sl)
		}
	}
}

func (s *shelf) giveBack(sl *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sl.readers--; sl.file != nil {
		sl.used = time.Now()
		s.sweepLater(sl)
	}
}

// slot returns a shard's slot, and starts to open it if need be.
func (s *shelf) slot(number int) *slot {
	if sl := s.slots[number]; sl != nil && (sl.err == nil || time.Now().Before(sl.used)) {
		return sl
	}
	sl := &slot{number: number, ready: make(chan struct{})}
	s.slots[number] = sl
	s.opening++
	s.running.Go(func() { s.open(sl) })
	return sl
}

func (s *shelf) open(sl *slot) {
	shard, start := &s.shards[sl.number], time.Now()
	l, err := s.loader.load(s.ctx, shard, func(size int64) error { return s.makeRoom(sl, size) })

	s.mu.Lock()
	defer s.mu.Unlock()
	sl.loaded, sl.used = l, time.Now()
	if err == nil {
		s.cached[sl.number] = l.cached
		s.sweepLater(sl)
	} else if sl.err = shard.failed(err); !errors.Is(err, errNoRoom) {
		// The other rows of a batch should not each sit through the same slow failure.
		sl.used = sl.used.Add(time.Since(start))
	}
	close(sl.ready)
	s.opening--
	for len(s.slots) > maxIdle+len(s.now)+s.opening && s.closeOldest(s.unhinted) {
	}
	s.startHinted()
}

func (s *shelf) isOpening(number int) bool {
	sl := s.slots[number]
	return sl != nil && sl.file == nil && sl.err == nil
}

func (s *shelf) unhinted(sl *slot) bool { return !slices.Contains(s.now, sl.number) }

// closeOldest closes the least recently used of the idle slots that match, and reports whether there was one.
func (s *shelf) closeOldest(match func(*slot) bool) bool {
	var oldest *slot
	for _, sl := range s.slots {
		if sl.readers == 0 && !s.isOpening(sl.number) && (oldest == nil || sl.used.Before(oldest.used)) && match(sl) {
			oldest = sl
		}
	}
	if oldest != nil {
		s.drop(oldest)
	}
	return oldest != nil
}

func (s *shelf) drop(sl *slot) {
	if sl.file != nil {
		_ = sl.file.Close() // it was only read
	}
	delete(s.slots, sl.number)
}

// sweepLater sees to it that a slot does not hold on to the cache for ever, where other processes may need the room.
func (s *shelf) sweepLater(sl *slot) {
	if s.sweeper == nil && sl.cached > 0 && s.ctx.Err() == nil && s.unhinted(sl) {
		s.sweeper = time.AfterFunc(linger/2, s.sweep)
	}
}

func (s *shelf) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweeper = nil
	for _, sl := range s.slots {
		if sl.cached > 0 && sl.readers == 0 && s.unhinted(sl) && time.Since(sl.used) > linger {
			s.drop(sl)
		} else {
			s.sweepLater(sl)
		}
	}
}

func (s *shelf) close() error {
	s.mu.Lock()
	s.stop(errClosed)
	s.mu.Unlock()
	s.running.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sl := range s.slots {
		s.drop(sl)
	}
	return s.loader.discard()
}
