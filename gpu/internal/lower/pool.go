package lower

import (
	"github.com/gomlx/compute"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

func poolWindow(w graph.Window) (size, strides []int, pads [][2]int) {
	pad := [2]int{w.Padding, w.Padding}
	return []int{1, 1, w.Size, w.Size}, []int{1, 1, w.Stride, w.Stride}, [][2]int{{}, {}, pad, pad}
}

func (l *lowering) maxPool(w graph.Window, x *value) *value {
	size, strides, pads := poolWindow(w)
	return l.value(l.f().ReduceWindow(x.here(), compute.ReduceOpMax, size, strides, nil, nil, pads))
}

func (l *lowering) maxPoolGrad(w graph.Window, grad, x *value) *value {
	size, strides, pads := poolWindow(w)
	return l.value(l.f().SelectAndScatterMax(x.here(), grad.here(), size, strides, pads))
}

// toPixel adds the pixels of each channel.
func (l *lowering) toPixel(n *graph.Node, x *value) *value {
	return x.sum(2, 3).reshape(l.dimsOf(n)...)
}

// fromPixel repeats the one pixel of each channel.
func (l *lowering) fromPixel(n *graph.Node, x *value) *value {
	return x.reshape(x.dim(0), x.dim(1)).spread(l.dimsOf(n), 0, 1)
}

func isGlobal(pool *graph.Node) bool { return pool.Window.Size == 0 && graph.Size(pool.Shape[1:]) == 1 }

// bins returns the matrix [pooled][pixels] that averages along an axis of a pool's rows. It serves adaptive bins too,
// which no window describes.
func (l *lowering) bins(pool *graph.Node, axis int) *value {
	count, pixels := pool.Shape[axis], pool.In[0].Shape[axis]
	matrix := make([]float32, count*pixels)
	for i := range count {
		lo, hi, divisor := pool.Window.Bin(i, count, pixels)
		for pixel := lo; pixel < hi; pixel++ {
			matrix[i*pixels+pixel] = 1 / float32(divisor)
		}
	}
	return l.value(l.f().Constant(matrix, count, pixels))
}

func (l *lowering) avgPool(n *graph.Node, x *value) *value {
	if isGlobal(n) {
		return l.toPixel(n, x).times(1 / float64(x.dim(2)*x.dim(3)))
	}
	return x.dot(2, l.bins(n, 1), 1).dot(2, l.bins(n, 2), 1) // each product moves its axis to the end
}

func (l *lowering) avgPoolGrad(n *graph.Node, grad *value) *value {
	if isGlobal(n.Of) {
		return l.fromPixel(n, grad.times(1/float64(graph.Size(n.Shape[1:]))))
	}
	return grad.dot(2, l.bins(n.Of, 1), 0).dot(2, l.bins(n.Of, 2), 0)
}
