package link

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Package onnx sets these, for the graph that a model folder stores apart from its weights.
var (
	// EncodeStored returns g as an ONNX file, whose parameters are external data in a file beside it.
	// offsets says where in that each one begins.
	EncodeStored func(g *graph.Graph, file string, offsets map[string]int) ([]byte, error)

	// DecodeStored returns the graph that EncodeStored was given. It finds the parameters' shapes in weights, by name.
	DecodeStored func(data []byte, weights map[string]tensor.Tensor) (*graph.Graph, error)
)
