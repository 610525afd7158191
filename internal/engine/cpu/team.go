package cpu

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// A step is work whose units can be done in any order, by any worker, with the same result.
type step struct {
	// size returns the number of units, and about how many multiply-adds each is worth.
	size func(rows int) (units, cost int)
	run  func(worker, lo, hi int)
	// lead, if set, replaces those. The plan's own goroutine runs it, even if there are no rows.
	lead func() error
	// each, if not zero, says that a unit is a pixel of this layout, and reads only that pixel of any value like it.
	each layout
}

// grain is the least work, in multiply-adds, that pays for moving its data to another core.
const grain = 1 << 20

// fineGrain is the same where each worker has the data already, from the step before.
const fineGrain = 1 << 17

// A team is the goroutine that runs a plan, which is worker 0, and its persistent helpers.
type team struct {
	sleepers []sleeper
	shares   []share
	helpers  sync.WaitGroup
	closed   atomic.Bool
	least    int // work that a step must have for each of two workers, to be shared

	// These are set before the shares are, and stay until unfinished falls to zero.
	step          *step
	units, pieces int

	unfinished atomic.Int32
	panicked   atomic.Pointer[string] // what a piece of the step panicked with, and where
}

// A share holds a range of unclaimed pieces, in its two halves. Its worker takes from the low end, and so goes
// through memory in order, and tends to get the same rows in step after step. Idle workers take from the high end.
type share struct {
	atomic.Uint64
	_ [56]byte // keeps each to a cache line
}

func (s *share) claim(low bool) (piece int, ok bool) {
	for {
		r := s.Load()
		lo, hi := int(uint32(r)), int(r>>32)
		switch {
		case lo == hi:
			return 0, false
		case low && s.CompareAndSwap(r, r+1):
			return lo, true
		case !low && s.CompareAndSwap(r, r-1<<32):
			return hi - 1, true
		}
	}
}

func newTeam(size, least int) *team {
	t := &team{least: least, sleepers: make([]sleeper, size), shares: make([]share, size)}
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
	pieces := min(units, units*cost/t.least, roundUp(max(1, units*cost/grain), workers), 16*workers)
	if workers == 1 || pieces <= 1 {
		s.run(0, 0, units)
		return
	}
	t.step, t.units, t.pieces = s, units, pieces
	t.unfinished.Store(int32(pieces))
	workers = min(workers, pieces)
	for i := range workers {
		t.shares[i].Store(uint64((i+1)*pieces/workers)<<32 | uint64(i*pieces/workers))
		t.sleepers[i].wake()
	}
	t.work(0)
	t.sleepers[0].await(func() bool { return t.unfinished.Load() == 0 })
	if t.panicked.Load() != nil {
		panic(*t.panicked.Swap(nil))
	}
}

// runPiece keeps a panic for the plan's own goroutine to raise, once no worker is busy. Its caller can recover there.
func (t *team) runPiece(worker, piece int) {
	defer func() {
		if cause := recover(); cause != nil {
			t.panicked.Store(new(fmt.Sprintf("%v\n\n%s", cause, debug.Stack())))
		}
	}()
	t.step.run(worker, piece*t.units/t.pieces, (piece+1)*t.units/t.pieces)
}

func (t *team) help(worker int) {
	for !t.closed.Load() {
		t.work(worker)
		t.sleepers[worker].await(func() bool {
			r := t.shares[worker].Load()
			return uint32(r) != uint32(r>>32) || t.closed.Load()
		})
	}
}

func (t *team) work(worker int) {
	for i := range t.shares {
		s := &t.shares[(worker+i)%len(t.shares)]
		for piece, ok := s.claim(i == 0); ok; piece, ok = s.claim(i == 0) {
			t.runPiece(worker, piece)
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
