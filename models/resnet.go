package models

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// ResNet is a residual network with torchvision's names and initialisation. It takes RGB images of any size,
// and its outputs are scores.
type ResNet struct {
	Conv1                          *nn.Conv2d
	BN1                            *nn.BatchNorm
	Layer1, Layer2, Layer3, Layer4 nn.Sequential
	FC                             *nn.Linear // if nil, the outputs are the pooled features
}

// resNetBlocks gives the number of blocks in each layer, by depth.
var resNetBlocks = map[int][4]int{
	18:  {2, 2, 2, 2},
	34:  {3, 4, 6, 3},
	50:  {3, 4, 6, 3},
	101: {3, 4, 23, 3},
	152: {3, 8, 36, 3},
}

const (
	firstBottleneckDepth = 50 // ResNets from this depth on have bottleneck blocks
	bottleneckExpansion  = 4  // a bottleneck's output channels over its width
)

// NewResNet returns a ResNet whose depth is 18, 34, 50, 101 or 152.
func NewResNet(depth, classes int) (*ResNet, error) {
	blocks, ok := resNetBlocks[depth]
	if !ok {
		return nil, fmt.Errorf("there is no ResNet of depth %d: expected 18, 34, 50, 101 or 152", depth)
	}
	m := &ResNet{}
	channels := 64
	m.Conv1, m.BN1 = convNorm(3, channels, 7, 2)
	for i, layer := range []*nn.Sequential{&m.Layer1, &m.Layer2, &m.Layer3, &m.Layer4} {
		for j := range blocks[i] {
			stride := 1
			if i > 0 && j == 0 { // each layer after the first begins by halving the image
				stride = 2
			}
			b, out := newBlock(channels, 64<<i, stride, depth >= firstBottleneckDepth)
			*layer = append(*layer, b)
			channels = out
		}
	}
	m.FC = &nn.Linear{In: channels, Out: classes}
	return m, nil
}

// convNorm returns a convolution that keeps an image's size but for its stride, and the batch norm that follows it.
func convNorm(in, out, kernel, stride int) (*nn.Conv2d, *nn.BatchNorm) {
	conv := &nn.Conv2d{In: in, Out: out, Kernel: kernel, Stride: stride, Padding: kernel / 2, NoBias: true, Kaiming: true}
	return conv, &nn.BatchNorm{Channels: out}
}

// Forward implements [nn.Module].
func (m *ResNet) Forward(x nn.Value) nn.Value {
	x = m.BN1.Forward(m.Conv1.Forward(x)).ReLU()
	x = nn.Pool{Size: 3, Stride: 2, Padding: 1}.Max(x)
	x = nn.Sequential{m.Layer1, m.Layer2, m.Layer3, m.Layer4}.Forward(x)
	return classify(m.FC, x.AdaptiveAvgPool2d(1, 1).Flatten())
}

// A block is a residual block. It has a third convolution if it is a bottleneck.
type block struct {
	Conv1, Conv2, Conv3 *nn.Conv2d
	BN1, BN2, BN3       *nn.BatchNorm
	Downsample          nn.Sequential // empty if the input has the output's shape already
}

// newBlock returns a block, and the channels of its output.
func newBlock(in, width, stride int, bottleneck bool) (*block, int) {
	b := new(block)
	out := width
	if bottleneck {
		out = bottleneckExpansion * width
		b.Conv1, b.BN1 = convNorm(in, width, 1, 1)
		b.Conv2, b.BN2 = convNorm(width, width, 3, stride)
		b.Conv3, b.BN3 = convNorm(width, out, 1, 1)
	} else {
		b.Conv1, b.BN1 = convNorm(in, width, 3, stride)
		b.Conv2, b.BN2 = convNorm(width, width, 3, 1)
	}
	if stride > 1 || in != out {
		conv, norm := convNorm(in, out, 1, stride)
		b.Downsample = nn.Sequential{conv, norm}
	}
	return b, out
}

func (b *block) Forward(x nn.Value) nn.Value {
	y := b.BN1.Forward(b.Conv1.Forward(x)).ReLU()
	y = b.BN2.Forward(b.Conv2.Forward(y))
	if b.Conv3 != nil {
		y = b.BN3.Forward(b.Conv3.Forward(y.ReLU()))
	}
	return y.Add(b.Downsample.Forward(x)).ReLU()
}

func resNetName(depth int) string { return fmt.Sprint("resnet", depth) }

func resNetFamilies() []family {
	var all []family
	for _, depth := range slices.Sorted(maps.Keys(resNetBlocks)) {
		all = append(all, resNetFamily(depth))
	}
	return all
}

func resNetFamily(depth int) family {
	return family{
		name: resNetName(depth),
		build: func(a *Architecture) (nn.Module, error) {
			if err := a.setImageNetDefaults(); err != nil {
				return nil, err
			}
			m, err := NewResNet(depth, a.Classes)
			if err == nil && a.Backbone {
				m.FC = nil
			}
			return m, err
		},
		resembles: func(w stateDict) bool { // the length of the third layer, and the kind of its blocks, tell the depth
			return count(w, "layer3.%d.conv1.weight") == resNetBlocks[depth][2] &&
				has(w, "layer3.0.conv3.weight") == (depth >= firstBottleneckDepth)
		},
		preprocess:        vision.ImageNet,
		traits:            traits.ResNet,
		head:              "fc",
		timmPool:          "avg",
		transformersNames: func() map[string]string { return transformersResNetNames(depth) },
	}
}
