package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// A step is work whose units can be done in any order, by any worker, with the same result.
type step struct {
	// size returns the number of units, and about how many multiply-adds each is worth.
	size func(rows int) (units, cost int)
	run  func(worker, lo, hi int)
	// buckets is how many gradient buckets are complete after this step.
	buckets int
}

// grain is the least work, in multiply-adds, that pays for moving its data to another core.
const grain = 1 << 20

// A team is the goroutine that runs a plan, which is worker 0, and its persistent helpers.
type team struct {
	sleepers []sleeper
	helpers  sync.WaitGroup
	closed   atomic.Bool

	// These are set before unclaimed is, and stay until unfinished falls to zero.
	step          *step
	units, pieces int

	// unclaimed holds a range of pieces in its two halves. Worker 0 takes from the low end and helpers from the
	// high one, so that a worker tends to get the same rows in step after step.
	unclaimed  atomic.Uint64
	unfinished atomic.Int32
}

func newTeam(size int) *team {
	t := &team{sleepers: make([]sleeper, size)}
	for i := range t.sleepers {
		t.sleepers[i].alarm = make(chan struct{}, 1)
	}
	for i := 1; i < size; i++ {
		t.helpers.Go(func() { t.help(i) })
	}
	return t
}

func (t *team) run(s *step, rows int) {
	units, cost := s.size(rows)
	workers := len(t.sleepers)
	pieces := min(units, units*cost/grain, 4*workers)
	if workers == 1 || pieces <= 1 {
		s.run(0, 0, units)
		return
	}
	t.step, t.units, t.pieces = s, units, pieces
	t.unfinished.Store(int32(pieces))
	t.unclaimed.Store(uint64(pieces) << 32)
	for i := 1; i < min(workers, pieces); i++ {
		t.sleepers[i].wake()
	}
	t.work(0)
	t.sleepers[0].await(func() bool { return t.unfinished.Load() == 0 })
}

func (t *team) help(worker int) {
	for !t.closed.Load() {
		t.work(worker)
		t.sleepers[worker].await(func() bool {
			r := t.unclaimed.Load()
			return uint32(r) != uint32(r>>32) || t.closed.Load()
		})
	}
}

func (t *team) work(worker int) {
	for {
		r := t.unclaimed.Load()
		lo, hi := int(uint32(r)), int(r>>32)
		if lo == hi {
			return
		}
		piece, rest := lo, r+1
		if worker > 0 {
			piece, rest = hi-1, r-1<<32
		}
		if t.unclaimed.CompareAndSwap(r, rest) {
			t.step.run(worker, piece*t.units/t.pieces, (piece+1)*t.units/t.pieces)
			if t.unfinished.Add(-1) == 0 {
				t.sleepers[0].wake()
			}
		}
	}
}

func (t *team) close() {
	t.closed.Store(true)
	for i := range t.sleepers {
		t.sleepers[i].wake()
	}
	t.helpers.Wait()
}

// A sleeper waits for a condition. It spins at first, since the next step is usually microseconds away.
type sleeper struct {
	asleep atomic.Bool
	alarm  chan struct{}
	_      [48]byte // keeps each sleeper to a cache line
}

func (s *sleeper) await(ready func() bool) {
	const spins, spinsPerYield = 1 << 17, 1 << 12
	for i := 1; !ready(); i++ {
		if i >= spins {
			s.asleep.Store(true)
			if !ready() {
				<-s.alarm
			}
			s.asleep.Store(false)
		} else if i%spinsPerYield == 0 {
			runtime.Gosched()
		}
	}
}

// wake is called after making the condition true.
func (s *sleeper) wake() {
	if s.asleep.Load() {
		select {
		case s.alarm <- struct{}{}:
		default:
		}
	}
}
