package lower

// This file has the pools, and resizing.

import (
	"slices"

	"github.com/gomlx/compute"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// poolWindow describes a max pool's window on all axes of a batch of images.
func poolWindow(pool *graph.Node) (size, strides, dilations []int, pads [][2]int) {
	w := pool.Attr.(graph.Window)
	pads = make([][2]int, len(pool.Shape))
	for i, axis := range spaceOf(w) {
		pads[axis] = [2]int{w.Before[i], max(overhang(w, i, pool.Shape[axis], pool.In[0].Shape[axis]), 0)}
	}
	all := func(space []int) []int { return append([]int{1, 1}, space...) }
	return all(w.Size), all(w.Stride), all(w.Dilation), pads
}

func (l *lowering) maxPool(n *graph.Node) *value {
	size, strides, dilations, pads := poolWindow(n)
	x := l.batch(n.In[0])
	return l.value(l.current().ReduceWindow(x.operand(), compute.ReduceOpMax, size, strides, nil, dilations, pads))
}

func (l *lowering) maxPoolGrad(n *graph.Node) *value {
	size, strides, _, pads := poolWindow(n.Of)
	x, grad := l.batch(n.Of.In[0]), l.batch(n.In[0])
	return l.value(l.current().SelectAndScatterMax(x.operand(), grad.operand(), size, strides, pads))
}

// isGlobal reports whether a pool averages all of each channel to one pixel.
func isGlobal(pool *graph.Node) bool {
	return pool.Op == graph.AdaptiveAvgPool && graph.Size(pool.Shape[2:]) == 1
}

func (l *lowering) avgPool(n *graph.Node) *value {
	x := l.batch(n.In[0])
	if isGlobal(n) {
		pixels := graph.Size(x.dims()[2:])
		return x.matrix(pixels).sum(1).times(1 / float64(pixels))
	}
	// Each product moves its axis to the end, so the next one is then axis 2.
	for axis := 2; axis < len(n.Shape); axis++ {
		x = x.dot(2, l.poolMatrix(n, axis), 0)
	}
	return x
}

func (l *lowering) avgPoolGrad(n *graph.Node) *value {
	grad := l.batch(n.In[0])
	if isGlobal(n.Of) {
		return grad.times(1 / float64(graph.Size(n.Shape[2:]))).stretch(l.batchDims(n))
	}
	for axis := 2; axis < len(n.Shape); axis++ {
		grad = grad.dot(2, l.poolMatrix(n.Of, axis), 1)
	}
	return grad
}

// poolMatrix returns the matrix that averages along one axis of a pool's input.
// It serves adaptive pools too, whose uneven bins no window describes.
func (l *lowering) poolMatrix(pool *graph.Node, axis int) *value {
	one := func(all []int) []int { return all[axis-2 : axis-1] }
	var attr any = one(pool.Shape[2:])
	if w, ok := pool.Attr.(graph.Window); ok {
		w.Size, w.Stride, w.Dilation = one(w.Size), one(w.Stride), one(w.Dilation)
		w.Before, w.After = one(w.Before), one(w.After)
		attr = w
	}
	return l.matrixOf(pool.Op, attr, pool.In[0].Shape[axis])
}

// resize multiplies by a matrix along each axis in turn.
func (l *lowering) resize(n *graph.Node) *value {
	x, s := l.valueOf(n.In[0]), n.Attr.(graph.Sampling)
	axes := s.Axes
	if len(axes) == 0 {
		axes = axesFrom(0, len(n.Shape))
	}
	targets, _ := n.In[1].Const()
	width := targets.DType().Size()
	s.Axes = []int{2}

	for i, axis := range axes {
		target := must(tensor.FromBytes(targets.DType(), []int{1}, targets.Bytes()[i*width:][:width]))
		if keepsSize(target, x.dim(1+axis)) {
			continue
		}
		x = x.dot(1+axis, l.matrixOf(graph.Resize, s, x.dim(1+axis), target), 0)
		last := x.shape.Rank() - 1
		x = x.transpose(slices.Insert(axesFrom(0, last), 1+axis, last)...)
	}
	return x
}

// keepsSize reports whether a scale or a size leaves an axis of some size as it is.
func keepsSize(target tensor.Tensor, size int) bool {
	if scales, err := tensor.Values[float32](target); err == nil {
		return scales[0] == 1
	}
	return must(tensor.Values[int64](target))[0] == int64(size)
}

// matrixOf returns the matrix [pixels][results] of an operation that is linear along a line of pixels.
// The plain evaluation finds it, from an image that has a channel for each pixel, in which that pixel alone is 1.
func (l *lowering) matrixOf(op graph.Op, attr any, pixels int, constants ...tensor.Tensor) *value {
	identity := make([]float32, pixels*pixels)
	for i := range pixels {
		identity[i*pixels+i] = 1
	}
	matrix := evaluate(op, attr, slices.Insert(constants, 0, tensor.Of(identity, 1, pixels, pixels))...)
	return l.constant(matrix).matrix(matrix.Shape()[2])
}

// evaluate computes an operation on the host.
func evaluate(op graph.Op, attr any, operands ...tensor.Tensor) tensor.Tensor {
	var b graph.Builder
	in := []*graph.Node{b.Input("", operands[0].DType(), operands[0].Shape(), nil)}
	for _, t := range operands[1:] {
		in = append(in, b.Const(t))
	}
	n := b.Add(op, attr, in...)
	return must(must(n, b.Err).Eval(operands))
}
