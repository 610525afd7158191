package models

import (
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// A mobileNet is a MobileNetV3, with timm's names.
type mobileNet struct {
	Stem   *nn.Conv2d `nn:"conv_stem"`
	BN1    *nn.BatchNorm
	Blocks nn.Sequential
	Last   *nn.Conv2d `nn:"conv_head"`  // it follows the pool
	Head   *nn.Linear `nn:"classifier"` // nil in a backbone
}

// A mobileNetSize describes a MobileNetV3 at its full width.
type mobileNetSize struct {
	name             string
	stages           [][]mobileNetBlock
	pooled, features int // channels before and after its last convolution
}

// A mobileNetBlock gives a block's hidden channels as a percentage of its input's.
type mobileNetBlock struct {
	kernel, stride, expansion, out int
	excite, hardSwish              bool // without the second, it has ReLUs
}

var mobileNetSmall = mobileNetSize{name: "small", pooled: 576, features: 1024, stages: [][]mobileNetBlock{
	{{3, 2, 100, 16, true, false}},
	{{3, 2, 450, 24, false, false}, {3, 1, 367, 24, false, false}},
	{{5, 2, 400, 40, true, true}, {5, 1, 600, 40, true, true}, {5, 1, 600, 40, true, true}},
	{{5, 1, 300, 48, true, true}, {5, 1, 300, 48, true, true}},
	{{5, 2, 600, 96, true, true}, {5, 1, 600, 96, true, true}, {5, 1, 600, 96, true, true}},
}}

var mobileNetLarge = mobileNetSize{name: "large", pooled: 960, features: 1280, stages: [][]mobileNetBlock{
	{{3, 1, 100, 16, false, false}},
	{{3, 2, 400, 24, false, false}, {3, 1, 300, 24, false, false}},
	{{5, 2, 300, 40, true, false}, {5, 1, 300, 40, true, false}, {5, 1, 300, 40, true, false}},
	{
		{3, 2, 600, 80, false, true}, {3, 1, 250, 80, false, true},
		{3, 1, 230, 80, false, true}, {3, 1, 230, 80, false, true},
	},
	{{3, 1, 600, 112, true, true}, {3, 1, 600, 112, true, true}},
	{{5, 2, 600, 160, true, true}, {5, 1, 600, 160, true, true}, {5, 1, 600, 160, true, true}},
}}

// newMobileNet returns a MobileNetV3 with a percentage of its full width.
func newMobileNet(a Architecture, size mobileNetSize, width int, style mobileStyle) *mobileNet {
	m := new(mobileNet)
	in := 16
	m.Stem, m.BN1 = style.convNorm(3, in, 3, 2)
	for _, blocks := range size.stages {
		var stage nn.Sequential
		for _, b := range blocks {
			out := scaleChannels(b.out, width)
			stage = append(stage, b.module(in, out, style))
			in = out
		}
		m.Blocks = append(m.Blocks, stage)
	}
	widen := new(hardSwishConv)
	widen.Conv, widen.BN1 = style.convNorm(in, scaleChannels(size.pooled, width), 1, 1)
	m.Blocks = append(m.Blocks, nn.Sequential{widen})
	m.Last = &nn.Conv2d{In: widen.Conv.Out, Out: size.features, Kernel: 1}
	m.Head = newHead(size.features, a)
	return m
}

func (b mobileNetBlock) module(in, out int, style mobileStyle) nn.Module {
	hidden := scaleChannels(in, b.expansion)
	var excite *squeezeExcite
	if b.excite {
		excite = newSqueezeExcite(hidden, scaleChannels(hidden, 25), nn.Value.ReLU, nn.Value.HardSigmoid)
	}
	activate := nn.Value.ReLU
	if b.hardSwish {
		activate = nn.Value.HardSwish
	}
	return style.block(blockSize{in, hidden, out, b.kernel, b.stride}, activate, excite)
}

func (m *mobileNet) Forward(x nn.Value) nn.Value {
	x = m.Blocks.Forward(m.BN1.Forward(m.Stem.Forward(x)).HardSwish())
	x = m.Last.Forward(x.AdaptiveAvgPool2d(1, 1)).HardSwish()
	return classify(m.Head, x.Flatten())
}

type hardSwishConv struct {
	Conv *nn.Conv2d
	BN1  *nn.BatchNorm
}

func (c *hardSwishConv) Forward(x nn.Value) nn.Value {
	return c.BN1.Forward(c.Conv.Forward(x)).HardSwish()
}

func mobileNetFamilies() []family {
	all := []family{mobileNetFamily("", mobileNetSmall, 50)}
	for _, prefix := range []string{"", tensorFlowPrefix} {
		for _, size := range []mobileNetSize{mobileNetSmall, mobileNetLarge} {
			all = append(all, mobileNetFamily(prefix, size, 75), mobileNetFamily(prefix, size, 100))
		}
	}
	return all
}

func mobileNetFamily(prefix string, size mobileNetSize, width int) family {
	style := mobileStyle{tensorFlow: prefix != ""}
	return family{
		name: fmt.Sprintf("%smobilenetv3_%s_%03d", prefix, size.name, width),
		build: func(a *Architecture) (nn.Module, error) {
			err := a.setImageNetDefaults()
			return newMobileNet(*a, size, width, style), err
		},
		resembles: func(w stateDict) bool {
			m := newMobileNet(Architecture{}, size, width, style)
			return hasShape(w, "conv_head.weight", m.Last.Out, m.Last.In, 1, 1) && hasStages(w, m.Blocks)
		},
		preprocess: func() vision.Preprocess {
			if style.tensorFlow {
				return vision.Preprocess{Resize: 256, Crop: 224, Mean: halves(), Std: halves()}
			}
			return bicubicImageNet()
		},
		traits:   traits.BatchNorm,
		head:     "classifier",
		timmPool: "avg",
	}
}
