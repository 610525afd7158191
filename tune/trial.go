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

	ctx    context.Context
	timer  pausableTimer // ends ctx at the Study's Timeout
	search *search
	state  *trialState

	stopReason string // why the scheduler stopped it, if it did
	cause      error  // why ctx ended, if that cut the trial short
	outputTail string // the end of a command's output, worded to follow the reason for a failure
	fatal      error  // an error that ends the whole search
}

// Steps counts from 1. It ends at the last step, when the scheduler stops this trial, or when its context ends.
func (t *Trial[P]) Steps() iter.Seq[int] {
	return func(yield func(int) bool) {
		for step := 1; step <= t.search.maxSteps; step++ {
			if t.checkDone() || !yield(step) {
				return
			}
		}
	}
}

// checkDone reports whether the trial may take no more steps.
// If that is only because its context has ended, it records the cause.
func (t *Trial[P]) checkDone() bool {
	if t.stopReason != "" || t.state.Steps >= t.search.maxSteps || t.fatal != nil {
		return true
	}
	t.cause = context.Cause(t.ctx)
	return t.cause != nil
}

// Report records the score of the next step, unless the steps have ended. It returns whether that is the trial's
// best so far, which is the moment to keep a checkpoint. A trial scores its best finite report.
func (t *Trial[P]) Report(score float64) (best bool) { return t.ReportWith(score, nil) }

// ReportWith is like Report, and also records other numbers of the step, by name. The study's Others are among those.
func (t *Trial[P]) ReportWith(score float64, numbers map[string]float64) (best bool) {
	if t.search.repeatable && !t.checkDone() {
		t.timer.pause()
		t.search.waitForEarlier(t.ctx, t.state)
		t.timer.resume()
	}
	if t.checkDone() {
		return false
	}
	t.stopReason, t.fatal = t.search.report(t.state, score, numbers)
	return t.state.BestStep == t.state.Steps
}

// Config returns a copy of the trial's settings, by name.
func (t *Trial[P]) Config() map[string]any { return maps.Clone(t.state.Config) }

// call runs the objective under a timeout, unless that is 0, and turns a panic into an error.
func (t *Trial[P]) call(ctx context.Context, timeout time.Duration, objective objectiveFunc[P]) (err error) {
	if timeout > 0 {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		t.timer.start(timeout, func() { cancel(errTimeout) })
		defer t.timer.stop()
	}
	t.ctx = ctx

	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
		// An error is put down to the end of the context even if all steps were taken. A success is not.
		if err != nil {
			t.cause = context.Cause(ctx)
		} else {
			t.checkDone()
		}
	}()
	return objective(ctx, t)
}

// A pausableTimer counts down a trial's time, but not while the trial waits for a machine or for other trials.
// Pauses may overlap, and come from any goroutine. If the timer was never started, they do nothing.
type pausableTimer struct {
	mu        sync.Mutex
	timer     *time.Timer
	remaining time.Duration // as of resumed
	resumed   time.Time
	pauses    int // those in progress
}

// start arranges to call expire once the timer has run for d. It must come before any pause.
func (p *pausableTimer) start(d time.Duration, expire func()) {
	p.remaining = d
	p.resumed = time.Now()
	p.timer = time.AfterFunc(d, expire)
}

// stop ends a timer that was started.
func (p *pausableTimer) stop() { p.timer.Stop() }

func (p *pausableTimer) pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pauses++
	if p.pauses == 1 && p.timer != nil {
		p.timer.Stop()
		p.remaining -= time.Since(p.resumed)
	}
}

func (p *pausableTimer) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pauses--
	if p.pauses == 0 && p.timer != nil {
		p.resumed = time.Now()
		p.timer.Reset(p.remaining)
	}
}
