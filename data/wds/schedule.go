package wds

// This file is the receiving end of [Dataset.Prefetch]. It predicts nothing and reads no sample: the data loader, which
// knows the order, says which shards come next. What is decided here is when those are opened, and which shard gives
// way when the cache is full.

import (
	"fmt"
	"slices"
)

const (
	maxOpening  = 16          // the schedule starts no shard while this many are being opened; a reader still does
	maxUpcoming = maxIdle / 2 // upcoming shards count as idle, so they must leave room for others
)

// schedule replaces the pool's schedule. It pins the shards of now, which are opened first and stay open, and queues
// as many of next as fit beside them in the cache. It does not wait.
func (p *pool) schedule(now, next []int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return errClosed
	}
	for _, number := range slices.Concat(now, next) {
		if number < 0 || number >= len(p.shards) {
			return fmt.Errorf("there is no shard %d among %d", number, len(p.shards))
		}
	}

	var pinned []int
	for _, number := range now {
		if !slices.Contains(pinned, number) {
			pinned = append(pinned, number)
		}
	}
	spare, err := p.spareSpaceLocked(pinned)
	if err != nil {
		return err
	}
	var upcoming []int
	for _, number := range next {
		spare -= p.cacheSizeLocked(number)
		if spare < 0 || len(upcoming) == maxUpcoming {
			break
		}
		upcoming = append(upcoming, number)
	}

	p.pinned, p.pinnedQueue = pinned, pinned
	p.upcoming, p.upcomingQueue = upcoming, upcoming
	for _, s := range p.slots { // some may have been unpinned
		p.armSweeperLocked(s)
	}
	p.startScheduledLocked()
	return nil
}

// spareSpaceLocked returns the bytes that the cache has left when it holds some shards, or an error if it cannot.
func (p *pool) spareSpaceLocked(numbers []int) (int64, error) {
	var needed int64
	for _, number := range numbers {
		needed += p.cacheSizeLocked(number)
	}
	cache := p.opener.cache
	if needed > cache.Limit {
		return 0, cache.TooSmall(needed, fmt.Sprintf("the %d shards that are read at once", len(numbers)))
	}
	return cache.Limit - needed, nil
}

// cacheSizeLocked returns the bytes that a shard takes in the cache. Until it has been opened that is an estimate:
// its size as stored, or 0 for a local shard, which may be read in place.
func (p *pool) cacheSizeLocked(number int) int64 {
	if size, ok := p.cacheSizes[number]; ok {
		return size
	}
	if p.shards[number].kind == kindLocal {
		return 0
	}
	return p.shards[number].size
}

// startScheduledLocked starts to open the pinned shards and, once none of those is still being opened, the upcoming
// ones, which would otherwise compete with them for the network. It is called again as each opening ends.
func (p *pool) startScheduledLocked() {
	p.pinnedQueue = p.startLocked(p.pinnedQueue)
	if len(p.pinnedQueue) == 0 && !slices.ContainsFunc(p.pinned, p.isOpeningLocked) {
		p.upcomingQueue = p.startLocked(p.upcomingQueue)
	}
}

// startLocked starts to open shards from the front of a queue, within maxOpening, and returns the rest.
func (p *pool) startLocked(queue []int) []int {
	for len(queue) > 0 && p.opening < maxOpening && p.ctx.Err() == nil {
		p.slotLocked(queue[0])
		queue = queue[1:]
	}
	return queue
}

// freeSpace is called while the fetch for a slot needs size bytes and the cache is full. It closes one idle shard that
// matters less, if there is one, so that the cache can evict it. An error ends the fetch.
func (p *pool) freeSpace(fetching *slot, size int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cacheSizes[fetching.number] = max(size, p.cacheSizeLocked(fetching.number))

	pinned := !p.unpinnedLocked(fetching)
	if pinned {
		// The index may have given no sizes, so schedule could not tell that the pinned shards do not fit.
		if _, err := p.spareSpaceLocked(p.pinned); err != nil {
			return err
		}
	} else if fetching.readers == 0 {
		return errNoSpace
	}

	// Close a shard that is not scheduled, or else an upcoming one, or else a pinned one. The last is only for the sake
	// of an unpinned shard that a reader is already waiting for.
	for _, expendable := range []func(*slot) bool{
		func(s *slot) bool { return p.unpinnedLocked(s) && !slices.Contains(p.upcoming, s.number) },
		p.unpinnedLocked,
		func(*slot) bool { return !pinned },
	} {
		if p.closeOldestLocked(func(s *slot) bool { return s.cacheSize > 0 && expendable(s) }) {
			break
		}
	}
	return nil
}
