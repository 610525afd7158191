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
	// judge records a score, of which more is better, and returns the one that it had to reach.
	judge(trial, step int, score float64) (cutoff float64)
}

// patient stops no trial.
type patient struct{}

func (p patient) newJudge() (judge, error)      { return p, nil }
func (patient) String() string                  { return "none" }
func (patient) limit() int                      { return 0 }
func (patient) judge(int, int, float64) float64 { return math.Inf(-1) }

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
	trials map[int]bool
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
		l.rungs = append(l.rungs, &rung{step: step, trials: map[int]bool{}})
	}
	return l, nil
}

func (l *ladder) String() string {
	return fmt.Sprintf("asha(grace %d, max %d, factor %v)", l.Grace, l.Max, l.Factor)
}

func (l *ladder) limit() int { return l.Max }

func (l *ladder) judge(trial, step int, score float64) float64 {
	for _, r := range slices.Backward(l.rungs) {
		if r.step > float64(step) || r.trials[trial] || step >= l.Max {
			continue
		}
		cutoff := quantile(r.scores, 1-1/l.Factor)
		r.trials[trial] = true
		if !math.IsNaN(score) {
			i, _ := slices.BinarySearch(r.scores, score)
			r.scores = slices.Insert(r.scores, i, score)
		}
		return cutoff
	}
	return math.Inf(-1)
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
