package qdq

// A value has one scale, so a few large channels leave the others only a few levels. Equalizing divides each channel
// by a factor where it is made, and multiplies the weights that read it by the same, which changes no float result.
// That moves some of the difficulty to the weights, as SmoothQuant does (Xiao et al., 2023).

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// An equalization must leave at most this share of a value's noise, if it is free and if it takes a Mul.
const freeNoise, paidNoise = 0.9, 0.5

// equalize evens out the channels of the values that products read, and reports whether it changed any. Where no
// weights can take the factors, as after a SiLU, it adds a Mul if it may pay for that.
// It goes backwards, since that scales only the rows of earlier layers, which have scales of their own.
func (q *Quantizer) equalize(mayPay bool) (changed bool) {
	static := newStatics(q.weights)
	for _, x := range slices.Backward(slices.Clone(q.graph.Nodes)) {
		s := q.stats[x]
		if s == nil || len(s.channels) < 2 {
			continue
		}
		layers := slices.DeleteFunc(slices.Clone(q.users[x]), func(n *graph.Node) bool {
			return !slices.Contains(q.layers, n) || !isProduct(n) || n.ChannelAxis() != s.axis
		})
		alone := len(layers) == len(q.users[x])
		multiply, share := q.scaler(x, s.axis, static), freeNoise
		if multiply == nil || !alone {
			if !mayPay || !alone && !q.normed { // the others would lose their 8 bits
				continue
			}
			multiply, share = func(factors []float32) { q.insertMul(x, layers, factors) }, paidNoise
		}
		var readers []matrix
		for _, n := range layers {
			readers = append(readers, q.matrixOf(n))
		}
		factors := bestFactors(s, readers, share)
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
	q.users = readers(q.graph)
	return changed
}

// insertMul multiplies x's channels by factors, for some layers that read it.
func (q *Quantizer) insertMul(x *graph.Node, layers []*graph.Node, factors []float32) {
	shape := slices.Repeat([]int{1}, len(x.Shape)-layers[0].ChannelAxis())
	shape[0] = len(factors)
	b := graph.Builder{Name: x.Name}
	product := b.Add(graph.Mul, nil, x, b.Const(tensor.Of(factors, shape...)))
	for _, n := range layers {
		n.In[0] = product
	}
	q.graph.Nodes = slices.Insert(q.graph.Nodes, slices.Index(q.graph.Nodes, x)+1, b.Nodes...)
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

// bestFactors returns what to divide a value's channels by, or nil if no factors leave under a share of the noise.
// It tries powers of each channel's magnitude, up to the one that makes them all alike.
func bestFactors(s *stats, readers []matrix, share float64) (best []float32) {
	least := share * noise(s, readers, slices.Repeat([]float32{1}, len(s.channels)))
	for _, below := range []float32{1, 4} { // how many times as many levels lie above zero as below
		magnitudes := make([]float32, len(s.channels))
		for i, c := range s.channels {
			magnitudes[i] = max(c.high, -c.low*below)
		}
		loudest := max(slices.Max(magnitudes), minScale)
		for _, power := range []float64{0.25, 0.5, 0.75, 1} {
			factors := make([]float32, len(magnitudes))
			for i, m := range magnitudes {
				factors[i] = float32(math.Pow(float64(max(m/loudest, leastShare)), power))
			}
			if n := noise(s, readers, factors); n < least {
				least, best = n, factors
			}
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
