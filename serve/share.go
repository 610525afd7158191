package serve

// The models of a server share its cores and memory, and one that is flooded must not hold up the others.
//
// Go's scheduler gives each runnable goroutine its turn of 10 ms or more. So a model's requests queue among themselves
// for all work that is not brief, and few of its goroutines are runnable however many requests it has: its workers,
// one for each of its slots, and those that decode large images.

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// briefBytes is the largest body or output that is allocated, parsed or encoded without a slot.
	briefBytes = 64 << 10
	// largePixels is the size above which an image counts against the server's budget, which is maxPixels.
	largePixels = 1 << 22
	// guaranteedBytes is the memory that a model's requests may take even when the server's is full.
	guaranteedBytes = 16 << 20
)

// cores returns how many goroutines can compute at once. A GOMAXPROCS above that leaves threads for brief requests.
func cores() int { return min(runtime.GOMAXPROCS(0), runtime.NumCPU()) }

// acquireFor takes n of a semaphore, unless the job expires first.
func acquireFor(j *job, s *semaphore.Weighted, n int64) error {
	if err := j.expired(time.Now()); err != nil {
		return err
	}
	if s.TryAcquire(n) { // which needs no timer
		return nil
	}
	ctx, cancel := context.WithDeadline(j.ctx, j.deadline)
	defer cancel()
	return s.Acquire(ctx, n)
}

// inSlot calls do while it holds one of the model's slots, of which there is one for each core.
func (h *Handler) inSlot(j *job, do func() error) error {
	if j.hasSlot {
		return do()
	}
	if err := acquireFor(j, h.slots, 1); err != nil {
		return err
	}
	j.hasSlot = true
	defer func() {
		j.hasSlot = false
		h.slots.Release(1)
	}()
	return do()
}

// process calls do, which allocates, parses or encodes so many bytes. Unless that is brief, it waits for a slot.
func (h *Handler) process(j *job, bytes int, do func() error) error {
	if bytes <= briefBytes {
		return do()
	}
	return h.inSlot(j, do)
}

// decode calls do, which decodes an image of so many pixels, once there is room for that.
// A small image never waits for a large one.
func (h *Handler) decode(j *job, pixels int, do func() error) error {
	if pixels <= largePixels {
		return h.inSlot(j, do)
	}

	// Each model has one image at a time in line for the budget, so the models take turns.
	if err := acquireFor(j, h.largeTurn, 1); err != nil {
		return err
	}
	cost := int64(max(pixels, maxPixels/cores())) // no more run at once than there are cores
	err := acquireFor(j, h.largePixels, cost)
	h.largeTurn.Release(1)
	if err != nil {
		return err
	}
	defer h.largePixels.Release(cost)
	return do()
}
