package qdq

// A value has one scale, so a few large channels leave the others only a few levels. Equalizing divides each channel
// by a factor where it is made, and multiplies the weights that read it by the same, which changes no float result.
// That moves some of the difficulty to the weights, as SmoothQuant does (Xiao et al., 2023).

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// equalize evens out the channels of each value that only products read, and reports whether it changed any.
// It goes backwards, since that scales only the rows of earlier layers, which have scales of their own.
func (q *Quantizer) equalize() (changed bool) {
	static := newStatics(q.weights)
	for _, x := range slices.Backward(slices.Clone(q.graph.Nodes)) {
		s := q.stats[x]
		isOther := func(n *graph.Node) bool {
			return !slices.Contains(q.layers, n) || !isProduct(n) || n.ChannelAxis() != s.axis
		}
		if s == nil || len(s.channels) < 2 || slices.ContainsFunc(q.users[x], isOther) {
			continue
		}
		multiply := q.scaler(x, s.axis, static)
		if multiply == nil {
			continue
		}
		var readers []matrix
		for _, n := range q.users[x] {
			readers = append(readers, q.matrixOf(n))
		}
		factors := bestFactors(s, readers)
		if factors == nil {
			continue
		}

		for _, m := range readers {
			for o := range m.outputs {
				row, first := m.row(o)
				m.scaleInputs(row, row, factors[first:])
			}
		}
		for c := range factors {
			factors[c] = 1 / factors[c]
		}
		multiply(factors)
		changed = true
	}
	q.graph.Prune()
	return changed
}

// scaleInputs sets dst to a row whose weights for each input are multiplied by its factor.
func (m matrix) scaleInputs(dst, row, factors []float32) {
	for i, factor := range factors[:m.inputs] {
		for at := i * m.taps; at < (i+1)*m.taps; at++ {
			dst[at] = row[at] * factor
		}
	}
}

// scaler returns a function that multiplies each of x's channels by a positive factor, by changing the weights that
// make x. It returns nil if there are none that would do.
func (q *Quantizer) scaler(x *graph.Node, axis int, static statics) func(factors []float32) {
	before := func(operand, axis int) func([]float32) {
		if len(q.users[x.In[operand]]) != 1 {
			return nil
		}
		return q.scaler(x.In[operand], axis, static)
	}
	isVector := func(v *graph.Node) bool { return static.is(v) && liesAlong(v, x, axis) }
	scale := func(operand int, factors []float32) {
		values := static.floats(x.In[operand])
		for c := range values {
			values[c] *= factors[c]
		}
		var b graph.Builder
		x.In[operand] = b.Param(addParam(q.weights, x.Name+":equalized", values, x.In[operand].Shape...))
		q.graph.Nodes = slices.Insert(q.graph.Nodes, slices.Index(q.graph.Nodes, x), x.In[operand])
	}

	switch {
	case isProduct(x) && x.ChannelAxis() == axis && slices.Contains(q.layers, x):
		return func(factors []float32) { q.scaleOutputs(x, factors) }
	case x.Op == graph.ReLU, x.Op == graph.MaxPool && axis == 1:
		return before(0, axis)
	case x.Op == graph.Transpose:
		return before(0, (x.Attr.([]int)[axis]+len(x.Shape))%len(x.Shape))
	case x.Op == graph.LayerNorm && isVector(x.In[1]) && isVector(x.In[len(x.In)-1]):
		return func(factors []float32) {
			for i := 1; i < len(x.In); i++ {
				scale(i, factors)
			}
		}
	case x.Op == graph.Mul && slices.ContainsFunc(x.In, isVector):
		return func(factors []float32) { scale(slices.IndexFunc(x.In, isVector), factors) }
	case x.Op == graph.Add && slices.ContainsFunc(x.In, isVector):
		shift := slices.IndexFunc(x.In, isVector)
		if len(x.In[1-shift].Shape) != len(x.Shape) || x.In[1-shift].Shape[axis] != x.Shape[axis] {
			return nil
		}
		if multiply := before(1-shift, axis); multiply != nil {
			return func(factors []float32) {
				multiply(factors)
				scale(shift, factors)
			}
		}
	}
	return nil
}

// leastShare bounds a channel's factor, as a share of the largest's. One that was quiet may be louder on other rows.
const leastShare = 1.0 / 64

// bestFactors returns what to divide a value's channels by, or nil if no factors lessen the noise by a tenth.
// It tries powers of each channel's magnitude, up to the one that makes them all alike.
func bestFactors(s *stats, readers []matrix) (best []float32) {
	var loudest float32
	for _, c := range s.channels {
		loudest = max(loudest, c.high, -c.low)
	}
	if loudest == 0 {
		return nil
	}
	least := 0.9 * noise(s, readers, slices.Repeat([]float32{1}, len(s.channels)))
	for _, power := range []float64{0.25, 0.5, 0.75, 1} {
		factors := make([]float32, len(s.channels))
		for i, c := range s.channels {
			factors[i] = float32(math.Pow(float64(max(c.high/loudest, -c.low/loudest, leastShare)), power))
		}
		if n := noise(s, readers, factors); n < least {
			least, best = n, factors
		}
	}
	return best
}

// noise estimates the variance that rounding adds to the readers' outputs, but for a constant factor, once a value's
// channels are divided by factors. The value's errors are multiplied by the weights, and theirs by the value.
func noise(s *stats, readers []matrix, factors []float32) (total float64) {
	var low, high float32
	variances := make([]float64, len(factors))
	for i, c := range s.channels {
		low, high = min(low, c.low/factors[i]), max(high, c.high/factors[i])
		variances[i] = s.variance(i) / square(factors[i])
	}
	for _, m := range readers {
		scaled := make([]float32, m.inputs*m.taps)
		for o := range m.outputs {
			row, first := m.row(o)
			m.scaleInputs(scaled, row, factors[first:])
			inputs := 0.0
			for _, v := range variances[first:][:m.inputs] {
				inputs += v * float64(m.taps)
			}
			total += square((high-low)/levels)*sumOfSquares(scaled) + square(m.reach(scaled)/maxWeight)*inputs
		}
	}
	return total
}

func square(v float32) float64 { return float64(v) * float64(v) }
