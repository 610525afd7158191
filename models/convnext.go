package models

import (
	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/nn"
)

// A convNeXt is a ConvNeXt, with timm's names.
type convNeXt struct {
	Stem   nn.Sequential
	Stages nn.Sequential
	Norm   *nn.LayerNorm `nn:"head.norm"`
	Head   *nn.Linear    `nn:"head.fc"` // nil in a backbone
}

// A convNeXtSize describes a ConvNeXt. Each of its four stages is twice as wide as the one before.
type convNeXtSize struct {
	name   string
	width  int
	depths [4]int
}

var convNeXtSizes = []convNeXtSize{
	{"atto", 40, [4]int{2, 2, 6, 2}},
	{"femto", 48, [4]int{2, 2, 6, 2}},
	{"pico", 64, [4]int{2, 2, 6, 2}},
	{"nano", 80, [4]int{2, 2, 8, 2}},
	{"tiny", 96, [4]int{3, 3, 9, 3}},
	{"small", 96, [4]int{3, 3, 27, 3}},
	{"base", 128, [4]int{3, 3, 27, 3}},
	{"large", 192, [4]int{3, 3, 27, 3}},
	{"xlarge", 256, [4]int{3, 3, 27, 3}},
}

const (
	convNeXtEps = 1e-6
	// Narrower ConvNeXts store their perceptrons as 1×1 convolutions.
	firstLinearConvNeXtWidth = 96
)

func newConvNeXt(a Architecture, size convNeXtSize) *convNeXt {
	width := size.width
	m := &convNeXt{Stem: nn.Sequential{&nn.Conv2d{In: 3, Out: width, Kernel: 4, Stride: 4}, newPixelNorm(width)}}
	for i, depth := range size.depths {
		stage := new(convNeXtStage)
		if i > 0 {
			halve := &nn.Conv2d{In: width, Out: 2 * width, Kernel: 2, Stride: 2}
			stage.Downsample = nn.Sequential{newPixelNorm(width), halve}
			width *= 2
		}
		for range depth {
			stage.Blocks = append(stage.Blocks, newConvNeXtBlock(width, size.width < firstLinearConvNeXtWidth))
		}
		m.Stages = append(m.Stages, stage)
	}
	m.Norm = layerNorm(width, convNeXtEps)
	m.Head = newHead(width, a)
	return m
}

func (m *convNeXt) Forward(x nn.Value) nn.Value {
	x = m.Stages.Forward(m.Stem.Forward(x))
	return classify(m.Head, m.Norm.Forward(x.AdaptiveAvgPool2d(1, 1).Flatten()))
}

type convNeXtStage struct{ Downsample, Blocks nn.Sequential }

func (s *convNeXtStage) Forward(x nn.Value) nn.Value {
	return s.Blocks.Forward(s.Downsample.Forward(x))
}

// A convNeXtBlock mixes pixels with a depthwise convolution, and then channels with a perceptron.
type convNeXtBlock struct {
	Depthwise *nn.Conv2d `nn:"conv_dw"`
	Norm      *nn.LayerNorm
	MLP       *perceptron
	Gamma     *nn.Parameter
	convMLP   bool // the perceptron takes images with their channels first
}

func newConvNeXtBlock(width int, convMLP bool) *convNeXtBlock {
	dense := func(in, out int) nn.Module {
		if convMLP {
			return &nn.Conv2d{In: in, Out: out, Kernel: 1}
		}
		return &nn.Linear{In: in, Out: out}
	}
	return &convNeXtBlock{
		Depthwise: &nn.Conv2d{In: width, Out: width, Kernel: 7, Padding: 3, Groups: width},
		Norm:      layerNorm(width, convNeXtEps),
		MLP:       &perceptron{FC1: dense(width, 4*width), FC2: dense(4*width, width)},
		Gamma:     &nn.Parameter{Shape: []int{width}, Mean: 1e-6},
		convMLP:   convMLP,
	}
}

func (b *convNeXtBlock) Forward(x nn.Value) nn.Value {
	y := b.Norm.Forward(channelsLast(b.Depthwise.Forward(x)))
	if b.convMLP {
		y = channelsLast(b.MLP.Forward(channelsFirst(y)))
	} else {
		y = b.MLP.Forward(y)
	}
	return x.Add(channelsFirst(scaled(y, b.Gamma)))
}

func channelsLast(x nn.Value) nn.Value  { return x.Permute(1, 2, 0) }
func channelsFirst(x nn.Value) nn.Value { return x.Permute(2, 0, 1) }

// A pixelNorm normalises the channels of each pixel.
type pixelNorm struct{ *nn.LayerNorm }

func newPixelNorm(width int) *pixelNorm { return &pixelNorm{layerNorm(width, convNeXtEps)} }

func (n *pixelNorm) Forward(x nn.Value) nn.Value {
	return channelsFirst(n.LayerNorm.Forward(channelsLast(x)))
}

func convNeXtFamilies() []family {
	var all []family
	for _, size := range convNeXtSizes {
		all = append(all, family{
			name: "convnext_" + size.name,
			build: func(a *Architecture) (nn.Module, error) {
				err := a.setImageNetDefaults()
				return newConvNeXt(*a, size), err
			},
			resembles: func(w stateDict) bool {
				return hasShape(w, "stem.0.weight", size.width, 3, 4, 4) &&
					count(w, "stages.2.blocks.%d.gamma") == size.depths[2]
			},
			preprocess: bicubicImageNet,
			traits:     traits.LayerNorm,
			head:       "head.fc",
			timmPool:   "avg",
		})
	}
	return all
}
