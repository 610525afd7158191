package tune

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// This file has what TPE does differently for several metrics. It must then cover a front, and not close in on a point.

const (
	tpeFrontWidening = 18  // over the square root of the number of trials, multiplies the kernels' bandwidth
	tpeCrossover     = 0.3 // is the chance that a candidate takes a setting from a second kernel
)

// bestOfFront returns the trials to draw near: the front, from its sparsest part to its most crowded. If that has
// fewer than wanted, the recent trials that the fewest dominate follow.
func (t *tpe) bestOfFront(front []*trialState, wanted int) []*trialState {
	best := byCrowding(front)
	if len(best) >= wanted {
		return best
	}

	behind := slices.DeleteFunc(slices.Clone(t.recent), func(other *trialState) bool {
		return !other.succeeded() || !other.point.complete() || slices.Contains(front, other)
	})
	rivals := slices.Concat(front, behind)
	dominators := map[*trialState]int{}
	for _, trial := range behind {
		for _, rival := range rivals {
			if rival.point.dominates(trial.point, nil) {
				dominators[trial]++
			}
		}
	}
	slices.SortStableFunc(behind, func(a, b *trialState) int { return dominators[a] - dominators[b] })
	return append(best, behind[:min(wanted-len(best), len(behind))]...)
}

// byCrowding sorts a copy of a front by the gaps between each trial's neighbours, the widest first, as NSGA-II does.
// A gap is a share of the metric's range on the front, and a trial at an end has all of that.
func byCrowding(front []*trialState) []*trialState {
	front = slices.SortedFunc(slices.Values(front), compareTrials)
	last := len(front) - 1
	gaps := map[*trialState]float64{}
	for metric := range front[0].point {
		value := func(i int) float64 { return front[i].point[metric] }
		slices.SortStableFunc(front, func(a, b *trialState) int { return cmp.Compare(a.point[metric], b.point[metric]) })
		width := value(last) - value(0)
		for i, trial := range front {
			switch {
			case width == 0:
			case i == 0 || i == last:
				gaps[trial]++
			default:
				gaps[trial] += (value(i+1) - value(i-1)) / width
			}
		}
	}
	slices.SortStableFunc(front, func(a, b *trialState) int { return cmp.Compare(gaps[b], gaps[a]) })
	return front
}

// widening returns the factor on the kernels' bandwidth, which falls as trials add up.
func (t *tpe) widening() float64 {
	if !t.several {
		return 1
	}
	return max(1, tpeFrontWidening/math.Sqrt(float64(len(t.recent))))
}

// crossOver replaces some of a candidate's settings by those of another sample, which joins what two trials got right.
func (m *mixture) crossOver(r *rand.Rand, picks map[string]float64, point []float64) {
	otherPicks, otherPoint := m.sample(r)
	for j, name := range m.names {
		if r.Float64() < tpeCrossover {
			picks[name], point[j] = otherPicks[name], otherPoint[j]
		}
	}
}
