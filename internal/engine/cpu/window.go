package cpu

import "github.com/gaggle-ml/gaggle/internal/engine/graph"

// A window slides down and across an image. An image with one axis of space is a single line.
type window struct{ y, x side }

// A side describes a window along one axis. A size of 0 stands for an adaptive pool's.
type side struct{ size, stride, dilation, before, after int }

func windowOf(n *graph.Node) window {
	w, ok := n.Attr.(graph.Window)
	if !ok {
		return window{}
	}
	along := func(i int) side { return side{w.Size[i], w.Stride[i], w.Dilation[i], w.Before[i], w.After[i]} }
	if len(w.Size) == 1 {
		return window{point.y, along(0)}
	}
	return window{along(0), along(1)}
}

// point is the window of one pixel.
var point = window{side{size: 1, stride: 1, dilation: 1}, side{size: 1, stride: 1, dilation: 1}}

func (w window) taps() int { return w.y.size * w.x.size }

// square reports whether the window treats both axes alike, and both ends of each.
func (w window) square() bool { return w.y == w.x && w.x.before == w.x.after }

// bin returns the pixels, among n along a side, that make pixel i of a pool's count. It also returns how many they
// would be with the padding.
func (s side) bin(i, count, n int) (lo, hi, padded int) {
	if s.size == 0 {
		lo, hi = i*n/count, ceilDiv((i+1)*n, count)
		return lo, hi, hi - lo
	}
	lo = i*s.stride - s.before
	return max(lo, 0), min(lo+s.size, n), min(lo+s.size, n+s.after) - lo
}

// pools reports whether each of a pool's windows along this side is a run of pixels, with one in the image.
func (s side) pools() bool {
	return s.size == 0 || s.dilation == 1 && s.before < s.size && s.after < s.size
}

// isImage reports whether a node's value has one or two axes of space. For training, a row must be one image.
func (c *compiler) isImage(n *graph.Node) bool {
	return (len(n.Shape) == 3 || len(n.Shape) == 4) && (n.Shape[0] == 1 || !c.training())
}
