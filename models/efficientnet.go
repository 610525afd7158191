package models

import (
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// An efficientNet is an EfficientNet, with timm's names.
type efficientNet struct {
	Stem     *nn.Conv2d `nn:"conv_stem"`
	Blocks   nn.Sequential
	Last     *nn.Conv2d `nn:"conv_head"`
	BN1, BN2 *nn.BatchNorm
	Head     *nn.Linear `nn:"classifier"` // nil in a backbone
}

// efficientNetStages are those of B0. The stride is that of a stage's first block.
var efficientNetStages = []struct{ blocks, kernel, stride, expansion, out int }{
	{1, 3, 1, 1, 16},
	{2, 3, 2, 6, 24},
	{2, 5, 2, 6, 40},
	{3, 3, 2, 6, 80},
	{3, 5, 1, 6, 112},
	{4, 5, 2, 6, 192},
	{1, 3, 1, 6, 320},
}

// An efficientNetSize gives a width and a depth as percentages of B0's, and the side of the images.
type efficientNetSize struct{ width, depth, side int }

// efficientNetSizes are those of B0 to B7.
var efficientNetSizes = []efficientNetSize{
	{100, 100, 224},
	{100, 110, 240},
	{110, 120, 260},
	{120, 140, 300},
	{140, 180, 380},
	{160, 220, 456},
	{180, 260, 528},
	{200, 310, 600},
}

func newEfficientNet(a Architecture, size efficientNetSize, style mobileStyle) *efficientNet {
	m := new(efficientNet)
	in := scaleChannels(32, size.width)
	m.Stem, m.BN1 = style.convNorm(3, in, 3, 2)
	for _, s := range efficientNetStages {
		var stage nn.Sequential
		out := scaleChannels(s.out, size.width)
		stride := s.stride
		for range (s.blocks*size.depth + 99) / 100 {
			hidden := in * s.expansion
			excite := newSqueezeExcite(hidden, in/4, nn.Value.SiLU, nn.Value.Sigmoid)
			stage = append(stage, style.block(blockSize{in, hidden, out, s.kernel, stride}, nn.Value.SiLU, excite))
			in, stride = out, 1
		}
		m.Blocks = append(m.Blocks, stage)
	}
	m.Last, m.BN2 = style.convNorm(in, scaleChannels(1280, size.width), 1, 1)
	m.Head = newHead(m.Last.Out, a)
	return m
}

func (m *efficientNet) Forward(x nn.Value) nn.Value {
	x = m.BN1.Forward(m.Stem.Forward(x)).SiLU()
	x = m.BN2.Forward(m.Last.Forward(m.Blocks.Forward(x))).SiLU()
	return classify(m.Head, x.AdaptiveAvgPool2d(1, 1).Flatten())
}

func efficientNetFamilies() []family {
	var all []family
	for _, prefix := range []string{"", tensorFlowPrefix} {
		for i, size := range efficientNetSizes {
			name := fmt.Sprintf("%sefficientnet_b%d", prefix, i)
			all = append(all, efficientNetFamily(name, size, mobileStyle{tensorFlow: prefix != ""}))
		}
	}
	return all
}

func efficientNetFamily(name string, size efficientNetSize, style mobileStyle) family {
	return family{
		name: name,
		build: func(a *Architecture) (nn.Module, error) {
			err := a.setImageNetDefaults()
			return newEfficientNet(*a, size, style), err
		},
		resembles: func(w stateDict) bool {
			m := newEfficientNet(Architecture{}, size, style)
			return hasShape(w, "conv_head.weight", m.Last.Out, m.Last.In, 1, 1) && hasStages(w, m.Blocks) &&
				has(w, "blocks.0.0.se.conv_reduce.weight")
		},
		preprocess: func() vision.Preprocess {
			p := bicubicImageNet()
			p.Resize, p.Crop = size.side+32, size.side
			return p
		},
		traits:   traits.BatchNorm,
		head:     "classifier",
		timmPool: "avg",
	}
}
