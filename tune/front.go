package tune

import (
	"cmp"
	"math"
	"slices"
)

// A Metric is a number in a trial's reports that a search tries to improve.
type Metric struct {
	Name     string `json:"name"`
	Minimize bool   `json:"minimize"`
}

// Front returns the Pareto front of some trials, from best to worst Score: those that no other trial equals or beats in
// every metric while beating in one. minimize and others are the Study's fields of those names. Only trials that
// succeeded with every metric count.
func Front(trials []Status, minimize bool, others []Metric) []Status {
	g := goals{minimize: minimize, others: others}
	var ranked []*trialState
	for _, t := range trials {
		if p := g.point(t.Score, t.Numbers); t.succeeded() && p.complete() {
			ranked = append(ranked, &trialState{Status: t, point: p})
		}
	}
	slices.SortFunc(ranked, compareTrials) // so that none dominates one before it

	var front []Status
	var points []point // of the front, each once, since very many trials may tie
	for _, t := range ranked {
		if slices.ContainsFunc(points, func(p point) bool { return p.dominates(t.point, nil) }) {
			continue
		}
		if len(points) == 0 || !slices.Equal(points[len(points)-1], t.point) {
			points = append(points, t.point)
		}
		front = append(front, t.Status)
	}
	return front
}

// goals are the directions of a search's metrics.
type goals struct {
	minimize bool // the first metric
	others   []Metric
}

// signed negates a score if the search minimizes, so that higher is always better. It is its own inverse.
func (g goals) signed(score float64) float64 {
	if g.minimize {
		return -score
	}
	return score
}

// A point has a trial's value of each metric, signed so that higher is better. One that it lacks is NaN.
type point []float64

func (g goals) point(score float64, numbers map[string]float64) point {
	p := point{g.signed(score)}
	for _, m := range g.others {
		x, ok := numbers[m.Name]
		switch {
		case !ok || !isFinite(x):
			x = math.NaN()
		case m.Minimize:
			x = -x
		}
		p = append(p, x)
	}
	return p
}

// complete reports whether p has every metric.
func (p point) complete() bool { return !slices.ContainsFunc(p, math.IsNaN) }

// dominates reports whether p is as good as q in every metric, and better in one. Both must be complete.
// If there are margins, it must be better by more than that metric's.
func (p point) dominates(q point, margins []float64) bool {
	better := false
	for i := range p {
		if p[i] < q[i] {
			return false
		}
		better = better || (p[i] > q[i] && (margins == nil || p[i]-q[i] > margins[i]))
	}
	return better
}

// compareTrials orders trials from best to worst by each metric in turn, and equals by number.
func compareTrials(a, b *trialState) int {
	return cmp.Or(slices.Compare(b.point, a.point), cmp.Compare(a.Trial, b.Trial))
}

// joinFront adds t to a front, unless a trial there dominates it. It also returns the trials that t pushes out.
func joinFront(front []*trialState, t *trialState) (kept, pushedOut []*trialState) {
	dominatesT := func(other *trialState) bool { return other.point.dominates(t.point, nil) }
	if !t.point.complete() || slices.ContainsFunc(front, dominatesT) {
		return front, nil
	}
	kept = front[:0]
	for _, other := range front {
		if t.point.dominates(other.point, nil) {
			pushedOut = append(pushedOut, other)
		} else {
			kept = append(kept, other)
		}
	}
	return append(kept, t), pushedOut
}

const (
	nearFront     = 0.05 // is the share of a metric's spread within which a point is as good as another
	maxYardsticks = 64   // bounds the rivals whose own dominators are counted, so that the cost is linear
)

// behindFront returns how many rivals clearly dominate p, or 0 if p is among the given share that the fewest do.
func behindFront(p point, rivals []point, share float64) int {
	if len(rivals) == 0 {
		return 0
	}
	margins := make([]float64, len(p))
	for i := range margins {
		var values []float64
		for _, rival := range rivals {
			values = append(values, rival[i])
		}
		slices.Sort(values)
		margins[i] = nearFront * (quantile(values, 0.75) - quantile(values, 0.25)) // which a diverged trial cannot widen
	}
	dominators := func(q point) (n int) {
		for _, rival := range rivals {
			if rival.dominates(q, margins) {
				n++
			}
		}
		return n
	}

	var counts []float64
	for _, rival := range spaced(rivals, maxYardsticks) {
		counts = append(counts, float64(dominators(rival)))
	}
	slices.Sort(counts)
	if own := dominators(p); float64(own) > quantile(counts, share) {
		return own
	}
	return 0
}

// spaced returns up to n of the items, at even intervals.
func spaced[T any](items []T, n int) []T {
	picked := make([]T, min(n, len(items)))
	for i := range picked {
		picked[i] = items[i*len(items)/len(picked)]
	}
	return picked
}
