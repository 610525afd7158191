package qdq

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A histogram counts values by the leading bits of their float32s: the sign, the exponent and five more. So a bin is
// 2 to 3% wide at any magnitude, and no range has to be known beforehand.
type histogram [1 << (32 - binShift)]uint64

const binShift = 18

func (h *histogram) add(values []float32) {
	for _, v := range values {
		h[math.Float32bits(v)>>binShift]++
	}
}

// A bin stands for its values by the one that is furthest from zero.
type bin struct{ value, count float64 }

// bins returns those that hold any values but zeros, and the range of all the values, which includes zero.
func (h *histogram) bins() (bins []bin, low, high float64) {
	for i, count := range h {
		if count == 0 || i%(len(h)/2) == 0 {
			continue
		}
		value := float64(math.Float32frombits(uint32(i)<<binShift | (1<<binShift - 1)))
		bins = append(bins, bin{value, float64(count)})
		low, high = min(low, value), max(high, value)
	}
	return bins, low, high
}

// levels is the number of steps from the least value of a byte to the greatest.
const levels = 255

// quantization returns the one with the least error on the values. It may clip a few, to round all the others less.
func (h *histogram) quantization() graph.Quantization {
	bins, lowest, highest := h.bins()
	low, high := lowest, highest
	least := squaredError(bins, low, high)
	try := func(l, h float64) {
		if e := squaredError(bins, l, h); e < least {
			least, low, high = e, l, h
		}
	}
	for range 2 {
		for share := 1.0; share > 0.1; share *= 0.96 {
			try(low, share*highest)
			try(share*lowest, high)
		}
	}

	scale := float32((high - low) / levels)
	if scale < minScale {
		return graph.Quantization{Scale: 1}
	}
	return graph.Quantization{Scale: scale, Zero: uint8(math.Round(-low / float64(scale)))}
}

// minScale keeps the product of two scales a normal number. What is smaller counts as zero.
const minScale = 1e-18

// clipCost is how many times its square an error from clipping counts. Such errors all lie one way, and fall on the
// strongest features, and other rows will have larger values than the few that were seen.
const clipCost = 4

// squaredError estimates the sum of the squared errors of bytes that range from low to high.
func squaredError(bins []bin, low, high float64) (sum float64) {
	step := (high - low) / levels
	for _, b := range bins {
		clipped := max(b.value-high, low-b.value, 0)
		sum += b.count * (clipCost*clipped*clipped + min(b.value*b.value, step*step/12))
	}
	return sum
}
