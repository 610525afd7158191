package models

import (
	"errors"
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/nn"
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
		class := scores.Best(out)
		probability := math.Exp(float64(out[class]) - scores.LogSumExp(out))
		predictions[i] = Prediction{Class: class, Label: m.Label(class), Probability: probability, Scores: out}
	}
	return predictions, nil
}

// Check reports whether the model can classify a blank image. Weights that are finite may still overflow.
func (m *Model) Check() error {
	_, err := m.Predict(&vision.Image{Width: 1, Height: 1, Channels: 1, Pix: []byte{0}})
	return err
}
