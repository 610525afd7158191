package cli

// This file has what the commands share for models of named tensors.

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

type namedTensors = map[string]tensor.Tensor

// parseTensorFile accepts the name of a file of named tensors, whose extension tells its format.
func parseTensorFile(text string) (string, error) {
	if !isArchive(text) && !strings.EqualFold(filepath.Ext(text), ".safetensors") {
		return "", errors.New("expected a name that ends in .npz or .safetensors")
	}
	return text, nil
}

func parseNewTensorFile(text string) (string, error) {
	if _, err := parseTensorFile(text); err != nil {
		return "", err
	}
	return parseNewFile(text)
}

func isArchive(path string) bool { return strings.EqualFold(filepath.Ext(path), ".npz") }

func readTensors(path string) (namedTensors, error) {
	if isArchive(path) {
		return npy.ReadArchiveFile(path)
	}
	return safetensors.ReadFile(path)
}

func writeTensors(path string, tensors namedTensors) error {
	if isArchive(path) {
		return npy.WriteArchiveFile(path, tensors)
	}
	return safetensors.WriteFile(path, tensors)
}

// cast converts a tensor's elements to another type.
func cast(t tensor.Tensor, to tensor.DType) (tensor.Tensor, error) {
	var b graph.Builder
	n := b.Add(graph.Cast, to, b.Input("", t.DType(), t.Shape(), nil))
	if b.Err != nil {
		return tensor.Tensor{}, b.Err
	}
	return n.Eval([]tensor.Tensor{t})
}

// valuesAs returns a tensor's elements, converted to T.
func valuesAs[T tensor.Element](t tensor.Tensor) ([]T, error) {
	converted, err := cast(t, tensor.DTypeOf[T]())
	if err != nil {
		return nil, err
	}
	return tensor.Values[T](converted)
}

func isFloat(d tensor.DType) bool {
	return d == tensor.F16 || d == tensor.BF16 || d == tensor.F32 || d == tensor.F64
}

// freeSizeName returns the name of a port's free size: its symbol, or else the port's name and the axis.
func freeSizeName(port nn.Port, axis int) string {
	if axis < len(port.Symbols) && port.Symbols[axis] != "" {
		return port.Symbols[axis]
	}
	return fmt.Sprintf("%s:%d", port.Name, axis)
}
