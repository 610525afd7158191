package models

import (
	"errors"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// A Prediction is a model's answer for one image.
type Prediction struct {
	Class       int
	Label       string
	Probability float64
	Scores      []float32 // the model's raw outputs
}

// Predict classifies images. It compiles a plan on each call, so pass it many at once. It is safe for concurrent use.
func (m *Model) Predict(images ...*vision.Image) ([]Prediction, error) {
	if err := m.CheckClassifier(); err != nil {
		return nil, err
	}
	if err := m.checkNet(); err != nil {
		return nil, err
	}
	plan, err := m.Net.Inference(nn.PlanConfig{})
	if err != nil {
		return nil, err
	}
	defer plan.Close()

	shape := m.Net.Input()
	input := make([]float32, shape[0]*shape[1]*shape[2])
	predictions := make([]Prediction, len(images))
	for i, image := range images {
		out := make([]float32, m.Net.Output()[0])
		if err := m.Preprocess.Apply(input, image); err != nil {
			return nil, err
		}
		if err := plan.Run(out, input); err != nil {
			return nil, err
		}
		if !scores.Finite(out) {
			return nil, errors.New("the model's outputs are not finite")
		}
		class := scores.Best(m.ClassScores(out))
		probability := m.Probability(out, class)
		predictions[i] = Prediction{Class: class, Label: m.Label(class), Probability: probability, Scores: out}
	}
	return predictions, nil
}

// Probability returns the probability of a class, given a classifier's outputs for one image.
func (i *Info) Probability(outputs []float32, class int) float64 {
	outputs = i.ClassScores(outputs)
	if i.Softmax {
		return float64(outputs[class])
	}
	return math.Exp(float64(outputs[class]) - scores.LogSumExp(outputs))
}

// Inputs preprocesses a batch of images, for a Runner of the model's Net.
// Unless the Net's signature is Batched, pass one image at a time.
func (m *Model) Inputs(images ...*vision.Image) (map[string]tensor.Tensor, error) {
	if !m.TakesImages() {
		return nil, errTensors
	}
	if err := m.checkNet(); err != nil {
		return nil, err
	}
	shape := m.Preprocess.Shape()
	size := graph.Size(shape)
	values := make([]float32, len(images)*size)
	for i, image := range images {
		if err := m.Preprocess.Apply(values[i*size:], image); err != nil {
			return nil, err
		}
	}
	name := m.Net.Signature().Inputs[0].Name
	return map[string]tensor.Tensor{name: tensor.Of(values, slices.Insert(shape, 0, len(images))...)}, nil
}
