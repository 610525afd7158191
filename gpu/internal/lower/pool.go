package lower

import (
	"github.com/gomlx/compute"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// poolWindow describes a window on all four axes of a batch of images.
func poolWindow(w graph.Window) (size, strides []int, pads [][2]int) {
	pad := [2]int{w.Padding, w.Padding}
	return []int{1, 1, w.Size, w.Size}, []int{1, 1, w.Stride, w.Stride}, [][2]int{{}, {}, pad, pad}
}

func (l *lowering) maxPool(w graph.Window, x *value) *value {
	size, strides, pads := poolWindow(w)
	return l.value(l.current().ReduceWindow(x.operand(), compute.ReduceOpMax, size, strides, nil, nil, pads))
}

func (l *lowering) maxPoolGrad(w graph.Window, grad, x *value) *value {
	size, strides, pads := poolWindow(w)
	return l.value(l.current().SelectAndScatterMax(x.operand(), grad.operand(), size, strides, pads))
}

// sumPixels adds the pixels of each channel.
func (l *lowering) sumPixels(n *graph.Node, x *value) *value {
	return x.sum(2, 3).reshape(l.dimsOf(n)...)
}

// broadcastPixel repeats the one pixel of each channel.
func (l *lowering) broadcastPixel(n *graph.Node, x *value) *value {
	return x.reshape(x.dim(0), x.dim(1)).broadcast(l.dimsOf(n), 0, 1)
}

// isGlobal reports whether a pool averages each channel to one pixel.
func isGlobal(pool *graph.Node) bool { return pool.Window.Size == 0 && graph.Size(pool.Shape[1:]) == 1 }

// binMatrix returns the matrix [pooled][pixels] that averages along one axis of a pool's input, 1 or 2.
// It serves adaptive pools too, whose uneven bins no window describes.
func (l *lowering) binMatrix(pool *graph.Node, axis int) *value {
	count, pixels := pool.Shape[axis], pool.In[0].Shape[axis]
	matrix := make([]float32, count*pixels)
	for i := range count {
		lo, hi, divisor := pool.Window.Bin(i, count, pixels)
		for pixel := lo; pixel < hi; pixel++ {
			matrix[i*pixels+pixel] = 1 / float32(divisor)
		}
	}
	return l.value(l.current().Constant(matrix, count, pixels))
}

func (l *lowering) avgPool(n *graph.Node, x *value) *value {
	if isGlobal(n) {
		return l.sumPixels(n, x).times(1 / float64(x.dim(2)*x.dim(3)))
	}
	// Each product moves its axis to the end, so the width is axis 2 after the first.
	return x.dot(2, l.binMatrix(n, 1), 1).dot(2, l.binMatrix(n, 2), 1)
}

func (l *lowering) avgPoolGrad(n *graph.Node, grad *value) *value {
	if isGlobal(n.Of) {
		return l.broadcastPixel(n, grad.times(1/float64(graph.Size(n.Shape[1:]))))
	}
	return grad.dot(2, l.binMatrix(n.Of, 1), 0).dot(2, l.binMatrix(n.Of, 2), 0)
}
