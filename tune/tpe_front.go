package tune

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// tpeAugment is the weight of a trial's total shortfall beside its greatest. It puts a dominated trial behind.
const tpeAugment = 0.05

// rankTowards ranks trials for a search with several metrics, by a random trade-off between those. Each suggestion
// then aims at another part of the front. As in ParEGO, a trial's distance is its greatest weighted shortfall from the
// best value of a metric, which unlike a sum also reaches the concave parts.
func (t *tpe) rankTowards(front []*trialState, r *rand.Rand) []*trialState {
	trials := slices.Clone(front)
	for _, other := range t.recent {
		if other.succeeded() && other.point.complete() && !slices.Contains(front, other) {
			trials = append(trials, other)
		}
	}
	if len(trials) == 0 {
		return nil
	}

	greatest := map[*trialState]float64{}
	total := map[*trialState]float64{}
	values := make([]float64, len(trials))
	for metric := range trials[0].point {
		for i, trial := range trials {
			values[i] = trial.point[metric]
		}
		slices.Sort(values)
		best := values[len(values)-1]
		scale := cmp.Or(best-quantile(values, 0.25), best-values[0], 1) // which a diverged trial cannot widen
		weight := r.ExpFloat64() / scale
		for _, trial := range trials {
			shortfall := weight * (best - trial.point[metric])
			greatest[trial] = max(greatest[trial], shortfall)
			total[trial] += shortfall
		}
	}
	slices.SortStableFunc(trials, func(a, b *trialState) int {
		return cmp.Compare(greatest[a]+tpeAugment*total[a], greatest[b]+tpeAugment*total[b])
	})
	return trials
}
