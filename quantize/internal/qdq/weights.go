package qdq

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A matrix is a product's weight, as [output][input][tap]. In a grouped convolution an output has only its group's
// inputs.
type matrix struct {
	values                        []float32
	outputs, inputs, taps, groups int
}

func (q *Quantizer) matrixOf(layer *graph.Node) matrix {
	shape := layer.In[1].Shape
	m := matrix{q.values(layer.In[1]), shape[0], shape[1], graph.Size(shape[2:]), 1}
	if layer.Op == graph.Conv {
		m.groups = layer.Attr.(graph.Window).Groups
	}
	return m
}

// row returns an output's weights, and the first of the channels that they multiply.
func (m matrix) row(output int) (weights []float32, first int) {
	size := m.inputs * m.taps
	return m.values[output*size:][:size], output / (m.outputs / m.groups) * m.inputs
}

// maxWeight is the greatest magnitude of a weight in 8 bits.
const maxWeight = 127

// maxRMS bounds the root mean square of a row in 8 bits. The smaller it is, the more terms AVX2 can add in 16 bits.
const maxRMS = 16

// reach returns the magnitude that a row's scale takes to maxWeight. Any would give exact sums, but AVX2 is fastest if
// the row keeps to maxRMS, and the weights of each pair of neighbouring inputs add up to no more than one may be.
func (m matrix) reach(row []float32) float32 {
	most := magnitude(row)
	if m.inputs == 1 { // the depthwise kernel has wider products
		return most
	}
	for i := 0; i+1 < m.inputs; i += 2 {
		for at := i * m.taps; at < (i+1)*m.taps; at++ {
			if pair := abs(row[at] + row[at+m.taps]); pair > most {
				most = pair
			}
		}
	}
	return max(most, float32(math.Sqrt(sumOfSquares(row)/float64(len(row))))*maxWeight/maxRMS)
}

func sumOfSquares(values []float32) (sum float64) {
	for _, v := range values {
		sum += square(v)
	}
	return sum
}

func abs(v float32) float32 { return float32(math.Abs(float64(v))) }

func magnitude(values []float32) (most float32) {
	for _, v := range values {
		if abs(v) > most {
			most = abs(v)
		}
	}
	return most
}

// roundRow sets dst to a row in 8 bits, with reach at maxWeight, and returns its scale.
func roundRow(dst []int8, row []float32, reach float32) float32 {
	scale := max(reach/maxWeight, minScale)
	for i, v := range row {
		dst[i] = int8(math.RoundToEven(float64(v / scale)))
	}
	return scale
}

// balance rounds a few of a window's weights the other way, so that its errors add up to at most half a step.
// Neighbouring pixels are alike, so that sum matters most: a filter for edges must still give nothing on a flat patch.
func balance(rounded []int8, window []float32, scale float32) {
	excess := func(i int) float32 { return float32(rounded[i]) - window[i]/scale }
	var sum float32
	for i := range window {
		sum += excess(i)
	}
	sign := float32(math.Copysign(1, float64(sum)))
	for ; sum*sign > 0.5; sum -= sign {
		worst := 0
		for i := range window {
			if excess(i)*sign > excess(worst)*sign {
				worst = i
			}
		}
		rounded[worst] -= int8(sign)
	}
}

// roundRows returns a weight in 8 bits, with a scale for each place along its first axis.
func roundRows(values []float32, rows int) (rounded []int8, scales []float32) {
	rounded, scales = make([]int8, len(values)), make([]float32, rows)
	size := len(values) / rows
	for i := range scales {
		row := values[i*size:][:size]
		scales[i] = roundRow(rounded[i*size:], row, magnitude(row))
	}
	return rounded, scales
}

// roundProduct returns a product's weight in 8 bits, its scales, and its bias.
// The bias makes up for what the rounding adds to each output, given the mean of each input.
func (q *Quantizer) roundProduct(layer *graph.Node) (rounded []int8, scales, bias []float32) {
	m, input := q.matrixOf(layer), q.stats[layer.In[0]]
	rounded, scales, bias = make([]int8, len(m.values)), make([]float32, m.outputs), make([]float32, m.outputs)
	means := make([]float64, m.inputs*m.groups)
	if input.axis == layer.ChannelAxis() {
		for c := range input.channels {
			means[c] = input.mean(c)
		}
	}
	for o, b := range q.values(layer.In[2]) {
		row, first := m.row(o)
		dst := rounded[o*len(row):]
		scales[o] = roundRow(dst, row, m.reach(row))
		for at := 0; m.taps > 1 && at < len(row); at += m.taps {
			balance(dst[at:][:m.taps], row[at:][:m.taps], scales[o])
		}
		added := 0.0
		for i, v := range row {
			added += float64(float32(dst[i])*scales[o]-v) * means[first+i/m.taps]
		}
		bias[o] = b - float32(added)
	}
	return rounded, scales, bias
}
