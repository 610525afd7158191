package tune

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
)

// A domain is the values that a pick can have: the numbers of a range, or the indices of some options.
//
// A search resumes only if its trials draw the settings that were stored, on whatever processor.
// So the arithmetic here must give the same bits on all of them, and must never change.
type domain struct {
	options int // how many; 0 for a range

	low, high float64 // both included
	step      float64 // if not 0, the range has only its multiples
	log       bool    // whether the range is on a logarithmic scale
}

// normalized checks a range, and returns it with its bounds moved inwards to multiples of its step.
func (d domain) normalized() (domain, error) {
	width := d.high - d.low
	switch {
	case !isFinite(width) || width < 0:
		return d, fmt.Errorf("expected a finite range from low to high, found %v to %v", d.low, d.high)
	case d.log && d.low <= 0:
		return d, fmt.Errorf("a log-uniform range must lie above 0, found %v to %v", d.low, d.high)
	case d.step == 0:
		return d, nil
	}

	const slack = 1e-9 // so that a bound which is a multiple but for rounding stays
	low := roundDigits(math.Ceil(d.low/d.step-slack)*d.step, 15)
	high := roundDigits(math.Floor(d.high/d.step+slack)*d.step, 15)
	if d.log {
		low = max(low, d.step)
	}
	if valid := d.step > 0 && low <= high; !valid { // also if any is NaN
		return d, fmt.Errorf("expected a positive step with a multiple from %v to %v, found %v", d.low, d.high, d.step)
	}
	d.low, d.high = low, high
	return d, nil
}

// contains reports whether x is within the domain's bounds. It does not check the step.
func (d domain) contains(x float64) bool {
	if d.options > 0 {
		return x >= 0 && x < float64(d.options)
	}
	return x >= d.low && x <= d.high
}

// interval returns the ends of a range on its own scale, linear or logarithmic, between which samples are uniform.
// They lie half a step outside the bounds, so that as much rounds to a bound as to any other multiple.
func (d domain) interval() (low, high float64) {
	low = d.low - d.step/2
	high = d.high + d.step/2
	if d.log {
		return math.Log(low), math.Log(high)
	}
	return low, high
}

// value returns the number of the range that a point in its interval stands for.
func (d domain) value(x float64) float64 {
	if d.log {
		// Eight digits hide the last bits of Exp, which differ between processors.
		x = roundDigits(math.Exp(x), 8)
	}
	if d.step != 0 {
		// Fifteen digits make 3 × 0.1 come out as 0.3.
		x = roundDigits(math.Round(x/d.step)*d.step, 15)
		if x == 0 {
			x = 0 // and not -0
		}
	}
	return min(max(x, d.low), d.high)
}

// random returns a pick that is uniform on the domain's scale.
func (d domain) random(r *rand.Rand) float64 {
	if d.options > 0 {
		return float64(r.IntN(d.options))
	}
	low, high := d.interval()
	offset := float64(r.Float64() * (high - low)) // the conversion forbids an FMA, which only some processors would use
	return d.value(low + offset)
}

// roundDigits rounds x to a number of significant decimal digits.
func roundDigits(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', digits-1, 64), 64)
	return rounded
}
