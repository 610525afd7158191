package onnx

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	register(map[string]operator{
		"Conv": func(c *call) *graph.Node {
			return c.op(graph.Conv, convWindow(c), c.in(0), c.in(1), c.optional(2))
		},
		"ConvTranspose": convTranspose,
		"MaxPool": func(c *call) *graph.Node {
			c.ignore("storage_order") // of the indices
			return c.op(graph.MaxPool, poolWindow(c), c.in(0))
		},
		"AveragePool": func(c *call) *graph.Node {
			w := poolWindow(c)
			w.CountPad = c.bool("count_include_pad", false)
			return c.op(graph.AvgPool, w, c.in(0))
		},
		"GlobalAveragePool": func(c *call) *graph.Node { return c.op(graph.AdaptiveAvgPool, inSpace(c, 1), c.in(0)) },
		"GlobalMaxPool": func(c *call) *graph.Node {
			return c.reduce(graph.ReduceMax, c.in(0), span(2, c.rank(c.in(0), 3))...)
		},
		"Resize": resize,
		"Upsample": func(c *call) *graph.Node {
			s := graph.Sampling{Coordinates: "asymmetric", Rounding: "floor", Aspect: "stretch"}
			s.Mode = c.choice("mode", "nearest", "linear")
			if c.has("scales") {
				return c.op(graph.Resize, s, c.in(0), c.floats("scales"))
			}
			return c.op(graph.Resize, s, c.in(0), c.fix(c.in(1)))
		},
	})
}

// inSpace returns v for each of the first input's axes of space.
func inSpace(c *call, v int) []int { return slices.Repeat([]int{v}, c.rank(c.in(0), 3)-2) }

// perAxis reads an attribute that has so many numbers for each axis of space.
func perAxis(c *call, name string, each, usual int) []int {
	defaults := slices.Repeat(inSpace(c, usual), each)
	values := c.ints(name, defaults)
	if len(values) != len(defaults) || slices.Min(values) < 0 || slices.Max(values) > graph.MaxElements {
		c.fail("%s is %v: expected %d numbers from 0 to %d", name, values, len(defaults), graph.MaxElements)
	}
	return values
}

func window(c *call, size []int) graph.Window {
	pads := perAxis(c, "pads", 2, 0)
	w := graph.Window{
		Size: size, Stride: perAxis(c, "strides", 1, 1), Dilation: perAxis(c, "dilations", 1, 1),
		Before: pads[:len(pads)/2], After: pads[len(pads)/2:], Groups: 1,
	}
	auto := c.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
	if auto != "NOTSET" && auto != "" && slices.Max(pads) > 0 {
		c.fail("it has both pads and an auto_pad")
	}
	w.Same = map[string]string{"SAME_UPPER": "upper", "SAME_LOWER": "lower"}[auto]
	return w
}

func poolWindow(c *call) graph.Window {
	w := window(c, perAxis(c, "kernel_shape", 1, 0))
	w.Ceil = c.bool("ceil_mode", false)
	return w
}

func convWindow(c *call) graph.Window {
	weight := c.in(1)
	c.rank(weight, 3)
	w := window(c, c.ints("kernel_shape", weight.Shape[2:]))
	w.Groups = c.int("group", 1)
	return w
}

func convTranspose(c *call) *graph.Node {
	x, w := c.in(0), convWindow(c)
	w.Extra = perAxis(c, "output_padding", 1, 0)
	if c.has("output_shape") {
		if !graph.Known(x.Shape[2:]) || len(w.Size) != len(w.Stride) {
			c.fail("an output_shape needs an input of fixed sizes, and a kernel of its rank")
		}
		for i, size := range perAxis(c, "output_shape", 1, 0) {
			excess := w.Stride[i]*(x.Shape[2+i]-1) + w.Extra[i] + (w.Size[i]-1)*w.Dilation[i] + 1 - size
			w.Extra[i] += max(-excess, 0)
			excess = max(excess, 0)
			w.Before[i], w.After[i] = excess-excess/2, excess/2
			if w.Same == "upper" {
				w.Before[i], w.After[i] = w.After[i], w.Before[i]
			}
		}
		w.Same = ""
	}
	return c.op(graph.ConvTranspose, w, x, c.in(1), c.optional(2))
}

func resize(c *call) *graph.Node {
	if c.scope.opset < 11 {
		c.fail("it is supported from opset 11")
	}
	s := graph.Sampling{
		Mode: c.choice("mode", "nearest", "linear", "cubic"),
		Coordinates: c.choice("coordinate_transformation_mode",
			"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
			"tf_half_pixel_for_nn", "tf_crop_and_resize"),
		Rounding:       c.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
		Aspect:         c.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller"),
		Axes:           c.ints("axes", nil),
		CubicA:         c.float("cubic_coeff_a", -0.75),
		Outside:        c.float("extrapolation_value", 0),
		Antialias:      c.bool("antialias", false),
		ExcludeOutside: c.bool("exclude_outside", false),
	}
	given := func(i int) *graph.Node { // opset 11 has empty tensors for absent ones
		if n := c.optional(i); n != nil && graph.Size(n.Shape) != 0 {
			return c.fix(n)
		}
		return nil
	}
	region, target, sizes := given(1), given(2), given(3)
	if (target == nil) == (sizes == nil) {
		c.fail("expected either scales or sizes")
	}
	if sizes != nil {
		target = sizes
	}
	if s.Coordinates != "tf_crop_and_resize" || region == nil {
		return c.op(graph.Resize, s, c.in(0), target)
	}
	return c.op(graph.Resize, s, c.in(0), target, c.cast(region, tensor.F32))
}
