// Package scores reads a classifier's outputs for one sample.
package scores

import "math"

// Best returns the first class with the greatest score.
func Best(scores []float32) int {
	best := 0
	for i, s := range scores {
		if s > scores[best] {
			best = i
		}
	}
	return best
}

// LogSumExp returns the log of the sum of the exponentials. A score less this is its class's log probability.
func LogSumExp(scores []float32) float64 {
	top, sum := float64(scores[Best(scores)]), 0.0
	for _, s := range scores {
		sum += math.Exp(float64(s) - top)
	}
	return top + math.Log(sum)
}

// Finite reports whether no score is infinite or NaN.
func Finite(scores []float32) bool {
	for _, s := range scores {
		if s-s != 0 {
			return false
		}
	}
	return true
}
