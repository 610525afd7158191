package drift

// Two distances are taken between the live answers and the validation rows': one of their classes, and one of their
// confidence. There is drift if either is both large enough to matter and larger than chance explains.
//
// The bounds on chance hold for any distribution and any number of rows, if the rows are independent. With n and m rows
// from one distribution, changing a row moves either distance by at most 1/n or 1/m. So by McDiarmid's inequality it
// exceeds its mean by more than √(ln(1/risk)·s/2), where s = 1/n + 1/m, with a probability of at most risk. It remains
// to bound each mean.
//
// So a small validation set shows only a large change. For ten classes and 1,000 answers, the limit on the first
// distance is 0.35 with 100 validation rows, and minDistance from 400.

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
)

const (
	// MinRows is the fewest live answers that are judged, so that a person who tries a few images raises no alarm.
	MinRows = 100

	minDistance = 0.2  // that matters
	risk        = 1e-3 // of a false alarm, for each distance
	maxGroups   = 20   // of classes, beyond which most would have too few rows to say anything
)

// Shares describe a set of answers.
type Shares struct {
	Rows       int       `json:"rows"`
	Classes    []float64 `json:"-"`          // the share of the rows that were taken for each
	Bands      []float64 `json:"bands"`      // the share in each band of confidence
	Confidence float64   `json:"confidence"` // its mean
}

// Recorded describes a model's validation rows. It has no Rows if the model has no record that suits it.
func Recorded(info *models.Info) Shares {
	a := info.Answers
	if a == nil || len(a.Predicted) != info.ClassCount() || len(a.Confidence) != len(scores.BandEnds) {
		return Shares{}
	}
	if slices.Min(slices.Concat(a.Predicted, a.Confidence)) < 0 {
		return Shares{}
	}
	return Shares{
		Rows: sum(a.Predicted), Classes: sharesOf(a.Predicted), Bands: sharesOf(a.Confidence),
		Confidence: a.MeanConfidence,
	}
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

func sharesOf(counts []int) []float64 {
	total := float64(max(sum(counts), 1))
	shares := make([]float64, len(counts))
	for i, count := range counts {
		shares[i] = float64(count) / total
	}
	return shares
}

// A Gap is a distance from 0 to 1, and the most that is not drift.
type Gap struct {
	Distance float64 `json:"distance"`
	Limit    float64 `json:"limit"`
}

// A Verdict says how far apart two sets of answers are.
type Verdict struct {
	Classes    Gap  `json:"classes"`
	Confidence Gap  `json:"confidence"`
	Drifted    bool `json:"drifted"`
}

// Compare returns nil if there are too few live answers, or no validation rows.
func Compare(live, validation Shares) *Verdict {
	if live.Rows < MinRows || validation.Rows == 0 {
		return nil
	}
	s := 1/float64(live.Rows) + 1/float64(validation.Rows)
	limit := func(mean float64) float64 { return max(minDistance, mean+math.Sqrt(math.Log(1/risk)*s/2)) }

	// The difference in a group's share p has a variance of p(1−p)s. Over k groups, the roots of those sum to at most
	// √((k−1)s), which they do if the shares are equal.
	p, q := grouped(live.Classes), grouped(validation.Classes)
	classes := Gap{totalVariation(p, q), limit(math.Sqrt(float64(len(p)-1)*s) / 2)}

	// Each of the 2b signed differences in cumulative share, for b bands, is sub-Gaussian with a variance of s/4.
	// Their greatest has a mean of at most √(ln(2b)·s/2).
	mean := math.Sqrt(math.Log(float64(2*len(live.Bands))) * s / 2)
	confidence := Gap{kolmogorovSmirnov(live.Bands, validation.Bands), limit(mean)}

	return &Verdict{classes, confidence, classes.Distance > classes.Limit || confidence.Distance > confidence.Limit}
}

// grouped joins neighbouring classes, if there are too many.
func grouped(classes []float64) []float64 {
	groups := make([]float64, min(len(classes), maxGroups))
	for class, share := range classes {
		groups[class*len(groups)/len(classes)] += share
	}
	return groups
}

// totalVariation returns the share of one set that would have to change its group, for the sets to be alike.
func totalVariation(p, q []float64) (distance float64) {
	for i := range p {
		distance += math.Abs(p[i]-q[i]) / 2
	}
	return distance
}

// kolmogorovSmirnov returns the greatest difference between the shares of two sets that lie below the end of a band.
func kolmogorovSmirnov(p, q []float64) (distance float64) {
	below := 0.0
	for i := range p {
		below += p[i] - q[i]
		distance = max(distance, math.Abs(below))
	}
	return distance
}
