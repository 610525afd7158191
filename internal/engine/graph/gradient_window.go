package graph

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// Operations over the space of images. Executors have backward steps for the usual forms. The others, such as those
// of volumes, are spelled in patches, which is slower.

// isImage reports whether each row of n is one image of float32s, with one or two axes of space.
func isImage(n *Node) bool {
	return !n.Shared && n.DType == tensor.F32 && len(n.Shape) <= 4 && n.Shape[0] == 1
}

// isUsualPool reports whether a pool takes an image, and each of its windows is whole and has some of that image.
func isUsualPool(n *Node) bool {
	w, _ := n.Attr.(Window)
	for axis, size := range w.Size {
		if w.Dilation[axis] > 1 || max(w.Before[axis], w.After[axis]) >= size {
			return false
		}
	}
	return isImage(n)
}

func maxPoolGradient(b *Backward, n, grad *Node) {
	if isUsualPool(n) {
		b.back(n, MaxPoolGrad, grad, n)
		return
	}
	b.through(grad, func() *Node {
		patches := b.patches(n.In[0], n.Attr.(Window), n.Shape[2:], math.Inf(-1))
		winners := b.Add(ArgMax, Arg{Axis: 2, Keep: true}, patches)
		return b.reshape(b.Add(GatherElements, 2, patches, winners), n.Shape...)
	})
}

func avgPoolGradient(b *Backward, n, grad *Node) {
	x := n.In[0]
	switch {
	case isUsualPool(n):
		b.back(n, AvgPoolGrad, grad)
	case n.Op == AdaptiveAvgPool:
		b.flow(x, b.unblended(x, grad, func(axis int) []Blend { return bins(x.Shape[axis], n.Shape[axis]) }))
	default:
		b.through(grad, func() *Node {
			sums := func(x *Node) *Node {
				patches := b.patches(x, n.Attr.(Window), n.Shape[2:], 0)
				return b.reshape(b.Add(ReduceSum, false, patches, b.Ints(2)), n.Shape...)
			}
			// The pool's own answer for an image of ones shows what it divides each sum by.
			one := b.number(n, 1)
			ones := b.Add(Expand, nil, one, b.Ints(x.Shape...))
			shares := b.div(b.Add(AvgPool, n.Attr, ones), b.Add(Max, nil, sums(ones), one))
			return b.mul(sums(x), shares)
		})
	}
}

// bins returns the blends of an AdaptiveAvgPool along an axis.
func bins(from, to int) (blends []Blend) {
	for place := range to {
		first := place * from / to
		size := ceilDiv((place+1)*from, to) - first
		blends = append(blends, Blend{first, slices.Repeat([]float32{1 / float32(size)}, size)})
	}
	return blends
}

func resizeGradient(b *Backward, n, grad *Node) {
	if n.Attr.(Sampling).Coordinates == cropping {
		b.lacks(" with a region of interest")
		return
	}
	b.flow(n.In[0], b.unblended(n.In[0], grad, n.Blends))
}

// unblended returns the gradient of x, from that of a result which blends x's places along one axis after another.
func (b *Backward) unblended(x, grad *Node, blendsAlong func(axis int) []Blend) *Node {
	for axis, size := range x.Shape {
		blends := blendsAlong(axis)
		if blends == nil || b.Err != nil {
			continue
		}
		matrix := make([]float32, size*len(blends)) // the share of each of x's places in each of the result's
		for place, blend := range blends {
			for i, weight := range blend.Weights {
				matrix[(blend.First+i)*len(blends)+place] = weight
			}
		}
		shares := b.Const(converted(tensor.Of(matrix, size, len(blends)), x.DType))
		outer, _, inner := around(grad.Shape, axis)
		shape := with(grad.Shape, axis, size)
		grad = b.reshape(b.matMul(shares, b.reshape(grad, outer, len(blends), inner)), shape...)
	}
	return grad
}

// patches returns what a window sees of x from each of some places, as [images, channels, taps, places].
// Outside x it sees a constant.
func (b *Backward) patches(x *Node, w Window, places []int, outside float64) *Node {
	space := x.Shape[2:]
	if err := checkSize(slices.Concat(x.Shape[:2], w.Size, places)); err != nil {
		return b.Fail(err)
	}
	pixels := make([]int, 0, Size(w.Size)*Size(places))
	for tap := range Size(w.Size) {
		for place := range Size(places) {
			pixels = append(pixels, w.pixel(space, places, tap, place))
		}
	}
	flat := b.reshape(x, x.Shape[0], x.Shape[1], Size(space))
	flat = b.Add(Pad, "constant", flat, b.Ints(0, 1), b.number(x, outside), b.Ints(2))
	return b.Add(Gather, 2, flat, b.reshape(b.Ints(pixels...), Size(w.Size), Size(places)))
}

// pixel returns the number of the pixel under a tap of the window at a place, or the count of pixels if there is none.
func (w Window) pixel(space, places []int, tap, place int) int {
	pixel, step := 0, 1
	for axis, size := range slices.Backward(space) {
		at := place%places[axis]*w.Stride[axis] + tap%w.Size[axis]*w.Dilation[axis] - w.Before[axis]
		if at < 0 || at >= size {
			return Size(space)
		}
		pixel, step = pixel+at*step, step*size
		tap, place = tap/w.Size[axis], place/places[axis]
	}
	return pixel
}

// grouped splits the channels of x into the groups of a convolution, as [images, groups, the rest, places].
func (b *Backward) grouped(x *Node, w Window, places []int) *Node {
	if b.Err != nil {
		return x
	}
	return b.reshape(x, x.Shape[0], w.Groups, -1, Size(places))
}

// filters returns a convolution's weight as a matrix for each group.
func (b *Backward) filters(weight *Node, w Window) *Node {
	return b.reshape(weight, w.Groups, weight.Shape[0]/w.Groups, Size(weight.Shape[1:]))
}

func (b *Backward) spellConv(n *Node) *Node {
	w, places := n.Attr.(Window), n.Shape[2:]
	y := b.matMul(b.filters(n.In[1], w), b.grouped(b.patches(n.In[0], w, places, 0), w, places))
	if bias := n.Operand(2); bias != nil {
		y = b.plus(y, b.reshape(bias, w.Groups, -1, 1))
	}
	return b.reshape(y, n.Shape...)
}

// convTransposeGradient convolves: each pixel of x has spread over one patch of the result.
func convTransposeGradient(b *Backward, n, grad *Node) {
	x, weight, w := n.In[0], n.In[1], n.Attr.(Window)
	places := x.Shape[2:]
	patches := b.grouped(b.patches(grad, w, places, 0), w, places)
	b.pass(x, func() *Node { return b.reshape(b.matMul(b.filters(weight, w), patches), x.Shape...) })
	b.pass(weight, func() *Node {
		byImage := b.matMul(b.grouped(x, w, places), b.swapLast(patches))
		return b.reshape(byImage, slices.Concat(x.Shape[:1], weight.Shape)...)
	})
	b.pass(n.Operand(2), func() *Node { return b.swapLast(b.reshape(grad, n.Shape[0], n.Shape[1], -1)) })
}
