package cli

// This file has what the commands share for models of named tensors.

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

type namedTensors = map[string]tensor.Tensor

// parseInputsFile accepts the name of a file of inputs, whose extension tells its format.
func parseInputsFile(text string) (string, error) {
	if !hasExtension(text, ".npz", ".npy", ".safetensors") {
		return "", errors.New("expected a name that ends in .npz, .npy or .safetensors")
	}
	return text, nil
}

// parseOutputsFile accepts the name of a file to write named tensors to.
func parseOutputsFile(text string) (string, error) {
	if !hasExtension(text, ".npz", ".safetensors") {
		return "", errors.New("expected a name that ends in .npz or .safetensors")
	}
	return parseNewFile(text)
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

// readInputs reads a file of tensors, and adapts them to a model's inputs.
func (a *app) readInputs(path string, ports []nn.Port) (inputs namedTensors, err error) {
	switch {
	case hasExtension(path, ".npy"):
		inputs, err = readLoneInput(path, ports)
	case hasExtension(path, ".npz"):
		inputs, err = npy.ReadArchiveFile(path)
	default:
		inputs, err = safetensors.ReadFile(path)
	}
	if err != nil {
		return nil, err
	}
	if err := a.adaptInputs(inputs, ports); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return inputs, nil
}

// readLoneInput reads a .npy file, whose array has no name, as a model's only input.
func readLoneInput(path string, ports []nn.Port) (namedTensors, error) {
	if len(ports) != 1 {
		return nil, fmt.Errorf("%s holds one array, and the model has %d inputs: give them by name, "+
			"as .npz or .safetensors", path, len(ports))
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	array, err := npy.Read(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return namedTensors{ports[0].Name: array}, nil
}

// adaptInputs gives a lone array the name of a lone input, and each array its input's type. It says what it changed.
func (a *app) adaptInputs(inputs namedTensors, ports []nn.Port) error {
	names := slices.Collect(maps.Keys(inputs))
	if len(ports) == 1 && len(names) == 1 && names[0] != ports[0].Name {
		a.display.Printf("Taking the array %q for the input %q.", names[0], ports[0].Name)
		inputs[ports[0].Name] = inputs[names[0]]
		delete(inputs, names[0])
	}
	for _, port := range ports {
		given, ok := inputs[port.Name]
		if !ok || given.DType() == port.DType {
			continue
		}
		converted, err := convertFaithfully(given, port.DType)
		if err != nil {
			return fmt.Errorf("input %q: %w", port.Name, err)
		}
		a.display.Printf("Converting the input %q from %v to %v.", port.Name, given.DType(), port.DType)
		inputs[port.Name] = converted
	}
	return nil
}

// convertFaithfully casts a tensor, unless that would change a value by more than a float's rounding.
func convertFaithfully(t tensor.Tensor, to tensor.DType) (tensor.Tensor, error) {
	converted, err := cast(t, to)
	if err != nil {
		return tensor.Tensor{}, err
	}
	before, err := valuesAs[float64](t)
	if err != nil {
		return tensor.Tensor{}, err
	}
	after, err := valuesAs[float64](converted)
	if err != nil {
		return tensor.Tensor{}, err
	}
	mayRound := isFloat(t.DType()) && isFloat(to)
	for i, x := range before {
		if after[i] != x && (!mayRound || math.IsInf(after[i], 0)) {
			return tensor.Tensor{}, fmt.Errorf("expected %v, found %v with the value %v", to, t.DType(), x)
		}
	}
	return converted, nil
}

func writeTensors(path string, tensors namedTensors) error {
	if hasExtension(path, ".npz") {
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
