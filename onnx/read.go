package onnx

import "errors"

// ReadFile reads an ONNX file, and any external data beside it.
func ReadFile(path string) (*Model, error) { return nil, errors.New("not yet") }
