// Package link lets package onnx pass graphs to and from a *nn.Net, without making graphs a part of nn's API.
// Package nn sets its variables. A net is typed any, since internal packages cannot import nn.
package link

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// NewNet returns a *nn.Net that owns g. It copies each of g.Params from weights, as Net.SetWeights does.
func NewNet(g *graph.Graph, weights map[string]tensor.Tensor) (net any, err error) {
	return FillNet(g, weights, func(tensor.Tensor) {})
}

// FillNet is NewNet, but passes each weight to copied as soon as it needs it no more.
var FillNet func(g *graph.Graph, weights map[string]tensor.Tensor, copied func(tensor.Tensor)) (net any, err error)

// CopyWeights copies each parameter of the *nn.Net part to the one of the same name and shape in the *nn.Net whole.
var CopyWeights func(whole, part any) error

// Pending returns the bytes of the host's memory that a new *nn.Training or *nn.Inference will take once it runs.
var Pending func(plan any) int

// Trained returns the parameters that a *nn.Training has gradients for.
var Trained func(plan any) []*graph.Param

// Graph returns the graph of a *nn.Net, from before any pass. It must not be changed.
var Graph func(net any) *graph.Graph

// StaysOnCPU reports whether a *nn.Net is one that no GPU runs: one in int8.
func StaysOnCPU(net any) bool { return Graph(net).IsQuantized() }
