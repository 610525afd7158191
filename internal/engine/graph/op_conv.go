package graph

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	for _, op := range []Op{Conv, ConvTranspose} {
		define(op, Def{Infer: inferConv, Eval: byFloat(conv[float32], conv[float64])})
	}
}

func inferConv(n *Node) error {
	if err := checkFloats(n, 2, 3); err != nil {
		return err
	}
	w, err := attrOf[Window](n)
	if err != nil {
		return err
	}
	x, weight := n.In[0].Shape, n.In[1].Shape
	n.Shape, err = w.slide(n.Op, x)
	if err != nil {
		return err
	}
	if len(weight) != len(x) || !fits(weight[2:], w.Size) {
		return fmt.Errorf("its weight has shape %v, which does not fit a window of %v", weight, w.Size)
	}
	// The weight's first axis has all the channels of one side, and its second has one group's of the other.
	all, other := weight[0], weight[1]
	if w.Groups < 1 || w.Groups > MaxElements || all != Unknown && all%w.Groups != 0 {
		return fmt.Errorf("its weight has shape %v, which does not make %d groups", weight, w.Groups)
	}
	if other != Unknown {
		other *= w.Groups
	}
	inputs, outputs := other, all
	if n.Op == ConvTranspose {
		inputs, outputs = all, other
	}
	if _, ok := sameSize(x[1], inputs); !ok {
		return fmt.Errorf("its input has shape %v: expected %d channels", x, inputs)
	}
	n.Shape[1] = outputs
	return checkVector("bias", n.Operand(2), outputs)
}

// convChunk is the number of pixels that a convolution takes at once, so that they stay in the cache.
const convChunk = 256

// conv evaluates a Conv or a ConvTranspose. Each tap of the window pairs pixels of the input with pixels of the
// result, and adds a matrix product over the channels.
func conv[T float](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	x, weight, y := elements[T](in[0]), elements[T](in[1]), elements[T](out)
	xSpace, ySpace := n.In[0].Shape[2:], n.Shape[2:]
	xPixels, yPixels := Size(xSpace), Size(ySpace)
	if len(in) > 2 {
		fillChannels(y, elements[T](in[2]), yPixels)
	}
	if len(weight) == 0 {
		return nil
	}
	w := n.Attr.(Window).Resolve(n.Op, xSpace)
	inputs, outputs, taps := n.In[0].Shape[1]/w.Groups, n.Shape[1]/w.Groups, Size(w.Size)
	inStride, outStride := taps, inputs*taps // in the weight
	if n.Op == ConvTranspose {
		inStride, outStride = outputs*taps, taps
	}
	chunk := min(convChunk, xPixels)
	patch, buffer, weights := make([]T, inputs*chunk), make([]T, chunk), make([]T, inputs)

	// add adds what one tap gives to a chunk of pixels, in one group of one image.
	add := func(y, x, weight []T, to, from []int) {
		for c := range inputs {
			row, channel := patch[c*len(from):][:len(from)], x[c*xPixels:]
			for i, pixel := range from {
				row[i] = channel[pixel]
			}
		}
		for o := range outputs {
			for c := range weights {
				weights[c] = weight[o*outStride+c*inStride]
			}
			sums, channel := buffer[:len(to)], y[o*yPixels:]
			clear(sums)
			addRows(sums, weights, patch)
			for i, pixel := range to {
				channel[pixel] += sums[i]
			}
		}
	}
	for tap := range taps {
		var to, from []int
		if n.Op == Conv {
			to, from = w.pairs(tap, ySpace, xSpace)
		} else {
			from, to = w.pairs(tap, xSpace, ySpace)
		}
		for g := range n.Shape[0] * w.Groups {
			groupWeight := weight[g%w.Groups*inputs*outputs*taps+tap:]
			for start := 0; start < len(to); start += chunk {
				end := min(start+chunk, len(to))
				add(y[g*outputs*yPixels:], x[g*inputs*xPixels:], groupWeight, to[start:end], from[start:end])
			}
		}
	}
	return nil
}

// fillChannels sets each channel of some images to its value.
func fillChannels[T float](images, values []T, pixels int) {
	for image := range slices.Chunk(images, len(values)*pixels) {
		for c, v := range values {
			for i := range pixels {
				image[c*pixels+i] = v
			}
		}
	}
}

// pairs lists the places of a window at which one of its taps is on the image, and the pixel that it is on at each.
// Taps, places and pixels are all numbered in row-major order.
func (w Window) pairs(tap int, grid, image []int) (places, pixels []int) {
	counts, gridStrides, steps := make([]int, len(grid)), stridesOf(grid), stridesOf(image)
	place, pixel := 0, 0
	for axis, size := range slices.Backward(w.Size) {
		start := tap%size*w.Dilation[axis] - w.Before[axis]
		tap /= size
		first, end := within(start, w.Stride[axis], grid[axis], image[axis])
		counts[axis] = end - first
		place += first * gridStrides[axis]
		pixel += (start + first*w.Stride[axis]) * steps[axis]
		steps[axis] *= w.Stride[axis]
	}
	places, pixels = make([]int, Size(counts)), make([]int, Size(counts))
	walk(counts, [][]int{gridStrides, steps}, func(i int, at []int) {
		places[i], pixels[i] = place+at[0], pixel+at[1]
	})
	return places, pixels
}
