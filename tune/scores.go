package tune

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// This file has what a search does with reports and scores. Only report, note and amend take the lock.

// report records a trial's next step, and returns the reason to stop the trial, if there is one.
func (s *search) report(t *trialState, score float64, numbers map[string]float64) (stopReason string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stopReason = s.addScore(t, score, numbers)
	s.notify(t)
	return stopReason, s.journal.append(event{
		Event:   eventReport,
		Trial:   t.Trial,
		Step:    t.Steps,
		Score:   (*number)(&score),
		Numbers: convertNumbers[number](numbers),
	})
}

// addScore counts a step of t, and returns the pruner's reason to stop it there, if it has one.
func (s *search) addScore(t *trialState, score float64, numbers map[string]float64) (stopReason string) {
	s.reported = true
	t.Steps++
	t.latest = overlay(t.latest, numbers)
	now := s.point(score, t.latest)
	better := t.BestStep == 0 || slices.Compare(now, s.point(t.Score, t.Numbers)) > 0
	if better && isFinite(score) {
		t.Score, t.BestStep, t.atBest = score, t.Steps, maps.Clone(numbers)
	}
	t.Numbers = overlay(t.latest, t.atBest)

	if len(s.others) > 0 {
		if ahead := s.pruner.recordPoint(t.Trial, t.Steps, now, s.repeatable); ahead > 0 && t.Steps < s.maxSteps {
			return fmt.Sprintf("at step %d it is behind the front, and dominated by %d", t.Steps, ahead)
		}
		return ""
	}
	if cutoff := s.pruner.record(t.Trial, t.Steps, now[0], s.repeatable); now[0] < cutoff && t.Steps < s.maxSteps {
		return fmt.Sprintf("%.4g at step %d is worse than the cutoff %.4g", score, t.Steps, s.signed(cutoff))
	}
	return ""
}

// note takes numbers that belong to no step, such as a latency that was measured after the last.
func (s *search) note(t *trialState, numbers map[string]float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.latest = overlay(t.latest, numbers)
	t.Numbers = overlay(t.latest, t.atBest)
}

// amend takes numbers of t's last step that came after its report.
func (s *search) amend(t *trialState, numbers map[string]float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.BestStep == t.Steps {
		t.atBest = overlay(t.atBest, numbers)
		t.Numbers = overlay(t.latest, t.atBest)
	}
}

// overlay returns the numbers of both maps, and of two with one name the upper. It changes neither, since an observer
// may hold them.
func overlay(lower, upper map[string]float64) map[string]float64 {
	if len(upper) == 0 {
		return lower
	}
	both := make(map[string]float64, len(lower))
	maps.Copy(both, lower)
	maps.Copy(both, upper)
	return both
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// lackedMetric returns the name of a metric of which t has no finite value, or "" if it has them all.
func (s *search) lackedMetric(t *trialState) string {
	if t.BestStep == 0 {
		return "score"
	}
	if i := slices.IndexFunc(s.point(t.Score, t.Numbers), math.IsNaN); i > 0 {
		return fmt.Sprintf("%q", s.others[i-1].Name)
	}
	return ""
}

// rank puts a trial that has ended in the ranking, or among the failed. It returns the trials that this leaves both
// outside the best s.keep and off the front: t itself, or those that t displaces.
func (s *search) rank(t *trialState) (losers []*trialState) {
	if !t.succeeded() {
		s.failed = append(s.failed, t)
		return []*trialState{t}
	}
	t.point = s.point(t.Score, t.Numbers)
	if len(s.others) > 0 {
		s.front, losers = joinFront(s.front, t)
	}
	place, _ := slices.BinarySearchFunc(s.ranking, t, compareTrials)
	s.ranking = slices.Insert(s.ranking, place, t)
	if len(s.ranking) > s.keep {
		losers = append(losers, s.ranking[max(place, s.keep)])
	}
	return slices.DeleteFunc(losers, func(loser *trialState) bool {
		place, _ := slices.BinarySearchFunc(s.ranking, loser, compareTrials)
		return place < s.keep || slices.Contains(s.front, loser)
	})
}
