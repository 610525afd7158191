package parquet

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/remote/shardcache"
)

const (
	maxUnpacking = 4 // row groups at once

	// hintsKept is how many hints a row group outlasts. A loader gives one as it plans a batch, while it may still
	// be reading the two before.
	hintsKept = 3

	// Row groups that no hint names are kept up to spareBytes, and each counts as at least minWeight.
	spareBytes = 64 << 20
	minWeight  = 1 << 20
)

// A pool decides which row groups are unpacked.
type pool struct {
	groups    []rowGroup
	cache     *shardcache.Cache
	ctx       context.Context // of all unpacking, which other readers may wait for when the first has left
	stop      context.CancelCauseFunc
	running   sync.WaitGroup
	unpacking chan struct{} // a semaphore

	mu     sync.Mutex
	slots  map[int]*slot
	recent list.List // of the slots, the least recently used first
	hints  int       // so far
}

// A slot holds a row group that is unpacked, or is being.
type slot struct {
	group  int
	ready  chan struct{} // closed once images or err is set
	images unpacked
	err    error

	users     int // readers, and whoever unpacks it
	keptUntil int // a number of hints
	element   *list.Element
}

func newPool(groups []rowGroup, cache *shardcache.Cache) *pool {
	p := &pool{groups: groups, cache: cache, unpacking: make(chan struct{}, maxUnpacking), slots: map[int]*slot{}}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	return p
}

// expect begins to unpack the row groups that are about to be read together.
func (p *pool) expect(groups []int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	var cached int64
	for _, group := range groups {
		if group < 0 || group >= len(p.groups) {
			return fmt.Errorf("there is no row group %d among %d", group, len(p.groups))
		}
		if size := p.groups[group].size(); size > maxInMemory {
			cached += size
		}
	}
	if cached > p.cache.Limit {
		return p.cache.TooSmall(cached, "the row groups that are read at once")
	}
	p.hints++
	for _, group := range groups {
		p.slotLocked(group).keptUntil = p.hints + hintsKept
	}
	p.trimLocked()
	return nil
}

// acquire waits until a row group is unpacked, and keeps it so until release.
func (p *pool) acquire(ctx context.Context, group int) (*slot, error) {
	p.mu.Lock()
	if p.ctx.Err() != nil {
		p.mu.Unlock()
		return nil, context.Cause(p.ctx)
	}
	s := p.slotLocked(group)
	s.users++
	p.mu.Unlock()

	var err error
	select {
	case <-s.ready:
		err = s.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		p.release(s)
		return nil, err
	}
	return s, nil
}

// release ends a use of a slot. The last drops it if the pool is closed, or if it failed and another try might not.
func (p *pool) release(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users--
	if s.users == 0 && (p.ctx.Err() != nil || s.err != nil && !errors.Is(s.err, data.ErrDamaged)) {
		p.dropLocked(s)
	}
}

// slotLocked returns a row group's slot, and begins to unpack it if it has none.
func (p *pool) slotLocked(group int) *slot {
	if s, ok := p.slots[group]; ok {
		p.recent.MoveToBack(s.element)
		return s
	}
	p.trimLocked()
	s := &slot{group: group, ready: make(chan struct{}), users: 1}
	s.element = p.recent.PushBack(s)
	p.slots[group] = s
	p.running.Go(func() {
		p.unpacking <- struct{}{}
		s.images, s.err = p.groups[group].unpack(p.ctx, p.cache, p.makeRoom)
		<-p.unpacking
		p.release(s)
		close(s.ready)
	})
	return s
}

// trimLocked drops the row groups that are neither in use nor expected, but for the latest.
func (p *pool) trimLocked() {
	spare := int64(spareBytes)
	for e := p.recent.Back(); e != nil; {
		s := e.Value.(*slot)
		e = e.Prev()
		if s.users > 0 || s.keptUntil > p.hints {
			continue
		}
		spare -= max(s.images.held, minWeight)
		if spare < 0 {
			p.dropLocked(s)
		}
	}
}

// makeRoom is called while the cache is full. It lets go of the row group there that was used the longest ago.
func (p *pool) makeRoom(int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for e := p.recent.Front(); e != nil; e = e.Next() {
		if s := e.Value.(*slot); s.users == 0 && s.images.cached != nil {
			p.dropLocked(s)
			break
		}
	}
	return nil
}

func (p *pool) dropLocked(s *slot) {
	delete(p.slots, s.group)
	p.recent.Remove(s.element)
	s.images.free()
}

func (p *pool) close() {
	p.mu.Lock()
	p.stop(fs.ErrClosed)
	p.mu.Unlock()
	p.running.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.slots {
		if s.users == 0 {
			p.dropLocked(s)
		}
	}
}
