package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"
)

// The causes with which the Study's Budget and Timeout end a context.
var (
	errBudget  = errors.New("the search's time ran out")
	errTimeout = errors.New("it timed out")
)

// An objectiveFunc runs one attempt at a trial.
type objectiveFunc[P any] func(context.Context, *Trial[P]) error

// run runs the trials that a search lacks, on Parallel workers. An error of any worker stops them all.
func (s Study[P]) run(ctx context.Context, search *search, objective objectiveFunc[P]) (Result[P], error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if s.Budget > 0 {
		budget := time.AfterFunc(s.Budget, func() { cancel(errBudget) })
		defer budget.Stop()
	}

	parallel := cmp.Or(s.Parallel, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for range min(parallel, s.Trials) {
		workers.Go(func() {
			if err := s.work(ctx, search, objective); err != nil {
				cancel(err)
			}
		})
	}
	workers.Wait()

	if err := context.Cause(ctx); err != nil && err != errBudget {
		return Result[P]{}, err
	}
	return s.result(search)
}

// work runs one trial after another, until none is left or ctx ends.
func (s Study[P]) work(ctx context.Context, search *search, objective objectiveFunc[P]) error {
	for ctx.Err() == nil {
		state, err := search.startNext()
		if err != nil {
			return err
		}
		if state == nil {
			break
		}
		if err := s.runTrial(ctx, search, state, objective); err != nil {
			return err
		}
	}
	return nil
}

// runTrial attempts a trial until it succeeds, is cut short, or has no retries left.
// It returns an error only if the whole search cannot go on.
func (s Study[P]) runTrial(ctx context.Context, search *search, state *trialState, objective objectiveFunc[P]) error {
	for attempt := 0; ; attempt++ {
		t := &Trial[P]{
			Number: state.Trial,
			Seed:   trialSeed(s.Seed, state.Trial),
			Dir:    search.trialDir(state.Trial),
			search: search,
			state:  state,
		}
		t.Params, _ = s.draw(state.Trial, state.picks)
		failure := t.call(ctx, s.Timeout, objective)

		lacked := search.lackedMetric(state)
		pruned := t.stopReason != "" && failure == nil
		switch {
		case t.fatal != nil:
			return t.fatal
		case t.cause != nil && !pruned:
			return s.endCutShort(t)
		case failure == nil && lacked != "":
			return search.fail(state, fmt.Errorf("it reported no finite %s%s", lacked, t.outputTail))
		case failure == nil:
			return search.succeed(state, t.stopReason)
		case attempt == s.Retries:
			return search.fail(state, failure)
		}
		if err := search.retry(state, failure); err != nil {
			return err
		}
	}
}

// endCutShort deals with a trial whose context ended first. One that ran out of time keeps any score that it has.
// One that was interrupted stays unfinished in the journal, so that the next run repeats it.
func (s Study[P]) endCutShort(t *Trial[P]) error {
	scored := t.state.BestStep > 0
	switch {
	case t.cause == errTimeout && scored:
		return t.search.succeed(t.state, fmt.Sprintf("%v after %v", errTimeout, s.Timeout))
	case t.cause == errTimeout:
		return t.search.fail(t.state, fmt.Errorf("%w after %v%s", errTimeout, s.Timeout, t.outputTail))
	case t.cause == errBudget && scored:
		return t.search.succeed(t.state, errBudget.Error())
	}
	t.search.abandon(t.state)
	return nil
}
