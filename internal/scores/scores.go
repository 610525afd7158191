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
	// Only an exponent of all ones carries into the sign.
	carry := func(x float32) uint32 { return math.Float32bits(x)&0x7f800000 + 0x00800000 }
	var signs uint32
	for ; len(scores) >= 4; scores = scores[4:] {
		signs |= carry(scores[0]) | carry(scores[1]) | carry(scores[2]) | carry(scores[3])
	}
	for _, s := range scores {
		signs |= carry(s)
	}
	return signs>>31 == 0
}
