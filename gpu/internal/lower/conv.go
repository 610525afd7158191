package lower

import (
	"slices"

	"github.com/gomlx/compute"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// The gradients of a convolution are convolutions too, written in the forms that XLA recognises and hands to cuDNN.

// convAxes puts the spatial axes last. For the input, the kernel and the output in turn, it takes the axis of the rows
// or of the output channels, which is 0 or 1.
func convAxes(input, kernel, output int) compute.ConvolveAxesConfig {
	return compute.ConvolveAxesConfig{
		InputBatch: input, InputChannels: 1 - input, InputSpatial: []int{2, 3},
		KernelOutputChannels: kernel, KernelInputChannels: 1 - kernel, KernelSpatial: []int{2, 3},
		OutputBatch: output, OutputChannels: 1 - output, OutputSpatial: []int{2, 3},
	}
}

func both(n int) []int { return []int{n, n} }

func (l *lowering) conv(n *graph.Node, x *value) *value {
	w := n.Window
	pad := [2]int{w.Padding, w.Padding}
	y := l.value(l.f().ConvGeneral(x.here(), l.weight(n.Weight).here(), convAxes(0, 0, 0),
		both(w.Stride), [][2]int{pad, pad}, both(1), both(w.Dilation), n.Groups, 1))
	if y = l.biased(n, y.corner(l.dimsOf(n)...)); n.Norm != nil {
		y = l.runningNorm(n.Norm).apply(y)
	}
	return y
}

// uncropped gives a convolution's gradient zeros for the lines and columns that its result left out.
func (l *lowering) uncropped(conv *graph.Node, grad *value) *value {
	pads := make([]compute.PadAxis, 4)
	for axis := 2; axis < 4; axis++ {
		pads[axis].End = conv.Window.Count(conv.In[0].Shape[axis-1]) - grad.dim(axis)
	}
	if !slices.ContainsFunc(pads, func(p compute.PadAxis) bool { return p.End > 0 }) {
		return grad
	}
	return l.value(l.f().Pad(grad.here(), l.number(0).here(), pads...))
}

// extent returns the pixels from the first to the last of n that lie a step apart.
func extent(n, step int) int { return (n-1)*step + 1 }

func (l *lowering) convInputGrad(conv *graph.Node, grad *value) *value {
	w, in, kernel := conv.Window, conv.In[0].Shape, l.weight(conv.Weight)
	if groups, outs := conv.Groups, conv.Shape[0]/conv.Groups; groups > 1 {
		kernel = kernel.reshape(groups, outs, in[0]/groups, w.Size, w.Size).transpose(1, 0, 2, 3, 4).reshape(outs, in[0], w.Size, w.Size)
	}
	kernel = l.value(l.f().Reverse(kernel.here(), 2, 3))
	grad = l.uncropped(conv, grad)
	var pads [][2]int
	for axis := 2; axis < 4; axis++ {
		pads = append(pads, [2]int{extent(w.Size, w.Dilation) - 1 - w.Padding, in[axis-1] + w.Padding - extent(grad.dim(axis), w.Stride)})
	}
	return l.value(l.f().ConvGeneral(grad.here(), kernel.here(), convAxes(0, 1, 0),
		both(1), pads, both(w.Stride), both(w.Dilation), conv.Groups, 1))
}

func (l *lowering) convWeightGrad(conv *graph.Node, grad, x *value) *value {
	w := conv.Window
	grad = l.uncropped(conv, grad)
	var pads [][2]int
	for axis := 2; axis < 4; axis++ {
		pads = append(pads, [2]int{w.Padding, extent(grad.dim(axis), w.Stride) + extent(w.Size, w.Dilation) - 1 - x.dim(axis) - w.Padding})
	}
	return l.value(l.f().ConvGeneral(x.here(), grad.here(), convAxes(1, 1, 1),
		both(w.Dilation), pads, both(1), both(w.Stride), 1, conv.Groups))
}
