package serve

// In Triton's extension for classification, a request asks for the K largest elements of each row of an output.
// It gets them as strings of "score:index:label", best first.

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
	"github.com/gaggle-ml/gaggle/tensor"
)

// checkClassification refuses a request for the classification of an output that has no scores, or for too much of it.
func (x *exchange) checkClassification(v *version, output requestedOutput) error {
	if output.classification == 0 {
		return nil
	}
	if output.dtype != tensor.F32 {
		return fmt.Errorf("classification needs an output of FP32 scores, and %q is not one", output.Name)
	}
	rows, k := 1, output.classification
	if v.batched {
		rows = x.inputs[0].Shape[0]
	}
	if v.classes > 0 {
		k = min(k, len(v.jsonLabels))
	}
	if k > maxClassifications/rows {
		return statusf(http.StatusRequestEntityTooLarge,
			"a request may ask for up to %d classifications in all its rows", maxClassifications)
	}
	return nil
}

// classifications returns the strings for the k largest elements of each row of an output, and their shape.
func (v *version) classifications(a *tensorjson.Array, k int) (texts []string, shape []int) {
	rows := 1
	if v.batched {
		rows = a.Shape[0]
		shape = append(shape, rows)
	}
	for row := range slices.Chunk(a.Floats(), max(1, a.Len()/rows)) {
		if v.classes > 0 {
			row = v.model.ClassScores(row)
		}
		for _, class := range scores.Top(row, k) {
			text := strconv.FormatFloat(float64(row[class]), 'f', -1, 32) + ":" + strconv.Itoa(class)
			if v.classes > 0 {
				text += ":" + v.model.Label(class)
			}
			texts = append(texts, text)
		}
	}
	return texts, append(shape, len(texts)/rows)
}

// appendJSONStrings appends a BYTES tensor as a flat list.
func appendJSONStrings(b []byte, texts []string) []byte {
	b = append(b, '[')
	for i, text := range texts {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, jsonString(text)...)
	}
	return append(b, ']')
}

// appendBinaryStrings appends the elements of a BYTES tensor, each after its length.
func appendBinaryStrings(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = binary.LittleEndian.AppendUint32(b, uint32(len(text)))
		b = append(b, text...)
	}
	return b
}
