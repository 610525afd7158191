package lower

import (
	"slices"

	"github.com/gomlx/compute"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// The gradients of a convolution are convolutions too, written in the forms that XLA recognises and hands to cuDNN.

// convAxes describes operands whose spatial axes come last. Its other arguments are 0 or 1: the batch axis of the
// input, the output-channel axis of the kernel, and the batch axis of the output. The other of the two has channels.
func convAxes(w graph.Window, input, kernel, output int) compute.ConvolveAxesConfig {
	return compute.ConvolveAxesConfig{
		InputBatch: input, InputChannels: 1 - input, InputSpatial: spaceOf(w),
		KernelOutputChannels: kernel, KernelInputChannels: 1 - kernel, KernelSpatial: spaceOf(w),
		OutputBatch: output, OutputChannels: 1 - output, OutputSpatial: spaceOf(w),
	}
}

// spaceOf returns the axes of a batch of images that a window slides along.
func spaceOf(w graph.Window) []int { return axesFrom(2, 2+len(w.Size)) }

// noSteps returns a stride or a dilation that changes nothing.
func noSteps(w graph.Window) []int { return slices.Repeat([]int{1}, len(w.Size)) }

// extent returns the pixels from the first to the last of n that lie a step apart.
func extent(n, step int) int { return (n-1)*step + 1 }

// overhang returns how far the last of so many windows along an axis of space reaches beyond an image of some size.
func overhang(w graph.Window, axis, count, size int) int {
	return extent(count, w.Stride[axis]) + extent(w.Size[axis], w.Dilation[axis]) - 1 - w.Before[axis] - size
}

func (l *lowering) conv(n *graph.Node) *value {
	w := n.Attr.(graph.Window)
	var pads [][2]int
	for i := range w.Size {
		pads = append(pads, [2]int{w.Before[i], w.After[i]})
	}
	y := l.value(l.current().ConvGeneral(l.batch(n.In[0]).operand(), l.weight(n.In[1]).operand(), convAxes(w, 0, 0, 0),
		w.Stride, pads, noSteps(w), w.Dilation, w.Groups, 1))
	y = y.crop(l.batchDims(n)...) // the program leaves out the lines and columns that a pool would drop
	return l.addBias(n, y)
}

// uncropped returns a convolution's gradient, with zeros for the lines and columns that its result left out.
func (l *lowering) uncropped(conv, gradient *graph.Node) *value {
	w, grad := conv.Attr.(graph.Window), l.batch(gradient)
	pads := make([]compute.PadAxis, grad.shape.Rank())
	for i, axis := range spaceOf(w) {
		unread := w.After[i] - overhang(w, i, grad.dim(axis), conv.In[0].Shape[axis])
		pads[axis].End = unread / w.Stride[i]
	}
	if !slices.ContainsFunc(pads, func(p compute.PadAxis) bool { return p.End > 0 }) {
		return grad
	}
	return l.value(l.current().Pad(grad.operand(), l.scalar(0).operand(), pads...))
}

func (l *lowering) convTranspose(n *graph.Node) *value {
	return l.addBias(n, l.transposedConv(n, l.batch(n.In[0]), n.Shape))
}

func (l *lowering) convInputGrad(n *graph.Node) *value {
	return l.transposedConv(n.Of, l.uncropped(n.Of, n.In[0]), n.Shape)
}

// transposedConv dilates x by a layer's stride, and convolves it with the layer's kernel flipped, whose input and
// output channels change places. The padding gives each row of the result a shape.
func (l *lowering) transposedConv(layer *graph.Node, x *value, shape []int) *value {
	w, kernel := layer.Attr.(graph.Window), l.weight(layer.In[1])
	if w.Groups > 1 {
		// From [group × out][in] to [out][group × in].
		outs, ins := kernel.dim(0)/w.Groups, kernel.dim(1)
		kernel = kernel.reshape(w.Groups, outs, ins*graph.Size(w.Size)).transpose(1, 0, 2)
		kernel = kernel.reshape(append([]int{outs, w.Groups * ins}, w.Size...)...)
	}
	kernel = l.value(l.current().Reverse(kernel.operand(), spaceOf(w)...))

	var pads [][2]int
	for i, axis := range spaceOf(w) {
		before := extent(w.Size[i], w.Dilation[i]) - 1 - w.Before[i]
		after := shape[axis] + w.Before[i] - extent(x.dim(axis), w.Stride[i])
		pads = append(pads, [2]int{before, after})
	}
	return l.value(l.current().ConvGeneral(x.operand(), kernel.operand(), convAxes(w, 0, 1, 0),
		noSteps(w), pads, w.Stride, w.Dilation, w.Groups, 1))
}

// convWeightGrad convolves x with the gradient as the kernel, and sums over rows as if they were channels. The stride
// and the dilation change places. The padding makes the result the size of the window.
func (l *lowering) convWeightGrad(n *graph.Node) *value {
	w := n.Of.Attr.(graph.Window)
	grad, x := l.uncropped(n.Of, n.In[0]), l.batch(n.In[1])
	var pads [][2]int
	for i, axis := range spaceOf(w) {
		pads = append(pads, [2]int{w.Before[i], overhang(w, i, grad.dim(axis), x.dim(axis))})
	}
	sums := l.value(l.current().ConvGeneral(x.operand(), grad.operand(), convAxes(w, 1, 1, 1),
		w.Dilation, pads, noSteps(w), w.Stride, 1, w.Groups))
	l.addGradient(trainedBy(n).Weight, sums)
	return nil
}
