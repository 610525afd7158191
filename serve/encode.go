package serve

// Predictions are encoded by appending to a buffer that is reused, since encoding/json would allocate.

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
)

// A rowEncoder appends something about one image to b, given the model's score for each class.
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

// bestProbability returns the softmax probability of a row's best class.
func bestProbability(row []float32) float32 {
	best := row[scores.Best(row)]
	return float32(math.Exp(float64(best) - scores.LogSumExp(row)))
}

func appendInt(b []byte, n int) []byte { return strconv.AppendInt(b, int64(n), 10) }

func appendFloat(b []byte, x float32) []byte { return strconv.AppendFloat(b, float64(x), 'g', -1, 32) }

// These rowEncoders write JSON.

// appendScores writes no brackets, so that the rows join into one flat list.
func appendScores(b []byte, row []float32, _ *version) []byte {
	for i, score := range row {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendFloat(b, score)
	}
	return b
}

func appendClass(b []byte, row []float32, _ *version) []byte {
	return appendInt(b, scores.Best(row))
}

func appendProbability(b []byte, row []float32, _ *version) []byte {
	return appendFloat(b, bestProbability(row))
}

func appendLabel(b []byte, row []float32, v *version) []byte {
	return append(b, v.jsonLabels[scores.Best(row)]...)
}

// These rowEncoders write the binary tensors of the Open Inference Protocol.

func appendBinaryScores(b []byte, row []float32, _ *version) []byte {
	for _, score := range row {
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(score))
	}
	return b
}

func appendBinaryClass(b []byte, row []float32, _ *version) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(scores.Best(row)))
}

func appendBinaryProbability(b []byte, row []float32, _ *version) []byte {
	return binary.LittleEndian.AppendUint32(b, math.Float32bits(bestProbability(row)))
}

func appendBinaryLabel(b []byte, row []float32, v *version) []byte {
	label := v.model.Label(scores.Best(row))
	b = binary.LittleEndian.AppendUint32(b, uint32(len(label)))
	return append(b, label...)
}
