package tune

import (
	"context"
	"fmt"
	"iter"
	"maps"
)

// A Trial is one run of the objective. One goroutine uses it at a time.
type Trial[P any] struct {
	Number int // from 1
	Params P
	Seed   uint64 // for the objective's own randomness
	Dir    string // an empty folder of its own, if the Study has a Dir

	ctx     context.Context
	search  *search
	status  *Status
	verdict string // why the scheduler stopped it
	err     error  // from the journal
}

// Steps counts from 1. It ends at the last step, when the scheduler stops this trial, or when the search is cancelled.
func (t *Trial[P]) Steps() iter.Seq[int] {
	return func(yield func(int) bool) {
		for step := 1; step <= t.search.maxSteps && !t.over() && yield(step); step++ {
		}
	}
}

func (t *Trial[P]) over() bool {
	return t.verdict != "" || t.status.Steps >= t.search.maxSteps || t.err != nil || t.ctx.Err() != nil
}

// Report records the score of the next step, unless the steps have ended. It returns whether that is the trial's
// best so far, which is the moment to keep a checkpoint. A trial scores its best finite report.
func (t *Trial[P]) Report(score float64) (best bool) {
	if t.over() {
		return false
	}
	t.verdict, t.err = t.search.report(t.status, score)
	return t.status.BestStep == t.status.Steps
}

func (t *Trial[P]) call(objective func(context.Context, *Trial[P]) error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return objective(t.ctx, t)
}

// Config returns a copy of the trial's settings, by name.
func (t *Trial[P]) Config() map[string]any { return maps.Clone(t.status.Config) }
