package nn

import (
	"cmp"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A Pool is a square window that slides over each channel of images.
// A remainder at the right or the bottom is dropped.
type Pool struct {
	Size    int
	Stride  int // 0 means Size
	Padding int // at most half of Size
}

// Max keeps the greatest element in each window, as torch.nn.MaxPool2d.
func (p Pool) Max(x Value) Value { return p.apply(x, graph.MaxPool, "MaxPool2d") }

// Average takes the mean of each window, in which padding counts as zeros, as torch.nn.AvgPool2d.
func (p Pool) Average(x Value) Value { return p.apply(x, graph.AvgPool, "AvgPool2d") }

// apply checks the window, and appends the pool. Errors call it by name.
func (p Pool) apply(x Value, op graph.Op, name string) Value {
	shape := x.Shape()
	switch {
	case p.Size < 1 || p.Size > 1<<14:
		return x.failOp(name, "the size must be from 1 to 16384, found %d", p.Size)
	case p.Stride < 0 || p.Stride > 1<<14 || p.Padding < 0 || p.Padding > p.Size/2:
		return x.failOp(name, "expected a stride up to 16384 and a padding up to half the size, found %d and %d",
			p.Stride, p.Padding)
	case len(shape) != 3 || min(shape[1], shape[2])+2*p.Padding < p.Size:
		return x.failOp(name, "expected images of at least %d×%[1]d, found shape %v", p.Size-2*p.Padding, shape)
	}
	w := squareWindow(p.Size, cmp.Or(p.Stride, p.Size), p.Padding, 1)
	w.CountPad = true
	return x.add(op, w)
}

// MaxPool2d is short for Pool{Size: size}.Max(x), whose windows do not overlap.
func (x Value) MaxPool2d(size int) Value { return Pool{Size: size}.Max(x) }

// AvgPool2d is short for Pool{Size: size}.Average(x).
func (x Value) AvgPool2d(size int) Value { return Pool{Size: size}.Average(x) }

// AdaptiveAvgPool2d averages each channel of images down to a given size, as torch.nn.AdaptiveAvgPool2d.
func (x Value) AdaptiveAvgPool2d(height, width int) Value {
	shape := x.Shape()
	if len(shape) != 3 || min(height, width) < 1 {
		return x.failOp("AdaptiveAvgPool2d", "expected images and a size of at least 1×1, found shape %v and %d×%d",
			shape, height, width)
	}
	return x.add(graph.AdaptiveAvgPool, []int{height, width})
}
