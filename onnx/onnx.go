// Package onnx reads and writes ONNX files, as networks of package nn.
//
// [ReadFile] returns a network that runs on named tensors through [nn.Net.Runner], and [WriteFile] writes any network
// for other runtimes. Neither needs a C library. To get a model with labels and preprocessing too, which can be trained
// and served, use models.Open and Model.Export instead.
package onnx

import "github.com/gaggle-ml/gaggle/nn"

// A Model is what an ONNX file holds.
type Model struct {
	Net      *nn.Net
	Metadata map[string]string
}
