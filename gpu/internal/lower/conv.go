package lower

import (
	"slices"

	"github.com/gomlx/compute"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// The gradients of a convolution are convolutions too, written in the forms that XLA recognises and hands to cuDNN.

// convAxes describes operands whose spatial axes come last. Its arguments are 0 or 1: the batch axis of the input,
// the output-channel axis of the kernel, and the batch axis of the output. The other of the two axes has channels.
func convAxes(input, kernel, output int) compute.ConvolveAxesConfig {
	return compute.ConvolveAxesConfig{
		InputBatch: input, InputChannels: 1 - input, InputSpatial: []int{2, 3},
		KernelOutputChannels: kernel, KernelInputChannels: 1 - kernel, KernelSpatial: []int{2, 3},
		OutputBatch: output, OutputChannels: 1 - output, OutputSpatial: []int{2, 3},
	}
}

func bothAxes(n int) []int { return []int{n, n} }

// conv applies a convolution, its bias, and any batch norm that is fused into it.
func (l *lowering) conv(n *graph.Node, x *value) *value {
	w := n.Window
	pad := [2]int{w.Padding, w.Padding}
	y := l.value(l.current().ConvGeneral(x.operand(), l.weight(n.Weight).operand(), convAxes(0, 0, 0),
		bothAxes(w.Stride), [][2]int{pad, pad}, bothAxes(1), bothAxes(w.Dilation), n.Groups, 1))

	y = y.crop(l.dimsOf(n)...) // the graph leaves out the lines and columns that a pool would drop
	y = l.addBias(n, y)
	if n.Norm != nil {
		y = l.runningNorm(n.Norm).apply(y)
	}
	return y
}

// uncrop gives a convolution's gradient zeros for the lines and columns that its result left out.
func (l *lowering) uncrop(conv *graph.Node, grad *value) *value {
	pads := make([]compute.PadAxis, 4)
	for axis := 2; axis < 4; axis++ {
		pads[axis].End = conv.Window.Count(conv.In[0].Shape[axis-1]) - grad.dim(axis)
	}
	if !slices.ContainsFunc(pads, func(p compute.PadAxis) bool { return p.End > 0 }) {
		return grad
	}
	return l.value(l.current().Pad(grad.operand(), l.scalar(0).operand(), pads...))
}

// extent returns the pixels from the first to the last of n that lie a step apart.
func extent(n, step int) int { return (n-1)*step + 1 }

// convInputGrad is a transposed convolution. It dilates grad by the stride, and convolves it with the kernel flipped,
// whose input and output channels change places. The padding makes the result the size of the input.
func (l *lowering) convInputGrad(conv *graph.Node, grad *value) *value {
	w := conv.Window
	in := conv.In[0].Shape
	kernel := l.weight(conv.Weight)
	if groups := conv.Groups; groups > 1 {
		// From [group × out][in] to [out][group × in].
		outs, ins := conv.Shape[0]/groups, in[0]/groups
		kernel = kernel.reshape(groups, outs, ins, w.Size, w.Size)
		kernel = kernel.transpose(1, 0, 2, 3, 4)
		kernel = kernel.reshape(outs, groups*ins, w.Size, w.Size)
	}
	kernel = l.value(l.current().Reverse(kernel.operand(), 2, 3))

	grad = l.uncrop(conv, grad)
	var pads [][2]int
	for axis := 2; axis < 4; axis++ {
		before := extent(w.Size, w.Dilation) - 1 - w.Padding
		after := in[axis-1] + w.Padding - extent(grad.dim(axis), w.Stride)
		pads = append(pads, [2]int{before, after})
	}
	return l.value(l.current().ConvGeneral(grad.operand(), kernel.operand(), convAxes(0, 1, 0),
		bothAxes(1), pads, bothAxes(w.Stride), bothAxes(w.Dilation), conv.Groups, 1))
}

// convWeightGrad convolves x with grad as the kernel, and sums over rows as if they were channels. The stride and the
// dilation change places. The padding makes the result the size of the window.
func (l *lowering) convWeightGrad(conv *graph.Node, grad, x *value) *value {
	w := conv.Window
	grad = l.uncrop(conv, grad)
	var pads [][2]int
	for axis := 2; axis < 4; axis++ {
		needed := extent(grad.dim(axis), w.Stride) + extent(w.Size, w.Dilation) - 1
		pads = append(pads, [2]int{w.Padding, needed - x.dim(axis) - w.Padding})
	}
	return l.value(l.current().ConvGeneral(x.operand(), grad.operand(), convAxes(1, 1, 1),
		bothAxes(w.Dilation), pads, bothAxes(1), bothAxes(w.Stride), 1, conv.Groups))
}
