package models

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// Check reports whether the model answers. Weights that are finite may still overflow, so one that takes images must
// give finite outputs for a blank one. A [TensorModel] is tried on a row of zeros, if its other sizes are fixed.
func (m *Model) Check() error {
	if err := m.checkNet(); err != nil {
		return err
	}
	blank := &vision.Image{Width: 1, Height: 1, Channels: 1, Pix: []byte{0}}
	switch m.Kind {
	case Classifier:
		_, err := m.Predict(blank)
		return err
	case ImageModel:
		return m.checkImage(blank)
	}
	return m.checkZeros()
}

// checkImage reports whether the outputs for an image are finite.
func (m *Model) checkImage(image *vision.Image) error {
	inputs, err := m.Inputs(image)
	if err != nil {
		return err
	}
	outputs, err := runOnce(m.Net, inputs)
	if err != nil {
		return err
	}
	if name := firstInvalid(outputs, scores.Finite); name != "" {
		return fmt.Errorf("the model's output %q is not finite", name)
	}
	return nil
}

// checkZeros reports whether the model runs on a row of zeros. Those may be no valid input, so it may refuse them,
// and may give any values. But it must fit in memory.
func (m *Model) checkZeros() error {
	ports := m.Net.Signature().Inputs
	bytes := 0
	for _, p := range ports {
		if len(p.Shape) > 0 && p.Shape[0] == graph.Unknown {
			p.Shape[0] = 1
		}
		if !graph.Known(p.Shape) {
			return nil
		}
		bytes += p.DType.Size() * graph.Size(p.Shape)
	}
	if err := memory.Check("a row of its inputs", bytes); err != nil {
		return err
	}

	inputs := map[string]tensor.Tensor{}
	for _, p := range ports {
		zeros, err := tensor.FromBytes(p.DType, p.Shape, make([]byte, p.DType.Size()*graph.Size(p.Shape)))
		if err != nil {
			return err
		}
		inputs[p.Name] = zeros
	}
	_, err := runOnce(m.Net, inputs)
	if errors.Is(err, nn.ErrInput) && !errors.Is(err, nn.ErrTooLarge) {
		return nil
	}
	return err
}

func runOnce(net *nn.Net, inputs map[string]tensor.Tensor) (map[string]tensor.Tensor, error) {
	runner, err := net.Runner(nn.PlanConfig{})
	if err != nil {
		return nil, err
	}
	defer runner.Close()
	return runner.Run(inputs)
}

// firstInvalid returns the first name, in order, of a float32 tensor whose values are not valid, or "".
func firstInvalid(tensors map[string]tensor.Tensor, valid func([]float32) bool) string {
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		values, _ := tensor.Values[float32](tensors[name]) // nil for any other type
		if !valid(values) {
			return name
		}
	}
	return ""
}

// checkBuilt is checkWeights for the weights that m was just made from. Only if some were converted to float32 does it
// need a copy of its own.
func (m *Model) checkBuilt(weights map[string]tensor.Tensor) (err error) {
	for _, t := range weights {
		if t.DType() != tensor.F32 && t.DType() != tensor.I64 {
			weights, err = m.Net.Weights()
			break
		}
	}
	if err != nil {
		return err
	}
	return m.Architecture.checkWeights(weights)
}

// checkWeights returns an error if a weight is infinite or NaN. An ONNX file may hold infinities, as in a mask.
func (a Architecture) checkWeights(weights map[string]tensor.Tensor) error {
	valid := scores.Finite
	if a.isImported() {
		valid = func(values []float32) bool { return scores.Finite(values) || !slices.ContainsFunc(values, isNaN) }
	}
	if name := firstInvalid(weights, valid); name != "" {
		return fmt.Errorf("the weight %s holds a value that is not finite", name)
	}
	return nil
}

func isNaN(x float32) bool { return math.IsNaN(float64(x)) }
