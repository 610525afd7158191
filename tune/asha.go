package tune

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// A Scheduler decides which trials to stop early. [ASHA] is one.
type Scheduler interface {
	newPruner() (pruner, error)
}

// A pruner is a scheduler's state in one search. To a pruner, a higher score is always better.
type pruner interface {
	// String describes the scheduler in the journal's header. It must never change, or stored searches are refused.
	String() string
	// maxSteps returns the most steps that a trial may take, or 0 if there is no limit.
	maxSteps() int
	// mayStop reports whether a trial can be stopped at a step.
	mayStop(trial, step int) bool
	// record takes a trial's score at a step, and returns the cutoff below which the trial should stop.
	// If repeatable is set, only trials with lower numbers count towards the cutoff.
	record(trial, step int, score float64, repeatable bool) (cutoff float64)
	// recordPoint is record for several metrics. It returns how many trials dominate one that should stop, or else 0.
	recordPoint(trial, step int, p point, repeatable bool) (dominators int)
	// forget drops the scores of a trial that begins again.
	forget(trial int)
}

// noPruner is the scheduler of a study that has none. It stops no trial.
type noPruner struct{}

func (p noPruner) newPruner() (pruner, error)           { return p, nil }
func (noPruner) String() string                         { return "none" }
func (noPruner) maxSteps() int                          { return 0 }
func (noPruner) mayStop(int, int) bool                  { return false }
func (noPruner) record(int, int, float64, bool) float64 { return math.Inf(-1) }
func (noPruner) recordPoint(int, int, point, bool) int  { return 0 }
func (noPruner) forget(int)                             {}

// ASHA is asynchronous successive halving, with the rule and the defaults of Ray Tune's ASHAScheduler.
//
// There are rungs at steps Grace, Grace × Factor, Grace × Factor², and so on. A trial that reaches one is
// stopped if it scores below the (1 − 1/Factor) quantile of the trials that got there before it.
//
// With several metrics, trials are ranked by how many others dominate them there, and a lead of under a twentieth of
// a metric's interquartile range does not count. So one on or near the front goes on, as does one that lacks a metric.
type ASHA struct {
	Grace  int     // the first rung; 0 means 1
	Max    int     // the last step; 0 means 100
	Factor float64 // at least 1.01; 0 means 4
}

// An ashaPruner is an ASHA, with its defaults filled in, and its rungs.
type ashaPruner struct {
	ASHA
	rungs []*rung // lowest first
}

// A rung is a step at which trials are compared, with the scores that they had there.
type rung struct {
	step      float64         // not whole if the factor is not
	byTrial   map[int]float64 // each trial's score
	sorted    []float64       // the same scores in ascending order, without NaNs
	lastTrial int             // the highest trial number that has reached the rung
	points    map[int]point   // with several metrics, each trial's, if it is complete
}

func (a ASHA) newPruner() (pruner, error) {
	p := &ashaPruner{ASHA: ASHA{Grace: cmp.Or(a.Grace, 1), Max: cmp.Or(a.Max, 100), Factor: cmp.Or(a.Factor, 4)}}
	if p.Grace < 1 || p.Max < p.Grace || math.IsNaN(p.Factor) || p.Factor < 1.01 {
		return nil, fmt.Errorf("expected 1 ≤ grace ≤ max and a factor of at least 1.01, found %v", p)
	}
	for step := float64(p.Grace); step < float64(p.Max); step *= p.Factor {
		p.rungs = append(p.rungs, &rung{step: step, byTrial: map[int]float64{}, points: map[int]point{}})
	}
	return p, nil
}

func (p *ashaPruner) String() string {
	return fmt.Sprintf("asha(grace %d, max %d, factor %v)", p.Grace, p.Max, p.Factor)
}

func (p *ashaPruner) maxSteps() int { return p.Max }

// rungAt returns the highest rung that a trial has reached at a step and has no score on yet, or nil.
func (p *ashaPruner) rungAt(trial, step int) *rung {
	if step >= p.Max {
		return nil
	}
	for _, r := range slices.Backward(p.rungs) {
		if _, scored := r.byTrial[trial]; !scored && r.step <= float64(step) {
			return r
		}
	}
	return nil
}

func (p *ashaPruner) mayStop(trial, step int) bool { return p.rungAt(trial, step) != nil }

func (p *ashaPruner) record(trial, step int, score float64, repeatable bool) float64 {
	r := p.rungAt(trial, step)
	if r == nil {
		return math.Inf(-1)
	}

	rivals := r.sorted
	if repeatable && r.lastTrial > trial { // later trials got here first, as after a kill or a retry
		rivals = slices.Clone(rivals)
		for later := trial + 1; later <= r.lastTrial; later++ {
			rivals = r.deleteScore(rivals, later)
		}
	}
	cutoff := quantile(rivals, 1-1/p.Factor)

	r.byTrial[trial] = score
	r.lastTrial = max(r.lastTrial, trial)
	if !math.IsNaN(score) {
		i, _ := slices.BinarySearch(r.sorted, score)
		r.sorted = slices.Insert(r.sorted, i, score)
	}
	return cutoff
}

func (p *ashaPruner) recordPoint(trial, step int, own point, repeatable bool) int {
	r := p.rungAt(trial, step)
	if r == nil {
		return 0
	}
	r.byTrial[trial] = math.NaN() // which only marks that it has been here
	if !own.complete() {
		return 0
	}

	var rivals []point
	for _, other := range slices.Sorted(maps.Keys(r.points)) {
		if !repeatable || other < trial {
			rivals = append(rivals, r.points[other])
		}
	}
	r.points[trial] = own
	return behindFront(own, rivals, 1/p.Factor)
}

func (p *ashaPruner) forget(trial int) {
	for _, r := range p.rungs {
		r.sorted = r.deleteScore(r.sorted, trial)
		delete(r.byTrial, trial)
		delete(r.points, trial)
	}
}

// deleteScore deletes from sorted the score that a trial has on the rung, if it has one.
func (r *rung) deleteScore(sorted []float64, trial int) []float64 {
	score, scored := r.byTrial[trial]
	if !scored {
		return sorted
	}
	i, found := slices.BinarySearch(sorted, score)
	if !found { // it is NaN
		return sorted
	}
	return slices.Delete(sorted, i, i+1)
}

// quantile returns the q-quantile of sorted, or -Inf if that is empty.
// It interpolates from the nearer neighbour, as NumPy does, so that ties fall as they do in Ray Tune.
func quantile(sorted []float64, q float64) float64 {
	if len(sorted) == 0 {
		return math.Inf(-1)
	}
	last := len(sorted) - 1
	index, fraction := math.Modf(q * float64(last))
	below := sorted[int(index)]
	above := sorted[min(int(index)+1, last)]
	if fraction >= 0.5 {
		return above - (above-below)*(1-fraction)
	}
	return below + (above-below)*fraction
}
