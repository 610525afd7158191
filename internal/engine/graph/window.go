package graph

import (
	"fmt"
	"slices"
)

// Resolve returns a window with the padding that Same stands for, when op slides it over an image of these sizes in
// space. A window without Same, or one over an Unknown size, is returned as it is.
func (w Window) Resolve(op Op, space []int) Window {
	if w.Same == "" || !Known(space) {
		return w
	}
	resolved := w
	resolved.Same, resolved.Before, resolved.After = "", make([]int, len(space)), make([]int, len(space))
	if op == ConvTranspose {
		resolved.Extra = make([]int, len(space))
	}
	for i, size := range space {
		total := (ceilDiv(size, w.Stride[i])-1)*w.Stride[i] + w.span(i) - size
		if op == ConvTranspose {
			total = w.span(i) + w.extra(i) - w.Stride[i]
			resolved.Extra[i] = w.extra(i) + max(-total, 0)
		}
		total = max(total, 0)
		resolved.Before[i] = total / 2
		if w.Same == "lower" {
			resolved.Before[i] = total - total/2
		}
		resolved.After[i] = total - resolved.Before[i]
	}
	return resolved
}

// span returns how far the window reaches along an axis.
func (w Window) span(axis int) int { return (w.Size[axis]-1)*w.Dilation[axis] + 1 }

func (w Window) extra(axis int) int {
	if w.Extra == nil {
		return 0
	}
	return w.Extra[axis]
}

// ceilDiv divides by a positive number, and rounds up.
func ceilDiv(a, b int) int {
	if a <= 0 {
		return a / b
	}
	return (a + b - 1) / b
}

// within returns the range of those i, from 0 up to count, for which start + i × step is from 0 up to size.
func within(start, step, count, size int) (first, end int) {
	first = max(ceilDiv(-start, step), 0)
	return first, max(min(ceilDiv(size-start, step), count), first)
}

// check returns an error unless the window fits so many axes. Its bounds keep all arithmetic on it from overflowing.
func (w Window) check(axes int) error {
	if w.Same != "" && w.Same != "upper" && w.Same != "lower" {
		return fmt.Errorf("its padding is %q: expected upper or lower", w.Same)
	}
	for _, field := range []struct {
		name     string
		values   []int
		least    int
		optional bool
	}{
		{"size", w.Size, 1, false},
		{"stride", w.Stride, 1, false},
		{"dilation", w.Dilation, 1, false},
		{"padding before", w.Before, 0, w.Same != ""},
		{"padding after", w.After, 0, w.Same != ""},
		{"output padding", w.Extra, 0, true},
	} {
		if field.optional && field.values == nil {
			continue
		}
		if len(field.values) != axes {
			return fmt.Errorf("its window's %s is %v: expected %d numbers", field.name, field.values, axes)
		}
		if slices.Min(field.values) < field.least || slices.Max(field.values) > MaxElements {
			return fmt.Errorf("its window's %s is %v: expected numbers from %d to %d",
				field.name, field.values, field.least, MaxElements)
		}
	}
	return nil
}

// slide returns the shape of what op makes of an image, with the image's number of channels.
func (w Window) slide(op Op, image []int) ([]int, error) {
	if err := checkImage(image); err != nil {
		return nil, err
	}
	space := image[2:]
	if err := w.check(len(space)); err != nil {
		return nil, err
	}
	shape := slices.Clone(image)
	for i, size := range space {
		if size == Unknown {
			continue
		}
		shape[2+i] = w.places(op, i, size)
		if size == 0 || shape[2+i] < 1 {
			return nil, fmt.Errorf("its input has shape %v, which is too small for a window of %v", image, w.Size)
		}
	}
	return shape, nil
}

// places returns the size of op's result along an axis of space.
func (w Window) places(op Op, axis, size int) int {
	stride := w.Stride[axis]
	switch {
	case op == ConvTranspose && w.Same != "":
		return size * stride
	case op == ConvTranspose:
		return (size-1)*stride + w.span(axis) + w.extra(axis) - w.Before[axis] - w.After[axis]
	case w.Same != "":
		return ceilDiv(size, stride)
	}
	room := size + w.Before[axis] + w.After[axis] - w.span(axis)
	if !w.Ceil || op == Conv {
		return ceilDiv(room+1, stride)
	}
	places := ceilDiv(room, stride) + 1
	if (places-1)*stride >= w.Before[axis]+size { // the last window would hold only padding
		places--
	}
	return places
}

func checkImage(shape []int) error {
	if len(shape) < 3 {
		return fmt.Errorf("its input has shape %v: expected a batch, channels, and axes of space", shape)
	}
	return nil
}
