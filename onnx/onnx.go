// Package onnx reads and writes ONNX files, as networks of package nn.
package onnx

import "github.com/gaggle-ml/gaggle/nn"

// A Model is what an ONNX file holds.
type Model struct {
	Net      *nn.Net
	Metadata map[string]string
}
