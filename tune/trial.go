package tune

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"sync"
	"time"
)

// A Trial is one run of the objective. One goroutine uses it at a time.
type Trial[P any] struct {
	Number int // from 1
	Params P
	Seed   uint64 // for the objective's own randomness
	Dir    string // an empty folder of its own, if the Study has a Dir

	ctx       context.Context
	clock     clock
	search    *search
	state     *trialState
	verdict   string // why the scheduler stopped it
	cause     error  // why its context ended, if that cut it short
	lastWords string // of a command
	err       error  // which ends the search
}

// Steps counts from 1. It ends at the last step, when the scheduler stops this trial, or when its context ends.
func (t *Trial[P]) Steps() iter.Seq[int] {
	return func(yield func(int) bool) {
		for step := 1; step <= t.search.maxSteps && !t.over() && yield(step); step++ {
		}
	}
}

func (t *Trial[P]) over() bool {
	if t.verdict != "" || t.state.Steps >= t.search.maxSteps || t.err != nil {
		return true
	}
	t.cause = context.Cause(t.ctx)
	return t.cause != nil
}

// Report records the score of the next step, unless the steps have ended. It returns whether that is the trial's
// best so far, which is the moment to keep a checkpoint. A trial scores its best finite report.
func (t *Trial[P]) Report(score float64) (best bool) {
	if t.search.repeatable && !t.over() {
		t.clock.pause()
		t.search.awaitEarlier(t.ctx, t.state)
		t.clock.resume()
	}
	if t.over() {
		return false
	}
	t.verdict, t.err = t.search.report(t.state, score)
	return t.state.BestStep == t.state.Steps
}

// Config returns a copy of the trial's settings, by name.
func (t *Trial[P]) Config() map[string]any { return maps.Clone(t.state.Config) }

func (t *Trial[P]) call(ctx context.Context, timeout time.Duration, objective func(context.Context, *Trial[P]) error) (err error) {
	var cancel context.CancelCauseFunc
	if t.ctx = ctx; timeout > 0 {
		t.ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		t.clock.left, t.clock.since, t.clock.timer = timeout, time.Now(), time.AfterFunc(timeout, func() { cancel(errTimeout) })
		defer t.clock.timer.Stop()
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		if t.over(); err != nil {
			t.cause = context.Cause(t.ctx)
		}
	}()
	return objective(t.ctx, t)
}

// A clock counts down a trial's time, but not while the trial waits for a machine or for other trials.
type clock struct {
	mu     sync.Mutex
	timer  *time.Timer // nil if there is no timeout
	left   time.Duration
	since  time.Time
	pauses int
}

func (c *clock) pause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses++; c.pauses == 1 && c.timer != nil {
		c.timer.Stop()
		c.left -= time.Since(c.since)
	}
}

func (c *clock) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses--; c.pauses == 0 && c.timer != nil {
		c.since = time.Now()
		c.timer.Reset(c.left)
	}
}
