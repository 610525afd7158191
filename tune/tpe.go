package tune

import (
	"maps"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A tpe is a tree-structured Parzen estimator, over all settings jointly. It fits one density to the best trials and
// another to the rest, samples candidates from the first, and suggests the one with the highest ratio of the first
// density to the second. Trials that are running or have failed count among the rest, which spreads parallel trials.
//
// A nil tpe suggests nothing.
type tpe struct {
	seed    uint64 // the study's
	draw    func(trial int, picks map[string]float64) *Draw
	several bool              // whether the study has several metrics
	domains map[string]domain // of each setting that any trial has had
	recent  []*trialState     // the last trials to start
}

const (
	tpeStartupTrials = 10   // must succeed before it suggests anything
	tpeCandidates    = 32   // are sampled for each suggestion
	tpeMaxGood       = 25   // bounds the best trials, which are otherwise a tenth
	tpeMaxRecent     = 300  // bounds the rest, so that the cost of a suggestion does not grow
	tpeBandwidth     = 0.06 // of a kernel, as a share of the interval, before more trials narrow it
	tpeRepeatPenalty = 1e6  // is taken from the log ratio of a candidate that was tried, which would teach nothing
)

// add takes note of a trial that starts, and of its settings' domains.
func (t *tpe) add(trial *trialState, domains map[string]domain) {
	if t == nil {
		return
	}
	if t.domains == nil {
		t.domains = map[string]domain{}
	}
	maps.Copy(t.domains, domains)
	if len(t.recent) == tpeMaxRecent {
		t.recent = t.recent[1:]
	}
	t.recent = append(t.recent, trial)
}

// suggest returns the picks for a trial, given the successful ones from best to worst, or nil to leave them to chance.
// The front is empty unless there are several metrics.
func (t *tpe) suggest(trial int, ranking, front []*trialState) map[string]float64 {
	if t == nil || len(ranking) < tpeStartupTrials {
		return nil
	}
	tenth := (len(ranking) + 9) / 10
	r := mix.Rand(trialSeed(t.seed, trial), "tpe")
	top := ranking[:tenth]
	if len(front) > 0 {
		top = t.bestOfFront(front, min(tenth, tpeMaxGood))
	}
	top = top[:min(len(top), tpeMaxGood)]
	rest := slices.DeleteFunc(slices.Clone(t.recent), func(other *trialState) bool { return slices.Contains(top, other) })

	names := slices.Sorted(maps.Keys(t.domains))
	good := t.fit(names, top, true)
	bad := t.fit(names, rest, false)

	conditional := slices.ContainsFunc(t.recent, func(other *trialState) bool { return len(other.picks) < len(names) })
	var best map[string]float64
	bestRatio := math.Inf(-1)
	for range tpeCandidates {
		picks, point := good.sample(r)
		if t.several {
			good.crossOver(r, picks, point)
		}
		if conditional { // a candidate is judged only by the settings that it would have
			picks = t.draw(trial, picks).picks
			for j, name := range names {
				if _, present := picks[name]; !present {
					point[j] = math.NaN()
				}
			}
		}
		logRatio := good.logDensity(point) - bad.logDensity(point)
		if logRatio > bestRatio && t.wasTried(picks) {
			logRatio -= tpeRepeatPenalty
		}
		if logRatio > bestRatio {
			best, bestRatio = picks, logRatio
		}
	}
	return best
}

// wasTried reports whether a recent trial had exactly these picks.
func (t *tpe) wasTried(picks map[string]float64) bool {
	return slices.ContainsFunc(t.recent, func(other *trialState) bool { return maps.Equal(other.picks, picks) })
}

// fit returns the mixture of some trials over the named settings.
// If byRank is set, the trials are from best to worst, and their weights fall in that order.
func (t *tpe) fit(names []string, trials []*trialState, byRank bool) *mixture {
	n := float64(len(trials))
	m := &mixture{names: names, smoothing: 1 / (1 + (n+1)/4), clamps: t.several}

	// The bandwidth follows Scott's rule, but is wide while there are few trials,
	// and always reaches half-way to the next value of a range with a step.
	scott := tpeBandwidth * math.Pow(n+1, -1/float64(len(names)+4))
	bandwidth := max(scott*t.widening(), 0.5/(n+2))
	for _, name := range names {
		from := t.domains[name]
		width := from.high - from.low + from.step + math.SmallestNonzeroFloat64 // never 0
		halfStep := from.step / width / 2
		m.domains = append(m.domains, from)
		m.bandwidths = append(m.bandwidths, max(bandwidth, halfStep))
	}

	for i, trial := range trials {
		weight := 1.0
		if byRank {
			weight = 2 * (n - float64(i)) / (n + 1) // whose mean is 1
		}
		m.addKernel(trial.picks, weight)
	}
	m.addKernel(nil, 1) // the prior

	total := 0.0
	for _, weight := range m.weights {
		total += weight
	}
	for i, centre := range m.centres {
		m.weights[i] /= total
		m.logPeaks = append(m.logPeaks, math.Log(m.weights[i])+m.logPeak(centre))
	}
	return m
}
