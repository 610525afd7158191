package models

import (
	"errors"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A Precision says in what numbers a model's layers compute.
type Precision string

// The precisions.
const (
	Float32 Precision = ""
	Int8    Precision = "int8" // in all or some layers, by package quantize or as its ONNX file came
)

// String returns "float32" or "int8".
func (p Precision) String() string {
	if p == Float32 {
		return "float32"
	}
	return string(p)
}

func precisionOf(g *graph.Graph) Precision {
	if g.IsQuantized() {
		return Int8
	}
	return Float32
}

// ErrQuantized means that an [Int8] model was asked to learn.
var ErrQuantized = errors.New("a model in int8 cannot be trained: start from the one that it was made from")
