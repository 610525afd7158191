package tune

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A Scheduler decides which trials to stop early. [ASHA] is one.
type Scheduler interface {
	newJudge() (judge, error)
}

// A judge is a scheduler's state in one search. Its String goes in the journal.
type judge interface {
	fmt.Stringer
	// limit returns the most steps that a trial may take, or 0.
	limit() int
	// judges reports whether a trial can be stopped at a step.
	judges(trial, step int) bool
	// judge records a score, of which more is better, and returns the one that it had to reach.
	// If it is repeatable, only the trials with lower numbers count.
	judge(trial, step int, score float64, repeatable bool) (cutoff float64)
	// forget drops the scores of a trial that begins again.
	forget(trial int)
}

// patient stops no trial.
type patient struct{}

func (p patient) newJudge() (judge, error)            { return p, nil }
func (patient) String() string                        { return "none" }
func (patient) limit() int                            { return 0 }
func (patient) judge(int, int, float64, bool) float64 { return math.Inf(-1) }
func (patient) judges(int, int) bool                  { return false }
func (patient) forget(int)                            {}

// ASHA is asynchronous successive halving, with the rule and the defaults of Ray Tune's ASHAScheduler.
//
// There are rungs at steps Grace, Grace × Factor, Grace × Factor², and so on. A trial that reaches one is
// stopped if it scores below the (1 − 1/Factor) quantile of the trials that got there before it.
type ASHA struct {
	Grace  int     // the first rung; 0 means 1
	Max    int     // the last step; 0 means 100
	Factor float64 // at least 1.01; 0 means 4
}

type rung struct {
	step   float64
	scores []float64 // in order, without NaNs
	trials map[int]float64
	last   int // the highest of those
}

type ladder struct {
	ASHA
	rungs []*rung
}

func (a ASHA) newJudge() (judge, error) {
	l := &ladder{ASHA: ASHA{cmp.Or(a.Grace, 1), cmp.Or(a.Max, 100), cmp.Or(a.Factor, 4)}}
	if l.Grace < 1 || l.Max < l.Grace || !(l.Factor >= 1.01) {
		return nil, fmt.Errorf("expected 1 ≤ grace ≤ max and a factor of at least 1.01, found %v", l)
	}
	for step := float64(l.Grace); step < float64(l.Max); step *= l.Factor {
		l.rungs = append(l.rungs, &rung{step: step, trials: map[int]float64{}})
	}
	return l, nil
}

func (l *ladder) String() string {
	return fmt.Sprintf("asha(grace %d, max %d, factor %v)", l.Grace, l.Max, l.Factor)
}

func (l *ladder) limit() int { return l.Max }

// rung returns the highest that a trial has reached and is not yet on, or nil.
func (l *ladder) rung(trial, step int) *rung {
	for _, r := range slices.Backward(l.rungs) {
		if _, on := r.trials[trial]; !on && r.step <= float64(step) && step < l.Max {
			return r
		}
	}
	return nil
}

func (l *ladder) judges(trial, step int) bool { return l.rung(trial, step) != nil }

func (l *ladder) judge(trial, step int, score float64, repeatable bool) float64 {
	r := l.rung(trial, step)
	if r == nil {
		return math.Inf(-1)
	}
	rivals := r.scores
	if repeatable && r.last > trial { // as after a kill, or a retry
		rivals = slices.Clone(rivals)
		for later := trial + 1; later <= r.last; later++ {
			rivals = r.without(rivals, later)
		}
	}
	cutoff := quantile(rivals, 1-1/l.Factor)
	if r.trials[trial], r.last = score, max(r.last, trial); !math.IsNaN(score) {
		i, _ := slices.BinarySearch(r.scores, score)
		r.scores = slices.Insert(r.scores, i, score)
	}
	return cutoff
}

// without removes a trial's score, if it has one, from some that are in order.
func (r *rung) without(scores []float64, trial int) []float64 {
	score, on := r.trials[trial]
	if i, found := slices.BinarySearch(scores, score); on && found {
		return slices.Delete(scores, i, i+1)
	}
	return scores
}

func (l *ladder) forget(trial int) {
	for _, r := range l.rungs {
		r.scores = r.without(r.scores, trial)
		delete(r.trials, trial)
	}
}

// quantile interpolates as NumPy does, from the nearer neighbour.
func quantile(sorted []float64, q float64) float64 {
	if len(sorted) == 0 {
		return math.Inf(-1)
	}
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	if part >= 0.5 {
		return above - (above-below)*(1-part)
	}
	return below + (above-below)*part
}
