package nn

import (
	"cmp"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A layer is a Module that has weights.
type layer interface {
	// weights declares the layer's arrays, under names without its path, and says whether training leaves them alone.
	weights() (declared []weight, frozen bool)
}

// A weight is an array of a layer, and the distribution of its initial values.
type weight struct {
	graph.Param
	deviation       float64 // if above 0, the values are normal about constant, with this standard deviation
	constant, bound float64 // otherwise they are uniform within bound of constant
}

// constantWeight declares an array whose elements all start at one value.
func constantWeight(name string, role graph.Role, value float64, shape ...int) weight {
	return weight{Param: graph.Param{Name: name, Shape: shape, Role: role}, constant: value}
}

// weightAndBias declares the arrays of a convolution or a linear layer, whose weight has the given shape.
// As in PyTorch, both start uniform within 1/√(fan-in) of zero.
func weightAndBias(noBias bool, shape ...int) []weight {
	bound := 1 / math.Sqrt(float64(graph.Size(shape[1:])))
	all := []weight{{Param: graph.Param{Name: "weight", Shape: shape, Role: graph.Matrix}, bound: bound}}
	if !noBias {
		all = append(all, weight{Param: graph.Param{Name: "bias", Shape: shape[:1]}, bound: bound})
	}
	return all
}

// Conv2d is a convolution with a square kernel, as torch.nn.Conv2d.
type Conv2d struct {
	In, Out  int // channels
	Kernel   int
	Stride   int // 0 means 1
	Padding  int // zeros added on every side
	Dilation int // 0 means 1
	Groups   int // 0 means 1
	NoBias   bool
	Kaiming  bool // draw the weight from a normal of variance 2 / (Out × Kernel²), as torchvision's ResNets do
	Frozen   bool // leave the weights as they are in training

	// SamePadding takes the place of Padding. It pads as TensorFlow does, so that only the stride shrinks an image,
	// with any odd row or column of zeros at the end.
	SamePadding bool
}

func (l *Conv2d) weights() ([]weight, bool) {
	// Too many groups must not make the shape empty, so that Forward can report them as the cause.
	inPerGroup := max(l.In/max(l.Groups, 1), min(l.In, 1))
	all := weightAndBias(l.NoBias, l.Out, inPerGroup, l.Kernel, l.Kernel)
	if l.Kaiming {
		all[0].deviation = math.Sqrt(2 / float64(l.Out*l.Kernel*l.Kernel))
	}
	return all, l.Frozen
}

// Forward applies the layer to images.
func (l *Conv2d) Forward(x Value) Value {
	p, ok := x.enter(l)
	if !ok {
		return Value{trace: x.trace}
	}

	shape := x.Shape()
	groups := cmp.Or(l.Groups, 1)
	dilation := cmp.Or(l.Dilation, 1)
	switch {
	case min(l.Stride, l.Padding, l.Dilation) < 0 || max(l.Stride, l.Padding, l.Dilation) > 1<<12:
		return x.fail(p.name, "stride, padding and dilation must be from 0 to 4096, found %d, %d and %d",
			l.Stride, l.Padding, l.Dilation)
	case groups < 0 || l.In%groups != 0 || l.Out%groups != 0:
		return x.fail(p.name, "%d groups do not divide %d and %d channels", groups, l.In, l.Out)
	case len(shape) != 3 || shape[0] != l.In:
		return x.fail(p.name, "expected images of shape [%d height width], found %v", l.In, shape)
	case l.SamePadding && l.Padding != 0:
		return x.fail(p.name, "expected either a Padding or SamePadding, found both")
	case !l.SamePadding && min(shape[1], shape[2])+2*l.Padding <= (l.Kernel-1)*dilation:
		return x.fail(p.name, "a %d×%d kernel does not fit images of shape %v", l.Kernel, l.Kernel, shape)
	}
	padded := []int{l.In, shape[1] + 2*l.Padding, shape[2] + 2*l.Padding}
	if err := checkShape("its padded input", padded); err != nil {
		return x.fail(p.name, "%v", err)
	}

	w := squareWindow(l.Kernel, cmp.Or(l.Stride, 1), l.Padding, dilation)
	w.Groups = groups
	if l.SamePadding {
		w.Same = "upper"
		w = w.Resolve(graph.Conv, shape[1:])
	}
	return x.add(graph.Conv, w, p.nodes()...)
}

// squareWindow returns a window that treats an image's two axes alike.
func squareWindow(size, stride, padding, dilation int) graph.Window {
	both := func(n int) []int { return []int{n, n} }
	return graph.Window{
		Size: both(size), Stride: both(stride), Dilation: both(dilation), Before: both(padding), After: both(padding),
	}
}

// Linear multiplies by a matrix and adds a bias, as torch.nn.Linear.
type Linear struct {
	In, Out int
	NoBias  bool
	Frozen  bool
}

func (l *Linear) weights() ([]weight, bool) { return weightAndBias(l.NoBias, l.Out, l.In), l.Frozen }

// Forward applies the layer along each row's last axis.
func (l *Linear) Forward(x Value) Value {
	p, ok := x.enter(l)
	if !ok {
		return Value{trace: x.trace}
	}
	if shape := x.Shape(); shape[len(shape)-1] != l.In {
		return x.fail(p.name, "expected vectors of shape [%d], found %v", l.In, shape)
	}
	return x.add(graph.Linear, nil, p.nodes()...)
}

// BatchNorm normalises each channel of images, or each element of vectors, as torch.nn.BatchNorm2d and BatchNorm1d.
// Training uses the batch's statistics, unless it has only one value per channel. Inference uses the running ones.
type BatchNorm struct {
	Channels int
	Eps      float64 // 0 means 1e-5
	Momentum float64 // the batch's share in the running statistics; 0 means 0.1
	Frozen   bool    // in training too, use the running statistics, and change nothing
}

func (l *BatchNorm) weights() ([]weight, bool) {
	return []weight{
		constantWeight("weight", graph.Vector, 1, l.Channels),
		constantWeight("bias", graph.Vector, 0, l.Channels),
		constantWeight("running_mean", graph.Running, 0, l.Channels),
		constantWeight("running_var", graph.Running, 1, l.Channels),
	}, l.Frozen
}

// Forward applies the layer.
func (l *BatchNorm) Forward(x Value) Value {
	p, ok := x.enter(l)
	switch {
	case !ok:
		return Value{trace: x.trace}
	case x.Shape()[0] != l.Channels:
		return x.fail(p.name, "expected %d channels, found shape %v", l.Channels, x.Shape())
	case !(l.Eps >= 0 && l.Momentum >= 0 && l.Momentum <= 1):
		return x.fail(p.name, "expected an Eps that is not negative and a Momentum from 0 to 1, found %v and %v",
			l.Eps, l.Momentum)
	}

	return x.add(graph.BatchNorm, graph.Norm{Eps: cmp.Or(l.Eps, 1e-5), Momentum: cmp.Or(l.Momentum, 0.1)}, p.nodes()...)
}

// LayerNorm normalises each row over its last axes, as torch.nn.LayerNorm.
type LayerNorm struct {
	Shape  []int   // of those axes
	Eps    float64 // 0 means 1e-5
	Frozen bool
}

func (l *LayerNorm) weights() ([]weight, bool) {
	return []weight{
		constantWeight("weight", graph.Vector, 1, l.Shape...),
		constantWeight("bias", graph.Vector, 0, l.Shape...),
	}, l.Frozen
}

// Forward applies the layer.
func (l *LayerNorm) Forward(x Value) Value {
	p, ok := x.enter(l)
	shape := x.Shape()
	switch {
	case !ok:
		return Value{trace: x.trace}
	case !slices.Equal(shape[max(0, len(shape)-len(l.Shape)):], l.Shape):
		return x.fail(p.name, "expected a shape that ends in %v, found %v", l.Shape, shape)
	case !(l.Eps >= 0):
		return x.fail(p.name, "expected an Eps that is not negative, found %v", l.Eps)
	}

	if len(shape) > 1 {
		x.trace.stream += 2 // it counts as flattening the rows, and reshaping them again
	}
	norm := graph.Norm{Eps: cmp.Or(l.Eps, 1e-5), Axis: 1 + len(shape) - len(l.Shape)}
	return x.add(graph.LayerNorm, norm, p.nodes()...)
}

// Sequential applies modules in turn. As in PyTorch, they are named by their indices.
type Sequential []Module

// Forward applies the modules.
func (s Sequential) Forward(x Value) Value {
	for i, m := range s {
		if m == nil {
			return x.failOp("Sequential", "module %d is nil", i)
		}
		x = m.Forward(x)
	}
	return x
}

// A Func is a Module with no weights, such as nn.Func(nn.Value.ReLU).
type Func func(Value) Value

// Forward calls f.
func (f Func) Forward(x Value) Value { return f(x) }
