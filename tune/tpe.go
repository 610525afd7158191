package tune

import (
	"maps"
	"math"
	"math/rand/v2"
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
	if len(front) > 0 {
		ranking = t.rankTowards(front, r)
	}
	top := ranking[:min(tenth, tpeMaxGood, len(ranking))]
	rest := slices.DeleteFunc(slices.Clone(t.recent), func(other *trialState) bool { return slices.Contains(top, other) })

	names := slices.Sorted(maps.Keys(t.domains))
	good := t.fit(names, top, true)
	bad := t.fit(names, rest, false)

	conditional := slices.ContainsFunc(t.recent, func(other *trialState) bool { return len(other.picks) < len(names) })
	var best map[string]float64
	bestRatio := math.Inf(-1)
	for range tpeCandidates {
		picks, point := good.sample(r)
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

// A mixture is a probability density over points, which have a coordinate for each setting. It is a weighted sum of
// kernels: one centred on each of some trials, and a last one, the prior, that is uniform.
//
// A kernel is the product of a factor for each setting. For a range, that is a Gaussian truncated to [0, 1]. For
// options, it gives a uniform choice with the probability smoothing, and else the trial's own. Where the trial did not
// have the setting, it is uniform. Densities are relative to the uniform one, so such a factor is 1.
type mixture struct {
	// For each setting.
	names      []string
	domains    []domain
	bandwidths []float64 // the Gaussian's standard deviation

	// For each kernel.
	centres  [][]float64 // a point, with NaN where the kernel is uniform
	weights  []float64   // they add up to 1
	logPeaks []float64   // the logarithm of its weighted density at its centre

	smoothing float64
}

// coordinate returns where a pick lies in a mixture: for an option its index, and for a number its place in the
// domain's interval, from 0 to 1. It is NaN if that interval is a single point.
func (d domain) coordinate(x float64) float64 {
	if d.options > 0 {
		return x
	}
	if d.log {
		x = math.Log(x)
	}
	low, high := d.interval()
	return (x - low) / (high - low)
}

// fit returns the mixture of some trials over the named settings.
// If byRank is set, the trials are from best to worst, and their weights fall in that order.
func (t *tpe) fit(names []string, trials []*trialState, byRank bool) *mixture {
	n := float64(len(trials))
	m := &mixture{names: names, smoothing: 1 / (1 + (n+1)/4)}

	// The bandwidth follows Scott's rule, but is wide while there are few trials,
	// and always reaches half-way to the next value of a range with a step.
	scott := tpeBandwidth * math.Pow(n+1, -1/float64(len(names)+4))
	bandwidth := max(scott, 0.5/(n+2))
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

// addKernel adds a kernel that is centred on some picks.
func (m *mixture) addKernel(picks map[string]float64, weight float64) {
	centre := make([]float64, len(m.names))
	for j, name := range m.names {
		centre[j] = math.NaN()
		if x, ok := picks[name]; ok && m.domains[j].contains(x) {
			centre[j] = m.domains[j].coordinate(x)
		}
	}
	m.centres = append(m.centres, centre)
	m.weights = append(m.weights, weight)
}

// logPeak returns the logarithm of a kernel's density at its centre.
func (m *mixture) logPeak(centre []float64) float64 {
	sum := 0.0
	for j, x := range centre {
		sum += m.logFactorPeak(j, x)
	}
	return sum
}

// logFactorPeak returns the logarithm of a kernel's factor for setting j, at its centre x.
func (m *mixture) logFactorPeak(j int, x float64) float64 {
	if math.IsNaN(x) {
		return 0
	}
	if options := m.domains[j].options; options > 0 {
		return math.Log(m.optionPeak(options))
	}
	sigma := m.bandwidths[j]
	mass := (math.Erf((1-x)/sigma/math.Sqrt2) + math.Erf(x/sigma/math.Sqrt2)) / 2 // of the Gaussian, within [0, 1]
	return -math.Log(sigma * mass * math.Sqrt2 * math.SqrtPi)
}

// optionPeak returns a kernel's factor at its own option, of so many. At any other, the factor is m.smoothing.
func (m *mixture) optionPeak(options int) float64 {
	return m.smoothing + (1-m.smoothing)*float64(options)
}

// sample returns random picks, and their point.
func (m *mixture) sample(r *rand.Rand) (picks map[string]float64, point []float64) {
	picks = map[string]float64{}
	for j, centre := range m.centres[m.sampleKernel(r)] {
		from := m.domains[j]
		x := from.random(r) // which stays if the kernel is uniform, or smoothing applies
		switch {
		case math.IsNaN(centre):
		case from.options == 0:
			u := truncatedNormal(r, centre, m.bandwidths[j])
			low, high := from.interval()
			x = from.value(low + u*(high-low))
		case r.Float64() > m.smoothing:
			x = centre
		}
		picks[m.names[j]] = x
		point = append(point, from.coordinate(x))
	}
	return picks, point
}

// sampleKernel returns the index of a random kernel, by weight.
func (m *mixture) sampleKernel(r *rand.Rand) int {
	u := r.Float64()
	for kernel, weight := range m.weights {
		u -= weight
		if u <= 0 {
			return kernel
		}
	}
	return len(m.weights) - 1 // by rounding, the weights add up to just under u
}

// truncatedNormal samples a Gaussian until the result is within [0, 1].
func truncatedNormal(r *rand.Rand, mean, sigma float64) float64 {
	u := -1.0
	for u < 0 || u > 1 {
		u = mean + sigma*r.NormFloat64()
	}
	return u
}

// logDensity returns the logarithm of the mixture's density at a point, over the coordinates that are not NaN.
func (m *mixture) logDensity(point []float64) float64 {
	// Each kernel begins at its peak, and falls for each coordinate in which the point is off its centre.
	logs := slices.Clone(m.logPeaks)
	for j, from := range m.domains {
		otherOption := math.Log(m.smoothing / m.optionPeak(from.options))
		for kernel, centre := range m.centres {
			z := (point[j] - centre[j]) / m.bandwidths[j]
			switch {
			case math.IsNaN(point[j]):
				logs[kernel] -= m.logFactorPeak(j, centre[j])
			case math.IsNaN(z): // the kernel is uniform
			case from.options == 0:
				logs[kernel] -= z * z / 2
			case z != 0:
				logs[kernel] += otherOption
			}
		}
	}
	return logSumExp(logs)
}

// logSumExp returns the logarithm of the sum of the exponentials of logs, without overflow.
func logSumExp(logs []float64) float64 {
	top := slices.Max(logs)
	sum := 0.0
	for _, x := range logs {
		sum += math.Exp(x - top)
	}
	return top + math.Log(sum)
}
