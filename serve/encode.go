package serve

// Predictions are encoded by appending to a buffer that is reused, since encoding/json would allocate.

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
)

// A rowEncoder appends something about one image to b, given the model's outputs for it.
type rowEncoder func(b []byte, row []float32, v *version) []byte

// appendRows appends a JSON list of what encode makes of each row of outputs.
func appendRows(b []byte, outputs []float32, v *version, encode rowEncoder) []byte {
	b = append(b, '[')
	for start := 0; start < len(outputs); start += v.classes {
		if start > 0 {
			b = append(b, ',')
		}
		b = encode(b, outputs[start:start+v.classes], v)
	}
	return append(b, ']')
}

// best returns a row's likeliest class.
func (v *version) best(row []float32) int { return scores.Best(v.model.ClassScores(row)) }

// bestProbability returns the probability of a row's best class.
func (v *version) bestProbability(row []float32) float32 {
	return float32(v.model.Probability(row, v.best(row)))
}

func appendInt(b []byte, n int) []byte { return strconv.AppendInt(b, int64(n), 10) }

// These rowEncoders write JSON.

func appendClass(b []byte, row []float32, v *version) []byte {
	return appendInt(b, v.best(row))
}

func appendProbability(b []byte, row []float32, v *version) []byte {
	return strconv.AppendFloat(b, float64(v.bestProbability(row)), 'g', -1, 32)
}

func appendLabel(b []byte, row []float32, v *version) []byte {
	return append(b, v.jsonLabels[v.best(row)]...)
}

// These rowEncoders write the binary tensors of the Open Inference Protocol.

func appendBinaryClass(b []byte, row []float32, v *version) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(v.best(row)))
}

func appendBinaryProbability(b []byte, row []float32, v *version) []byte {
	return binary.LittleEndian.AppendUint32(b, math.Float32bits(v.bestProbability(row)))
}

func appendBinaryLabel(b []byte, row []float32, v *version) []byte {
	return appendBinaryStrings(b, v.model.Label(v.best(row)))
}
