package tune

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/atomicfile"
)

// A search is the state that a study's trials share.
type search struct {
	dir            string
	maxSteps, keep int
	minimize       bool
	observe        func(Status)

	mu      sync.Mutex
	journal *journal
	judge   judge
	trials  map[int]*Status
	ranking []*Status // of the trials that succeeded, best first
}

// merit turns a score into one of which more is better, and back.
func (s *search) merit(score float64) float64 {
	if s.minimize {
		return -score
	}
	return score
}

func (s *search) trialDir(n int) string {
	if s.dir == "" {
		return ""
	}
	return filepath.Join(s.dir, fmt.Sprintf("trial-%04d", n))
}

func (s *search) changed(t *Status) {
	if s.observe != nil {
		s.observe(*t)
	}
}

// start returns nil if the trial has already ended.
func (s *search) start(n int, config map[string]any) (*Status, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trials[n] != nil {
		return nil, nil
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, fmt.Errorf("trial %d's settings: %w", n, err)
	}
	if err := s.journal.append(event{Event: started, Trial: n, Config: encoded}); err != nil {
		return nil, err
	}
	if dir := s.trialDir(n); dir != "" {
		if err := cmp.Or(os.RemoveAll(dir), atomicfile.MkdirAll(dir)); err != nil {
			return nil, err
		}
	}
	t := &Status{Trial: n, Config: config, State: Running}
	s.trials[n] = t
	s.changed(t)
	return t, nil
}

// report returns the reason to stop the trial, if there is one.
func (s *search) report(t *Status, score float64) (verdict string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cutoff := s.record(t, score); s.merit(score) < cutoff && t.Steps < s.maxSteps {
		verdict = fmt.Sprintf("%.4g at step %d is worse than the cutoff %.4g", score, t.Steps, s.merit(cutoff))
	}
	s.changed(t)
	return verdict, s.journal.append(event{Event: reported, Trial: t.Trial, Step: t.Steps, Score: (*number)(&score)})
}

func (s *search) record(t *Status, score float64) (cutoff float64) {
	t.Steps++
	if finite := !math.IsNaN(score) && !math.IsInf(score, 0); finite && (t.BestStep == 0 || s.merit(score) > s.merit(t.Score)) {
		t.Score, t.BestStep = score, t.Steps
	}
	return s.judge.judge(t.Trial, t.Steps, s.merit(score))
}

func (s *search) end(t *Status, verdict string, failure error) error {
	e := event{Event: ended, Trial: t.Trial, State: Finished}
	switch {
	case failure != nil:
		e.State, e.Reason = Failed, failure.Error()
	case t.BestStep == 0:
		e.State, e.Reason = Failed, "it reported no finite score"
	case verdict != "":
		e.State, e.Reason = Stopped, verdict
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The journal must hold the better trial before a worse one's folder goes.
	if err := cmp.Or(s.journal.append(e), s.journal.sync()); err != nil {
		return err
	}
	return s.settle(t, e)
}

// settle ranks a trial that has ended, and removes the folder of the one that it pushes out of the best few.
func (s *search) settle(t *Status, end event) error {
	t.State, t.Reason = end.State, end.Reason
	s.changed(t)
	if t.State == Failed || t.BestStep == 0 {
		return nil
	}
	place, _ := slices.BinarySearchFunc(s.ranking, t, func(a, b *Status) int {
		return cmp.Or(cmp.Compare(s.merit(b.Score), s.merit(a.Score)), a.Trial-b.Trial)
	})
	s.ranking = slices.Insert(s.ranking, place, t)
	if s.dir == "" || s.keep == 0 || len(s.ranking) <= s.keep {
		return nil
	}
	return os.RemoveAll(s.trialDir(s.ranking[max(place, s.keep)].Trial))
}

// replay restores the trials that ended, and their scores at each rung. If none succeeded it restores nothing,
// so that the same search can be tried again once the cause is mended.
func (s *search) replay(past []event, draw func(trial int) map[string]any) error {
	lastStart, done, succeeded := map[int]int{}, map[int]bool{}, false
	for i, e := range past {
		switch e.Event {
		case started:
			lastStart[e.Trial], done[e.Trial] = i, false
		case ended:
			done[e.Trial], succeeded = true, succeeded || e.State != Failed
		}
	}
	for i, e := range past {
		if !succeeded || !done[e.Trial] || i < lastStart[e.Trial] {
			continue
		}
		switch t := s.trials[e.Trial]; {
		case e.Event == started:
			t = &Status{Trial: e.Trial, Config: draw(e.Trial), State: Running}
			if !sameJSON(e.Config, t.Config) {
				return fmt.Errorf("the search in %s has another space: its trial %d had the settings %s", s.dir, e.Trial, e.Config)
			}
			s.trials[e.Trial] = t
		case t == nil || t.State != Running:
			return fmt.Errorf("the journal in %s is damaged: trial %d has a %q event while it is not running", s.dir, e.Trial, e.Event)
		case e.Event == reported:
			s.record(t, float64(*e.Score))
		default:
			if err := s.settle(t, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func sameJSON(text []byte, v any) bool {
	var a, b any
	encoded, err := json.Marshal(v)
	return cmp.Or(err, json.Unmarshal(text, &a), json.Unmarshal(encoded, &b)) == nil && reflect.DeepEqual(a, b)
}
