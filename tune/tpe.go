package tune

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A tpe is a tree-structured Parzen estimator, over all settings jointly. It fits one density to the best trials and
// another to the rest, draws candidates from the first, and takes the one that the first most favours over the second.
type tpe struct {
	seed    uint64
	domains map[string]domain
	recent  []*trialState // those that are running or have failed count among the rest, which spreads parallel trials
}

const (
	tpeRandom     = 10   // trials, before it begins to learn
	tpeCandidates = 32   // for each trial
	tpeMostGood   = 25   // and at most a tenth
	tpeMostRecent = 300  // so that a suggestion's cost does not grow
	tpeWidth      = 0.06 // of a kernel, as a share of the span, before more trials narrow it
)

func (t *tpe) add(trial *trialState, domains map[string]domain) {
	if t == nil {
		return
	}
	if t.domains == nil {
		t.domains = map[string]domain{}
	}
	maps.Copy(t.domains, domains)
	t.recent = append(t.recent[max(len(t.recent)+1-tpeMostRecent, 0):], trial)
}

// suggest returns the picks for a trial, given the successful ones in order, or nil to leave them to chance.
func (t *tpe) suggest(trial int, ranking []*trialState) (best map[string]float64) {
	if t == nil || len(ranking) < tpeRandom {
		return nil
	}
	names := slices.Sorted(maps.Keys(t.domains))
	top := ranking[:min((len(ranking)+9)/10, tpeMostGood)]
	rest := slices.DeleteFunc(slices.Clone(t.recent), func(other *trialState) bool { return slices.Contains(top, other) })
	good, bad := t.fit(names, top, true), t.fit(names, rest, false)
	r, most := mix.Rand(trialSeed(t.seed, trial), "tpe"), math.Inf(-1)
	for range tpeCandidates {
		picks, place := good.draw(r)
		gain := good.logDensity(place) - bad.logDensity(place)
		if gain > most && slices.ContainsFunc(t.recent, func(other *trialState) bool { return maps.Equal(other.picks, picks) }) {
			gain -= 1e6 // the same settings again would teach nothing
		}
		if gain > most {
			best, most = picks, gain
		}
	}
	return best
}

// A density is a mixture with a kernel for each of some trials, and a last one that is flat. A number's place runs
// from 0 to 1 over its span, and an option's is its index.
type density struct {
	names   []string
	domains []domain
	centres [][]float64 // NaN where a kernel is flat
	weights []float64
	peaks   []float64 // the logarithm of each kernel's weighted density at its centre, relative to a flat one's
	widths  []float64 // the deviation of a kernel, for each number
	stray   float64   // the chance that an option's kernel gives any option
}

func (d domain) place(x float64) float64 {
	if d.options > 0 {
		return x
	} else if d.log {
		x = math.Log(x)
	}
	low, high := d.span()
	return (x - low) / (high - low) // NaN, and so flat, if there is only one value
}

func (t *tpe) fit(names []string, trials []*trialState, ranked bool) *density {
	n, total := float64(len(trials)), 0.0
	d := &density{names: names, stray: 1 / (1 + (n+1)/4)}
	width := max(tpeWidth*math.Pow(n+1, -1/float64(len(names)+4)), 0.5/(n+2)) // Scott's rule, but wide while there are few
	for _, name := range names {
		from := t.domains[name]
		reach := from.step / (from.high - from.low + from.step + math.SmallestNonzeroFloat64) / 2 // to the next of few values
		d.domains, d.widths = append(d.domains, from), append(d.widths, max(width, reach))
	}
	for i, trial := range append(slices.Clip(trials), &trialState{}) {
		centre, weight := make([]float64, len(names)), 1.0
		for j, name := range names {
			if x, ok := trial.picks[name]; ok && d.domains[j].holds(x) {
				centre[j] = d.domains[j].place(x)
			} else {
				centre[j] = math.NaN()
			}
		}
		if ranked && i < len(trials) {
			weight = 2 * (n - float64(i)) / (n + 1)
		}
		d.centres, d.weights, total = append(d.centres, centre), append(d.weights, weight), total+weight
	}
	for i := range d.weights {
		d.weights[i] /= total
		d.peaks = append(d.peaks, math.Log(d.weights[i])+d.logPeak(d.centres[i]))
	}
	return d
}

func (d *density) logPeak(centres []float64) (sum float64) {
	for j, centre := range centres {
		switch options, width := float64(d.domains[j].options), d.widths[j]; {
		case math.IsNaN(centre):
		case options > 0:
			sum += math.Log(d.stray + (1-d.stray)*options)
		default:
			within := (math.Erf((1-centre)/width/math.Sqrt2) + math.Erf(centre/width/math.Sqrt2)) / 2
			sum -= math.Log(width * within * math.Sqrt2 * math.SqrtPi)
		}
	}
	return sum
}

func (d *density) draw(r *rand.Rand) (picks map[string]float64, place []float64) {
	kernel := 0
	for u := r.Float64() - d.weights[0]; u > 0 && kernel+1 < len(d.weights); u -= d.weights[kernel] {
		kernel++
	}
	picks = map[string]float64{}
	for j, centre := range d.centres[kernel] {
		from := d.domains[j]
		x := from.random(r)
		switch {
		case math.IsNaN(centre):
		case from.options == 0:
			u := -1.0
			for u < 0 || u > 1 {
				u = centre + d.widths[j]*r.NormFloat64()
			}
			low, high := from.span()
			x = from.value(low + u*(high-low))
		case r.Float64() > d.stray:
			x = centre
		}
		picks[d.names[j]], place = x, append(place, from.place(x))
	}
	return picks, place
}

func (d *density) logDensity(place []float64) float64 {
	logs := slices.Clone(d.peaks)
	for j, from := range d.domains {
		miss := math.Log(d.stray / (d.stray + (1-d.stray)*float64(from.options)))
		for kernel, centres := range d.centres {
			switch z := (place[j] - centres[j]) / d.widths[j]; {
			case math.IsNaN(z):
			case from.options == 0:
				logs[kernel] -= z * z / 2
			case z != 0:
				logs[kernel] += miss
			}
		}
	}
	top, sum := slices.Max(logs), 0.0
	for _, x := range logs {
		sum += math.Exp(x - top)
	}
	return top + math.Log(sum)
}
