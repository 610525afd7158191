package tune

import (
	"encoding/json"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

const (
	forestTrees     = 100
	forestMaxTrials = 1000 // bounds the cost; more are thinned evenly
	forestMaxDepth  = 12
	forestCuts      = 4 // are tried for each setting at each node
)

// Importance returns each setting's share in deciding the scores of the trials that succeeded. The shares add up to 1,
// or are all 0 if the settings explain nothing. They are rough with under about five trials for each setting.
//
// It fits a random forest to the ranks of the scores, so that a trial which diverged counts only as the worst. A
// setting's importance is how much worse the trees predict the trials that they have not seen once it is shuffled.
func Importance(trials []Status) map[string]float64 {
	trials = slices.DeleteFunc(slices.Clone(trials), func(t Status) bool { return !t.succeeded() })
	slices.SortFunc(trials, func(a, b Status) int { return a.Trial - b.Trial })
	trials = spaced(trials, forestMaxTrials)

	shares := map[string]float64{}
	for _, t := range trials {
		for name := range t.Config {
			shares[name] = 0
		}
	}
	names := slices.Sorted(maps.Keys(shares))
	f := forest{ranks: scoreRanks(trials), rand: mix.Rand(0, "importance")}
	for _, name := range names {
		f.features = append(f.features, newFeature(trials, name))
	}

	losses := make([]float64, len(names))
	for range forestTrees {
		f.addLosses(losses)
	}
	total := 0.0
	for _, loss := range losses {
		total += max(loss, 0)
	}
	for i, name := range names {
		if losses[i] > 0 {
			shares[name] = losses[i] / total
		}
	}
	return shares
}

// scoreRanks returns the rank of each trial's score. Equal scores share the mean of theirs.
func scoreRanks(trials []Status) []float64 {
	ranks := make([]float64, len(trials))
	for i, t := range trials {
		for _, other := range trials {
			switch {
			case other.Score < t.Score:
				ranks[i]++
			case other.Score == t.Score:
				ranks[i] += 0.5
			}
		}
	}
	return ranks
}

// A feature is a setting as the trees see it.
type feature struct {
	values  []float64 // by trial
	ordered bool      // whether they are numbers; if not, each stands for one option
	present []int     // the trials that have the setting
	absent  []int
}

func newFeature(trials []Status, name string) feature {
	f := feature{values: make([]float64, len(trials)), ordered: true}
	numbers := make([]float64, len(trials))
	options := map[string]float64{}
	for i, t := range trials {
		value, ok := t.Config[name]
		if !ok {
			f.absent = append(f.absent, i)
			continue
		}
		f.present = append(f.present, i)
		text, _ := json.Marshal(value) // a setting always encodes
		if _, seen := options[string(text)]; !seen {
			options[string(text)] = float64(len(options))
		}
		f.values[i] = options[string(text)]
		numbers[i] = parseNumber(text)
		f.ordered = f.ordered && !math.IsNaN(numbers[i])
	}
	if f.ordered {
		f.values = numbers
	}
	return f
}

// goesLeft reports on which side of a cut a trial lies.
func (f *feature) goesLeft(trial int, cut float64) bool {
	return f.values[trial] == cut || (f.ordered && f.values[trial] < cut)
}

// A forest grows regression trees, one at a time.
type forest struct {
	features []feature
	ranks    []float64 // by trial; what the trees predict
	rand     *rand.Rand
}

// A tree is a node. A leaf has no children.
type tree struct {
	mean        float64
	feature     int
	cut         float64
	left, right *tree
}

// addLosses grows a tree on a bootstrap sample. To each feature's loss it adds the rise in the squared error on the
// other trials, when they take that feature from a random trial.
func (f *forest) addLosses(losses []float64) {
	// An absent setting gets a random value, or its absence would take the credit of the setting that it depends on.
	for _, x := range f.features {
		for _, trial := range x.absent {
			x.values[trial] = x.values[x.present[f.rand.IntN(len(x.present))]]
		}
	}

	n := len(f.ranks)
	sample := make([]int, n)
	seen := make([]bool, n)
	for i := range sample {
		sample[i] = f.rand.IntN(n)
		seen[sample[i]] = true
	}
	root := f.grow(sample, 0)

	for trial := range n {
		if seen[trial] {
			continue
		}
		base := f.squaredError(root, trial, -1, 0)
		for shuffled := range losses {
			losses[shuffled] += f.squaredError(root, trial, shuffled, f.rand.IntN(n)) - base
		}
	}
}

// squaredError returns that of a tree on a trial whose shuffled feature is the donor's.
func (f *forest) squaredError(t *tree, trial, shuffled, donor int) float64 {
	for t.left != nil {
		from := trial
		if t.feature == shuffled {
			from = donor
		}
		if f.features[t.feature].goesLeft(from, t.cut) {
			t = t.left
		} else {
			t = t.right
		}
	}
	return (t.mean - f.ranks[trial]) * (t.mean - f.ranks[trial])
}

// grow returns a tree for some trials, which it reorders. Each node takes the best of a few random cuts.
func (f *forest) grow(trials []int, depth int) *tree {
	t := &tree{}
	for _, trial := range trials {
		t.mean += f.ranks[trial]
	}
	t.mean /= float64(len(trials))
	if len(trials) < 2 || depth == forestMaxDepth {
		return t
	}

	best := 0.0
	for _, i := range f.rand.Perm(len(f.features)) { // so that ties favour no setting
		x := &f.features[i]
		for range forestCuts {
			cut := x.values[trials[f.rand.IntN(len(trials))]]
			if gain := f.gain(trials, t.mean, x, cut); gain > best {
				best, t.feature, t.cut = gain, i, cut
			}
		}
	}
	if best == 0 {
		return t
	}

	left := 0
	for i, trial := range trials {
		if f.features[t.feature].goesLeft(trial, t.cut) {
			trials[i], trials[left] = trials[left], trial
			left++
		}
	}
	t.left = f.grow(trials[:left], depth+1)
	t.right = f.grow(trials[left:], depth+1)
	return t
}

// gain is proportional to how much a cut lowers the squared error of some trials, whose ranks have the given mean.
func (f *forest) gain(trials []int, mean float64, x *feature, cut float64) float64 {
	left, sum := 0, 0.0
	for _, trial := range trials {
		if x.goesLeft(trial, cut) {
			left++
			sum += f.ranks[trial] - mean
		}
	}
	if left == len(trials) {
		return 0
	}
	return sum * sum / float64(left*(len(trials)-left))
}
