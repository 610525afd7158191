package tune

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"
)

// A search is the state that a study's trials share.
type search struct {
	dir                  string
	maxSteps, keep       int
	minimize, repeatable bool
	draw                 func(trial int, picks map[string]float64) *Draw
	observe              func(Status)

	mu       sync.Mutex
	progress sync.Cond // of any trial
	journal  *journal
	judge    judge
	tpe      *tpe // nil under other searchers
	newest   int  // the last trial that this run has looked at
	trials   map[int]*trialState
	running  []*trialState
	ranking  []*trialState // of the trials that succeeded, best first
	failed   []*trialState
}

type trialState struct {
	Status
	picks map[string]float64
}

func newSearch(j judge, draw func(int, map[string]float64) *Draw) *search {
	s := &search{judge: j, draw: draw, trials: map[int]*trialState{}}
	s.progress.L = &s.mu
	return s
}

// merit turns a score into one of which more is better, and back.
func (s *search) merit(score float64) float64 {
	if s.minimize {
		return -score
	}
	return score
}

func (s *search) changed(t *trialState) {
	if s.progress.Broadcast(); s.observe != nil {
		s.observe(t.Status)
	}
}

// next starts the lowest trial that has not run, or returns nil if all have.
func (s *search) next(total int) (*trialState, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.newest++; s.trials[s.newest] != nil; {
		s.newest++
	}
	if s.newest > total {
		return nil, nil
	}
	d := s.draw(s.newest, s.tpe.suggest(s.newest, s.ranking))
	if d.err != nil {
		return nil, d.err
	}
	t := s.add(s.newest, d)
	return t, s.begin(t)
}

func (s *search) add(n int, d *Draw) *trialState {
	t := &trialState{Status{Trial: n, Config: d.config, State: Running}, d.picks}
	s.trials[n], s.running = t, append(s.running, t)
	s.tpe.add(t, d.domains)
	return t
}

func (s *search) begin(t *trialState) error {
	config, err := json.Marshal(t.Config)
	if err != nil {
		return fmt.Errorf("trial %d's settings: %w", t.Trial, err)
	}
	if err := s.journal.append(event{Event: started, Trial: t.Trial, Config: config, Picks: t.picks}); err != nil {
		return err
	}
	if err := s.makeTrialDir(t.Trial); err != nil {
		return err
	}
	s.changed(t)
	return nil
}

func (s *search) retry(t *trialState, failure error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.judge.forget(t.Trial)
	t.Status = Status{Trial: t.Trial, Config: t.Config, State: Running, Reason: failure.Error()}
	if err := s.journal.append(event{Event: retried, Trial: t.Trial, Reason: t.Reason}); err != nil {
		return err
	}
	return s.begin(t)
}

// abandon forgets a trial that was cut short. Its folder stays if it has a score, whose checkpoint may be wanted.
func (s *search) abandon(t *trialState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.trials, t.Trial); s.keep > 0 && t.BestStep == 0 {
		_ = s.removeTrialDir(t.Trial) // or else the next run will
	}
}

// awaitEarlier waits, if t's next step will be judged, until each trial with a lower number has taken it or ended.
func (s *search) awaitEarlier(ctx context.Context, t *trialState) {
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.progress.Broadcast()
	})()
	s.mu.Lock()
	defer s.mu.Unlock()
	behind := func(other *trialState) bool { return other.Trial < t.Trial && other.Steps <= t.Steps }
	for s.judge.judges(t.Trial, t.Steps+1) && slices.ContainsFunc(s.running, behind) && ctx.Err() == nil {
		s.progress.Wait()
	}
}

// report returns the reason to stop the trial, if there is one.
func (s *search) report(t *trialState, score float64) (verdict string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cutoff := s.record(t, score); s.merit(score) < cutoff && t.Steps < s.maxSteps {
		verdict = fmt.Sprintf("%.4g at step %d is worse than the cutoff %.4g", score, t.Steps, s.merit(cutoff))
	}
	s.changed(t)
	return verdict, s.journal.append(event{Event: reported, Trial: t.Trial, Step: t.Steps, Score: (*number)(&score)})
}

func (s *search) record(t *trialState, score float64) (cutoff float64) {
	t.Steps++
	if finite := !math.IsNaN(score) && !math.IsInf(score, 0); finite && (t.BestStep == 0 || s.merit(score) > s.merit(t.Score)) {
		t.Score, t.BestStep = score, t.Steps
	}
	return s.judge.judge(t.Trial, t.Steps, s.merit(score), s.repeatable)
}

func (s *search) end(t *trialState, verdict string, failure error) error {
	e := event{Event: ended, Trial: t.Trial, State: Finished}
	switch {
	case failure != nil:
		e.State, e.Reason = Failed, failure.Error()
	case verdict != "":
		e.State, e.Reason = Stopped, verdict
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.journal.append(e); err != nil {
		return err
	}
	if err := s.journal.syncSoon(); err != nil {
		return err
	}
	if err := s.settle(t, e); err != nil {
		return err
	}
	// A trial that is still running may be the one to succeed, if it has a score or a lower number.
	hopeful := func(other *trialState) bool { return other.BestStep > 0 || other.Trial <= hopeless }
	if len(s.ranking) == 0 && len(s.failed) >= hopeless && !slices.ContainsFunc(s.running, hopeful) {
		return fmt.Errorf("the first %d trials all failed; trial %d: %s", len(s.failed), s.failed[0].Trial, s.failed[0].Reason)
	}
	return nil
}

// settle ranks a trial that has ended, and removes the folder of the one that it leaves out of the best few.
func (s *search) settle(t *trialState, end event) error {
	t.State, t.Reason = end.State, end.Reason
	s.running = slices.DeleteFunc(s.running, func(other *trialState) bool { return other == t })
	s.changed(t)
	loser := t
	if t.State == Failed || t.BestStep == 0 {
		s.failed = append(s.failed, t)
	} else {
		place, _ := slices.BinarySearchFunc(s.ranking, t, func(a, b *trialState) int {
			return cmp.Or(cmp.Compare(s.merit(b.Score), s.merit(a.Score)), a.Trial-b.Trial)
		})
		if s.ranking = slices.Insert(s.ranking, place, t); len(s.ranking) <= s.keep {
			return nil
		}
		loser = s.ranking[max(place, s.keep)]
	}
	if s.dir == "" || s.keep == 0 {
		return nil
	}
	if loser != t { // the journal must hold the better trial before a worse one's folder goes
		if err := s.journal.sync(); err != nil {
			return err
		}
	}
	return s.removeTrialDir(loser.Trial)
}
