package models

import (
	"fmt"

	"github.com/gaggle-ml/gaggle/nn"
)

// MobileNetV3 and EfficientNet are made of inverted residual blocks, which have timm's names here.

// tensorFlowPrefix begins timm's name for a network that was trained in TensorFlow. It has the same weights as its
// twin, but pads and normalises as that library does.
const tensorFlowPrefix = "tf_"

// A mobileStyle makes the layers of one such network.
type mobileStyle struct{ tensorFlow bool }

// convNorm returns a convolution that keeps an image's size but for its stride, and the batch norm that follows it.
func (s mobileStyle) convNorm(in, out, kernel, stride int) (*nn.Conv2d, *nn.BatchNorm) {
	conv, norm := convNorm(in, out, kernel, stride)
	if s.tensorFlow {
		conv.Padding, conv.SamePadding = 0, true
		norm.Eps = 1e-3
	}
	return conv, norm
}

// depthwise is like convNorm, with a filter for each channel.
func (s mobileStyle) depthwise(channels, kernel, stride int) (*nn.Conv2d, *nn.BatchNorm) {
	conv, norm := s.convNorm(channels, channels, kernel, stride)
	conv.Groups = channels
	conv.Kaiming = false // which does not allow for groups
	return conv, norm
}

// A blockSize describes an inverted residual block.
type blockSize struct{ in, hidden, out, kernel, stride int }

// block returns a block whose hidden channels are weighed by excite, unless that is nil.
func (s mobileStyle) block(size blockSize, activate nn.Func, excite *squeezeExcite) nn.Module {
	if size.hidden == size.in {
		b := &separable{SE: excite, activate: activate}
		b.Depthwise, b.BN1 = s.depthwise(size.in, size.kernel, size.stride)
		b.Project, b.BN2 = s.convNorm(size.in, size.out, 1, 1)
		return b
	}
	b := &invertedResidual{SE: excite, activate: activate}
	b.Expand, b.BN1 = s.convNorm(size.in, size.hidden, 1, 1)
	b.Depthwise, b.BN2 = s.depthwise(size.hidden, size.kernel, size.stride)
	b.Project, b.BN3 = s.convNorm(size.hidden, size.out, 1, 1)
	return b
}

// An invertedResidual widens an image, filters each channel, and narrows it again.
type invertedResidual struct {
	Expand        *nn.Conv2d `nn:"conv_pw"`
	Depthwise     *nn.Conv2d `nn:"conv_dw"`
	Project       *nn.Conv2d `nn:"conv_pwl"`
	BN1, BN2, BN3 *nn.BatchNorm
	SE            *squeezeExcite
	activate      nn.Func
}

func (b *invertedResidual) Forward(x nn.Value) nn.Value {
	y := b.activate(b.BN1.Forward(b.Expand.Forward(x)))
	y = b.activate(b.BN2.Forward(b.Depthwise.Forward(y)))
	y = b.BN3.Forward(b.Project.Forward(b.SE.Forward(y)))
	if b.Depthwise.Stride > 1 || b.Expand.In != b.Project.Out {
		return y
	}
	return y.Add(x)
}

// A separable is an invertedResidual that does not widen the image.
type separable struct {
	Depthwise *nn.Conv2d `nn:"conv_dw"`
	Project   *nn.Conv2d `nn:"conv_pw"`
	BN1, BN2  *nn.BatchNorm
	SE        *squeezeExcite
	activate  nn.Func
}

func (b *separable) Forward(x nn.Value) nn.Value {
	y := b.activate(b.BN1.Forward(b.Depthwise.Forward(x)))
	y = b.BN2.Forward(b.Project.Forward(b.SE.Forward(y)))
	if b.Depthwise.Stride > 1 || b.Project.In != b.Project.Out {
		return y
	}
	return y.Add(x)
}

// A squeezeExcite weighs each channel, by what it learns from the means of all. A nil one changes nothing.
type squeezeExcite struct {
	Reduce         *nn.Conv2d `nn:"conv_reduce"`
	Expand         *nn.Conv2d `nn:"conv_expand"`
	activate, gate nn.Func
}

func newSqueezeExcite(channels, squeezed int, activate, gate nn.Func) *squeezeExcite {
	return &squeezeExcite{
		Reduce:   &nn.Conv2d{In: channels, Out: squeezed, Kernel: 1},
		Expand:   &nn.Conv2d{In: squeezed, Out: channels, Kernel: 1},
		activate: activate,
		gate:     gate,
	}
}

func (s *squeezeExcite) Forward(x nn.Value) nn.Value {
	if s == nil {
		return x
	}
	y := s.activate(s.Reduce.Forward(x.AdaptiveAvgPool2d(1, 1)))
	return x.Mul(s.gate(s.Expand.Forward(y)))
}

// scaleChannels takes a percentage of some channels, and rounds it to a multiple of 8, but never down by over a tenth.
func scaleChannels(channels, percent int) int {
	hundredths := channels * percent
	rounded := max(8, (hundredths+400)/800*8)
	if rounded*1000 < hundredths*9 {
		rounded += 8
	}
	return rounded
}

// hasStages reports whether a state dict's stages have as many blocks as a model's.
func hasStages(w stateDict, stages nn.Sequential) bool {
	for i, stage := range stages {
		if count(w, fmt.Sprintf("blocks.%d.%%d.bn1.weight", i)) != len(stage.(nn.Sequential)) {
			return false
		}
	}
	return true
}
