package main

import (
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// A block is a grouped convolution with batch norm, gated by the whole image and added to its input.
type block struct {
	Grouped, Gate *nn.Conv2d
	Norm          *nn.BatchNorm
}

func (b *block) Forward(x nn.Value) nn.Value {
	y := b.Norm.Forward(b.Grouped.Forward(x)).ReLU()
	gate := b.Gate.Forward(y.AdaptiveAvgPool2d(1, 1)).Sigmoid()
	return x.Add(y.Mul(gate))
}

// ownNetwork classifies 16×16 colour images.
func ownNetwork() nn.Module {
	const width = 8
	return nn.Sequential{
		&nn.Conv2d{In: 3, Out: width, Kernel: 3, Stride: 2, Padding: 1},
		&block{
			Grouped: &nn.Conv2d{In: width, Out: width, Kernel: 3, Padding: 1, Groups: 2, NoBias: true},
			Gate:    &nn.Conv2d{In: width, Out: width, Kernel: 1},
			Norm:    &nn.BatchNorm{Channels: width},
		},
		nn.Func(func(x nn.Value) nn.Value { return x.MaxPool2d(2).GELU().Flatten().Dropout(0.2) }),
		&nn.LayerNorm{Shape: []int{width * 4 * 4}},
		&nn.Linear{In: width * 4 * 4, Out: classes},
	}
}

func ownModel() *models.Model {
	return must(models.Custom("own", ownNetwork(), preprocess(16), 1))
}

func preprocess(side int) vision.Preprocess {
	p := vision.ImageNet()
	p.Resize, p.Crop = side+4, side
	return p
}
