package tune

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
)

// maxEarlyFailures is how many failures end a search in which nothing has succeeded.
const maxEarlyFailures = 5

// A search is the state that a study's trials share.
//
// The workers call startNext, waitForEarlier, isFirstSilent, report, note, amend, retry, abandon, succeed and fail,
// which take the lock. The other methods that use the guarded fields need it held, except in replay, before any worker.
type search struct {
	// These do not change once the search is open. Most are the Study's fields of the same name.
	goals
	dir        string
	maxSteps   int
	keep       int
	repeatable bool
	draw       func(trial int, picks map[string]float64) *Draw
	observe    func(Status)
	total      int                   // the Study's Trials
	command    func(Status) []string // if trials are commands, a trial's, as the journal has it

	mu       sync.Mutex // guards the rest
	progress sync.Cond  // signals a change in any trial
	journal  *journal
	pruner   pruner
	tpe      *tpe                // nil under other searchers
	cursor   int                 // the last trial number that startNext has considered
	trials   map[int]*trialState // those that are running or have ended, by number
	running  []*trialState
	ranking  []*trialState // those that succeeded, best first
	front    []*trialState // with several metrics, those that none dominates
	failed   []*trialState // in order of failure
	reported bool          // whether any trial has taken a step

	rerunPicks map[int]map[string]float64 // by number, of the trials that failed in an earlier run and are to run again
}

// A trialState is a search's record of a trial. Only that trial's worker changes it, and does so under the lock,
// so that worker alone may read it without.
type trialState struct {
	Status
	picks map[string]float64 // from which its settings can be drawn again; nil but under TPE

	latest map[string]float64 // the last value of each of its other numbers
	atBest map[string]float64 // the other numbers of its best report
	point  point              // once it has succeeded
}

func newSearch(p pruner, draw func(int, map[string]float64) *Draw) *search {
	s := &search{pruner: p, draw: draw, trials: map[int]*trialState{}, rerunPicks: map[int]map[string]float64{}}
	s.progress.L = &s.mu
	return s
}

// notify announces a change in t to the trials that wait for others, and to the observer.
func (s *search) notify(t *trialState) {
	s.progress.Broadcast()
	if s.observe != nil {
		s.observe(t.Status)
	}
}

// startNext starts the lowest trial that has not run, or returns nil if all have.
func (s *search) startNext() (*trialState, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cursor++
	for s.trials[s.cursor] != nil { // it ended in an earlier run
		s.cursor++
	}
	if s.cursor > s.total {
		return nil, nil
	}

	suggested, rerun := s.rerunPicks[s.cursor]
	if !rerun {
		suggested = s.tpe.suggest(s.cursor, s.ranking, s.front)
	}
	d := s.draw(s.cursor, suggested)
	if d.err != nil {
		return nil, d.err
	}
	t := s.add(s.cursor, d)
	return t, s.beginAttempt(t)
}

// add enters trial n as running, with the settings that were drawn.
func (s *search) add(n int, d *Draw) *trialState {
	t := &trialState{Status: Status{Trial: n, Config: d.config, State: Running}, picks: d.picks}
	t.flags, t.absent = d.flags, d.absent
	s.trials[n] = t
	s.running = append(s.running, t)
	s.tpe.add(t, d.domains)
	return t
}

// beginAttempt writes the start of a trial to the journal, and gives the trial an empty folder.
func (s *search) beginAttempt(t *trialState) error {
	config, err := json.Marshal(t.Config)
	if err != nil {
		return fmt.Errorf("trial %d's settings: %w", t.Trial, err)
	}
	start := event{Event: eventStart, Trial: t.Trial, Config: config, Picks: t.picks, Of: s.total}
	if s.command != nil {
		start.Command = s.command(t.Status)
	}
	if err := s.journal.append(start); err != nil {
		return err
	}
	if err := s.makeTrialDir(t.Trial); err != nil {
		return err
	}
	s.notify(t)
	return nil
}

// retry drops the scores of a trial that failed, and begins another attempt.
func (s *search) retry(t *trialState, failure error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pruner.forget(t.Trial)
	t.Reason = failure.Error()
	t.Steps, t.Score, t.BestStep = 0, 0, 0
	t.Numbers, t.latest, t.atBest = nil, nil, nil
	if err := s.journal.append(event{Event: eventRetry, Trial: t.Trial, Reason: t.Reason}); err != nil {
		return err
	}
	return s.beginAttempt(t)
}

// abandon leaves a trial that was interrupted out of the result.
// Its folder stays if it has a score, whose checkpoint may be wanted.
func (s *search) abandon(t *trialState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.trials, t.Trial)
	if s.keep > 0 && t.BestStep == 0 {
		_ = s.removeTrialDir(t.Trial) // or else the next run will
	}
}

// waitForEarlier waits, if t could be stopped at its next step, until each trial with a lower number has taken that
// step or ended. That is what makes a search repeatable. It also returns when ctx ends.
func (s *search) waitForEarlier(ctx context.Context, t *trialState) {
	behind := func(other *trialState) bool { return other.Trial < t.Trial && other.Steps <= t.Steps }
	s.waitWhile(ctx, func() bool {
		return s.pruner.mayStop(t.Trial, t.Steps+1) && slices.ContainsFunc(s.running, behind)
	})
}

// isFirstSilent reports whether no trial has reported, and all before t have ended.
// While one of those runs and may yet report, it waits.
func (s *search) isFirstSilent(ctx context.Context, t *trialState) (first bool) {
	earlier := func(other *trialState) bool { return other.Trial < t.Trial }
	s.waitWhile(ctx, func() bool {
		first = !s.reported
		return first && slices.ContainsFunc(s.running, earlier)
	})
	return first && ctx.Err() == nil
}

// waitWhile waits as long as a condition holds, which it checks under the lock, or until ctx ends.
func (s *search) waitWhile(ctx context.Context, condition func() bool) {
	stop := context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.progress.Broadcast()
	})
	defer stop()

	s.mu.Lock()
	defer s.mu.Unlock()
	for condition() && ctx.Err() == nil {
		s.progress.Wait()
	}
}

// succeed ends a trial that has a score: as Stopped if there is a reason, and else as Finished.
func (s *search) succeed(t *trialState, stopReason string) error {
	if stopReason != "" {
		return s.end(t, Stopped, stopReason)
	}
	return s.end(t, Finished, "")
}

// fail ends a trial as Failed. Like succeed, it returns an error only if the whole search must end.
func (s *search) fail(t *trialState, failure error) error {
	return s.end(t, Failed, failure.Error())
}

// end takes the lock, and does the work of succeed and fail.
func (s *search) end(t *trialState, state State, reason string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := event{Event: eventEnd, Trial: t.Trial, State: state, Reason: reason, Numbers: convertNumbers[number](t.Numbers)}
	if err := s.journal.append(e); err != nil {
		return err
	}
	if err := s.journal.syncIfDue(); err != nil {
		return err
	}
	if err := s.markEnded(t, state, reason); err != nil {
		return err
	}
	return s.checkEarlyFailures()
}

// checkEarlyFailures returns an error if the first trials have all failed, which suggests that every trial would.
func (s *search) checkEarlyFailures() error {
	if len(s.ranking) > 0 || len(s.failed) < maxEarlyFailures {
		return nil
	}
	for _, t := range s.running {
		if t.BestStep > 0 || t.Trial <= maxEarlyFailures { // it may be the one to succeed
			return nil
		}
	}
	first := s.failed[0]
	return fmt.Errorf("the first %d trials all failed; trial %d: %s", len(s.failed), first.Trial, first.Reason)
}

// markEnded gives a trial its final state, ranks it, and removes the folder of any trial that this leaves outside
// the best s.keep and off the front.
func (s *search) markEnded(t *trialState, state State, reason string) error {
	t.State, t.Reason = state, reason
	s.running = slices.DeleteFunc(s.running, func(other *trialState) bool { return other == t })
	s.notify(t)

	losers := s.rank(t)
	if s.dir == "" || s.keep == 0 {
		return nil
	}
	for _, loser := range losers {
		if loser != t { // the journal must hold the better trial before a worse one's folder goes
			if err := s.journal.sync(); err != nil {
				return err
			}
		}
		if err := s.removeTrialDir(loser.Trial); err != nil {
			return err
		}
	}
	return nil
}
