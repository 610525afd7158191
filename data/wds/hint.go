package wds

import (
	"fmt"
	"slices"
)

// hint keeps the shards of now open, and fetches as many of next as fit beside them.
func (s *shelf) hint(now, next []int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return errClosed
	}
	for _, number := range slices.Concat(now, next) {
		if number < 0 || number >= len(s.shards) {
			return fmt.Errorf("there is no shard %d among %d", number, len(s.shards))
		}
	}
	var distinct []int
	for _, number := range now {
		if !slices.Contains(distinct, number) {
			distinct = append(distinct, number)
		}
	}
	spare, err := s.spareRoom(distinct)
	if err != nil {
		return err
	}
	s.now, s.next = distinct, nil
	for _, number := range next {
		if spare -= s.room(number); spare < 0 || len(s.next) == maxIdle/2 {
			break
		}
		s.next = append(s.next, number)
	}
	s.nowQueue, s.nextQueue = s.now, s.next
	for _, sl := range s.slots {
		s.sweepLater(sl)
	}
	s.startHinted()
	return nil
}

// spareRoom returns what the cache has left when it holds some shards.
func (s *shelf) spareRoom(numbers []int) (int64, error) {
	var needed int64
	for _, number := range numbers {
		needed += s.room(number)
	}
	cache := s.loader.cache
	if needed > cache.Limit {
		return 0, cache.TooSmall(needed, fmt.Sprintf("the %d shards that are read at once", len(numbers)))
	}
	return cache.Limit - needed, nil
}

// room returns what a shard takes in the cache, or the least that it might.
func (s *shelf) room(number int) int64 {
	if size, ok := s.cached[number]; ok || s.shards[number].kind == local {
		return size
	}
	return s.shards[number].size
}

// startHinted opens the shards that are needed now, and once they are open, those that follow.
func (s *shelf) startHinted() {
	start := func(queue []int) []int {
		for ; len(queue) > 0 && s.opening < maxAhead && s.ctx.Err() == nil; queue = queue[1:] {
			s.slot(queue[0])
		}
		return queue
	}
	if s.nowQueue = start(s.nowQueue); len(s.nowQueue) == 0 && !slices.ContainsFunc(s.now, s.isOpening) {
		s.nextQueue = start(s.nextQueue)
	}
}

// makeRoom lets go of a shard in the cache for the sake of one that is needed more, and takes at least size bytes.
func (s *shelf) makeRoom(needy *slot, size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cached[needy.number] = max(size, s.room(needy.number))
	stray := s.unhinted(needy)
	if stray && needy.readers == 0 {
		return errNoRoom
	} else if _, err := s.spareRoom(s.now); err != nil && !stray { // sizes that no index gave have come to light
		return err
	}
	for _, dispensable := range []func(*slot) bool{
		func(sl *slot) bool { return s.unhinted(sl) && !slices.Contains(s.next, sl.number) },
		s.unhinted,
		func(*slot) bool { return stray }, // a read counts for more than a hint
	} {
		if s.closeOldest(func(sl *slot) bool { return sl.cached > 0 && dispensable(sl) }) {
			break
		}
	}
	return nil
}
