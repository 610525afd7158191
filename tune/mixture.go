package tune

import (
	"math"
	"math/rand/v2"
	"slices"
)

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
	clamps    bool // a sample beyond a range moves to its end, where a front often ends too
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
			u := m.sampleNormal(r, centre, m.bandwidths[j])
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

// sampleNormal samples a Gaussian until the result is within [0, 1], or only once if the mixture clamps.
func (m *mixture) sampleNormal(r *rand.Rand, mean, sigma float64) float64 {
	for {
		u := mean + sigma*r.NormFloat64()
		if m.clamps || (u >= 0 && u <= 1) {
			return min(max(u, 0), 1)
		}
	}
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
