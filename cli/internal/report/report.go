// Package report shows what a classifier got wrong: as text, as JSON, as a table of its mistakes and as a page.
package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/train"
)

// A Report is the result of scoring a model whose outputs were finite.
type Report struct {
	train.Report
	Model   string // what the user called it
	Data    Data
	Seen    int // the samples that the model was trained on
	Skipped int // those that were damaged
}

// Text and the page's matrix show every class if there are at most this many, and else a choice of them.
const maxShownWhole = 40

// interval returns Wilson's 95% interval for the accuracy.
func (r *Report) interval() [2]float64 {
	const z = 1.959963984540054 // the normal distribution's quantile at 0.975
	if r.Samples == 0 {
		return [2]float64{0, 1}
	}
	n, p := float64(r.Samples), r.Accuracy
	centre := p + z*z/(2*n)
	spread := z * math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	scale := 1 + z*z/n
	low, high := (centre-spread)/scale, (centre+spread)/scale
	return [2]float64{min(max(low, 0), p), max(min(high, 1), p)} // whatever the rounding, it holds the accuracy
}

// names returns the name of each class. One that several share is followed by the class's number.
func (r *Report) names() []string {
	uses := map[string]int{}
	for _, c := range r.Classes {
		uses[c.Name]++
	}
	names := make([]string, len(r.Classes))
	for class, c := range r.Classes {
		names[class] = c.Name
		if uses[c.Name] > 1 {
			names[class] = fmt.Sprintf("%s (%d)", c.Name, class)
		}
	}
	return names
}

// present returns the classes that are some sample's label or prediction, in order.
func (r *Report) present() []int {
	var all []int
	for class, c := range r.Classes {
		if c.Samples > 0 || c.Predicted > 0 {
			all = append(all, class)
		}
	}
	return all
}

// worstFirst returns the classes that are present, by rising recall. Of equals, the one with more wrong samples comes
// first, and then the less precise. Those without samples come last.
func (r *Report) worstFirst() []int {
	all := r.present()
	slices.SortStableFunc(all, func(i, j int) int {
		a, b := r.Classes[i], r.Classes[j]
		return cmp.Or(
			cmp.Compare(min(b.Samples, 1), min(a.Samples, 1)),
			cmp.Compare(a.Recall(), b.Recall()),
			cmp.Compare(b.Samples-b.Correct, a.Samples-a.Correct),
			cmp.Compare(a.Precision(), b.Precision()),
			cmp.Compare(b.Predicted, a.Predicted),
		)
	})
	return all
}

// A pair is a label and a prediction.
type pair struct{ label, class int }

// counts returns the cells of the confusion matrix that are not zero.
func (r *Report) counts() map[pair]int {
	counts := map[pair]int{}
	for _, p := range r.Predictions {
		counts[pair{p.Label, p.Class}]++
	}
	return counts
}

// A confusion counts the samples of one class that were taken for another.
type confusion struct {
	pair
	count int
}

// confusions returns them all, the commonest first.
func (r *Report) confusions() []confusion {
	var all []confusion
	for p, count := range r.counts() {
		if p.label != p.class {
			all = append(all, confusion{p, count})
		}
	}
	slices.SortFunc(all, func(a, b confusion) int {
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.label, b.label), cmp.Compare(a.class, b.class))
	})
	return all
}

// first returns at most n leading elements.
func first[T any](all []T, n int) []T { return all[:min(len(all), n)] }
