package models

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// ResNet is a residual network with torchvision's names and initialisation. It takes RGB images of any size,
// and its outputs are scores.
type ResNet struct {
	Conv1                          *nn.Conv2d
	BN1                            *nn.BatchNorm
	Layer1, Layer2, Layer3, Layer4 nn.Sequential
	FC                             *nn.Linear
}

// resNets gives the blocks in each layer, by depth. From 50 on, they are bottlenecks.
var resNets = map[int][4]int{18: {2, 2, 2, 2}, 34: {3, 4, 6, 3}, 50: {3, 4, 6, 3}, 101: {3, 4, 23, 3}, 152: {3, 8, 36, 3}}

// NewResNet returns a ResNet whose depth is 18, 34, 50, 101 or 152.
func NewResNet(depth, classes int) (*ResNet, error) {
	counts, ok := resNets[depth]
	if !ok {
		return nil, fmt.Errorf("there is no ResNet of depth %d: expected 18, 34, 50, 101 or 152", depth)
	}
	m, channels := &ResNet{}, 64
	m.Conv1, m.BN1 = convNorm(3, channels, 7, 2)
	for i, layer := range []*nn.Sequential{&m.Layer1, &m.Layer2, &m.Layer3, &m.Layer4} {
		for stride := min(i+1, 2); len(*layer) < counts[i]; stride = 1 {
			var b *block
			b, channels = newBlock(channels, 64<<i, stride, depth >= 50)
			*layer = append(*layer, b)
		}
	}
	m.FC = &nn.Linear{In: channels, Out: classes}
	return m, nil
}

func convNorm(in, out, kernel, stride int) (*nn.Conv2d, *nn.BatchNorm) {
	return &nn.Conv2d{In: in, Out: out, Kernel: kernel, Stride: stride, Padding: kernel / 2, NoBias: true, Kaiming: true}, &nn.BatchNorm{Channels: out}
}

// Forward implements [nn.Module].
func (m *ResNet) Forward(x nn.Value) nn.Value {
	x = nn.Pool{Size: 3, Stride: 2, Padding: 1}.Max(m.BN1.Forward(m.Conv1.Forward(x)).ReLU())
	x = nn.Sequential{m.Layer1, m.Layer2, m.Layer3, m.Layer4}.Forward(x)
	return m.FC.Forward(x.AdaptiveAvgPool2d(1, 1).Flatten())
}

// A block has a third convolution if it is a bottleneck.
type block struct {
	Conv1, Conv2, Conv3 *nn.Conv2d
	BN1, BN2, BN3       *nn.BatchNorm
	Downsample          nn.Sequential
}

func newBlock(in, width, stride int, bottleneck bool) (b *block, out int) {
	if b, out = new(block), width; bottleneck {
		out = 4 * width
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
	y := b.BN2.Forward(b.Conv2.Forward(b.BN1.Forward(b.Conv1.Forward(x)).ReLU()))
	if b.Conv3 != nil {
		y = b.BN3.Forward(b.Conv3.Forward(y.ReLU()))
	}
	return y.Add(b.Downsample.Forward(x)).ReLU()
}

func resNetFamily(depth int) family {
	return family{
		build: func(a *Architecture) (nn.Module, error) {
			if a.Classes = cmp.Or(a.Classes, 1000); a.LayerSize != 0 {
				return nil, fmt.Errorf("only convnet has a layer size, and %s was given %d", a.Name, a.LayerSize)
			}
			return NewResNet(depth, a.Classes)
		},
		preprocess: vision.ImageNet,
		head:       "fc",
		measure: func(a *Architecture, weights map[string]tensor.Tensor) {
			if shape := weights["fc.weight"].Shape(); len(shape) == 2 {
				a.Classes = shape[0]
			}
		},
	}
}

// resNetOf returns the name of the ResNet that has as many blocks as some weights, or "", and what precedes their names.
func resNetOf(weights map[string]tensor.Tensor) (name, prefix string) {
	var prefixes []string
	for key := range weights {
		if before, ok := strings.CutSuffix(key, "layer3.0.conv1.weight"); ok {
			prefixes = append(prefixes, before)
		}
	}
	if prefixes == nil {
		return "", ""
	}
	prefix = slices.MinFunc(prefixes, byLength)
	has := func(block int, conv string) bool {
		_, ok := weights[fmt.Sprintf("%slayer3.%d.%s.weight", prefix, block, conv)]
		return ok
	}
	for depth, counts := range resNets {
		if has(counts[2]-1, "conv1") && !has(counts[2], "conv1") && has(0, "conv3") == (depth >= 50) {
			return fmt.Sprint("resnet", depth), prefix
		}
	}
	return "", ""
}
