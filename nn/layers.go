package nn

import (
	"cmp"

	"github.com/gaggle-ml/gaggle/internal/graph"
)

// A layer is a Module that has weights.
type layer interface {
	// shapes returns the shapes of the weight and the bias, which is nil if there is none.
	shapes() (weight, bias []int)
}

func biasShape(out int, none bool) []int {
	if none {
		return nil
	}
	return []int{out}
}

// Conv2d is a convolution with a square kernel, as torch.nn.Conv2d.
type Conv2d struct {
	In, Out int // channels
	Kernel  int
	Stride  int // 0 means 1
	Padding int // zeros added on every side
	NoBias  bool
}

func (l *Conv2d) shapes() (weight, bias []int) {
	return []int{l.Out, l.In, l.Kernel, l.Kernel}, biasShape(l.Out, l.NoBias)
}

// Forward applies the layer to images.
func (l *Conv2d) Forward(x Value) Value {
	p, ok := x.enter(l)
	if !ok {
		return Value{trace: x.trace}
	}
	shape, w := x.Shape(), graph.Window{Size: l.Kernel, Stride: cmp.Or(l.Stride, 1), Padding: l.Padding}
	switch {
	case min(l.Stride, l.Padding) < 0 || max(l.Stride, l.Padding) > 1<<12:
		return x.fail(p.name, "stride and padding must be from 0 to 4096, found %d and %d", l.Stride, l.Padding)
	case len(shape) != 3 || shape[0] != l.In:
		return x.fail(p.name, "expected images of shape [%d height width], found %v", l.In, shape)
	case w.Count(min(shape[1], shape[2])) == 0:
		return x.fail(p.name, "a %d×%d kernel does not fit images of shape %v", l.Kernel, l.Kernel, shape)
	}
	return x.then(graph.Node{
		Op: graph.Conv, Window: w, Weight: p.weight, Bias: p.bias,
		Shape: []int{l.Out, w.Count(shape[1]), w.Count(shape[2])},
	})
}

// Linear multiplies by a matrix and adds a bias, as torch.nn.Linear.
type Linear struct {
	In, Out int
	NoBias  bool
}

func (l *Linear) shapes() (weight, bias []int) { return []int{l.Out, l.In}, biasShape(l.Out, l.NoBias) }

// Forward applies the layer to vectors.
func (l *Linear) Forward(x Value) Value {
	p, ok := x.enter(l)
	if !ok {
		return Value{trace: x.trace}
	}
	if shape := x.Shape(); len(shape) != 1 || shape[0] != l.In {
		return x.fail(p.name, "expected vectors of shape [%d], found %v", l.In, shape)
	}
	return x.then(graph.Node{Op: graph.Linear, Weight: p.weight, Bias: p.bias, Shape: []int{l.Out}})
}
