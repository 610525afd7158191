package models

import (
	"cmp"
	"errors"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// ConvNet is a small classifier of 28×28 grey images. Its outputs are log probabilities.
// Nothing lies between its two linear layers, because the PyTorch model whose weights it loads has nothing there.
type ConvNet struct {
	Conv1 *nn.Conv2d `nn:"conv1"`
	FC    *nn.Linear `nn:"fc"`
	Out   *nn.Linear `nn:"out"`
}

// NewConvNet returns a ConvNet with layerSize values between its linear layers.
func NewConvNet(layerSize, classes int) *ConvNet {
	return &ConvNet{
		Conv1: &nn.Conv2d{In: 1, Out: 3, Kernel: 3},
		FC:    &nn.Linear{In: 3 * 8 * 8, Out: layerSize},
		Out:   &nn.Linear{In: layerSize, Out: classes},
	}
}

// Forward implements [nn.Module].
func (m *ConvNet) Forward(x nn.Value) nn.Value {
	x = m.Conv1.Forward(x).MaxPool2d(3).ReLU().Flatten()
	x = m.FC.Forward(x)
	x = m.Out.Forward(x)
	if m.Out.Out == 1 { // a logit, whose softmax would always be 1
		return x
	}
	return x.LogSoftmax()
}

const convNetName = Default

var convNetFamily = family{
	name: convNetName,
	build: func(a *Architecture) (nn.Module, error) {
		if a.Backbone {
			return nil, errors.New("a convnet cannot be a backbone")
		}
		a.LayerSize = cmp.Or(a.LayerSize, 192)
		a.Classes = cmp.Or(a.Classes, 10)
		return NewConvNet(a.LayerSize, a.Classes), nil
	},
	resembles: func(w stateDict) bool {
		return hasShape(w, "conv1.weight", 3, 1, 3, 3) || sizeOf(w, "fc.weight", 1) == 3*8*8 && has(w, "out.weight")
	},
	readSizes: func(a *Architecture, w stateDict) { a.LayerSize = sizeOf(w, "fc.weight", 0) },
	preprocess: func() vision.Preprocess { // MNIST's statistics
		return vision.Preprocess{Resize: 28, Crop: 28, Mean: []float64{0.1307}, Std: []float64{0.3081}}
	},
	traits: traits.ConvNet,
	head:   "out",
}
