// Package scores reads a model's outputs for one sample.
package scores

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"unsafe"
)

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

// Top returns up to k classes, from the greatest score down. Of equals, the first wins. k must be positive.
// It holds only 2k at a time, since a row may have millions.
func Top(scores []float32, k int) []int {
	k = min(k, len(scores))
	better := func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) }
	top := make([]int, 0, min(2*k, len(scores)))
	bar := -1 // a class that k-1 others are known to beat
	for class := range scores {
		if len(top) == cap(top) {
			slices.SortFunc(top, better)
			top, bar = top[:k], top[k-1]
		}
		if bar < 0 || better(class, bar) < 0 {
			top = append(top, class)
		}
	}
	slices.SortFunc(top, better)
	return top[:k]
}

// LogSumExp returns the log of the sum of the exponentials. A score minus this is its class's log probability.
func LogSumExp(scores []float32) float64 {
	top := float64(scores[Best(scores)]) // subtracted, so that no exponential overflows
	sum := 0.0
	for _, s := range scores {
		sum += math.Exp(float64(s) - top)
	}
	return top + math.Log(sum)
}

// SquaredError returns the mean squared difference of some outputs from their targets.
func SquaredError(outputs, targets []float32) (loss float64) {
	for i, x := range outputs {
		d := float64(x - targets[i])
		loss += d * d
	}
	return loss / float64(len(outputs))
}

// Binary returns the mean binary cross-entropy of some logits, and whether just those are positive whose targets are
// over a half.
func Binary(logits, targets []float32) (loss float64, right bool) {
	right = true
	for i, logit := range logits {
		x, target := float64(logit), float64(targets[i])
		loss += max(x, 0) - float64(x*target) + math.Log1p(math.Exp(-math.Abs(x))) // no exponential overflows
		right = right && (x > 0) == (target > 0.5)
	}
	return loss / float64(len(logits)), right
}

// Finite reports whether no score is infinite or NaN.
func Finite(scores []float32) bool {
	// A float32 is infinite or NaN if its exponent is all ones. Adding 1 to the exponent alone then carries into the
	// sign bit. This tests two scores in each 64-bit word, and ORs the results, with no branch for each score.
	const (
		exponents = 0x7f800000_7f800000
		ones      = 0x00800000_00800000 // the lowest bit of each exponent
		signs     = 0x80000000_80000000
	)
	b := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(scores))), 4*len(scores))
	carry := func(word []byte) uint64 { return binary.NativeEndian.Uint64(word)&exponents + ones }

	var carried uint64
	for ; len(b) >= 32; b = b[32:] {
		carried |= carry(b) | carry(b[8:]) | carry(b[16:]) | carry(b[24:])
	}
	for _, s := range scores[len(scores)-len(b)/4:] {
		carried |= uint64(math.Float32bits(s))&exponents + ones
	}
	return carried&signs == 0
}
