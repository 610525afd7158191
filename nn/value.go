package nn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A Module is a layer, or a struct of them.
//
// The names of weights come from the path of fields that leads to their layer. A field's name is its `nn` tag,
// or else its Go name in lower case; an element of a slice is named by its index; and an embedded struct adds
// nothing. A field tagged `nn:"-"`, or unexported and untagged, is passed over.
type Module interface {
	Forward(x Value) Value
}

// A Value stands for a batch while a model is traced. Its methods report no errors: [New] returns the first.
type Value struct {
	trace *trace
	node  *graph.Node // nil after an error
}

// Shape returns the shape of one row, or nil after an error.
func (x Value) Shape() []int {
	if x.node == nil {
		return nil
	}
	return slices.Clone(x.node.Shape[1:])
}

// ReLU replaces negative elements with zero.
func (x Value) ReLU() Value { return x.add(graph.ReLU, nil) }

// GELU multiplies each element by the standard normal CDF of it: the exact form, with erf.
func (x Value) GELU() Value { return x.add(graph.GELU, nil) }

// SiLU multiplies each element by its sigmoid.
func (x Value) SiLU() Value { return x.add(graph.SiLU, nil) }

// ReLU6 clips each element to the range from 0 to 6.
func (x Value) ReLU6() Value { return x.add(graph.Clip, graph.Bounds{Min: 0, Max: 6}) }

// HardSigmoid takes x/6 + 1/2 of each element, clipped to the range from 0 to 1.
func (x Value) HardSigmoid() Value { return x.add(graph.HardSigmoid, nil) }

// HardSwish multiplies each element by its HardSigmoid.
func (x Value) HardSwish() Value { return x.add(graph.HardSwish, nil) }

// Sigmoid takes 1 / (1 + exp(−x)) of each element.
func (x Value) Sigmoid() Value { return x.add(graph.Sigmoid, nil) }

// Tanh takes the hyperbolic tangent of each element.
func (x Value) Tanh() Value { return x.add(graph.Tanh, nil) }

// Softmax turns scores into probabilities along a row's first axis, which is PyTorch's dim=1.
func (x Value) Softmax() Value { return x.add(graph.Softmax, 1) }

// LogSoftmax is the logarithm of Softmax.
func (x Value) LogSoftmax() Value { return x.add(graph.LogSoftmax, 1) }

// Dropout zeroes each element with probability p in training, and scales the others by 1/(1−p). Inference ignores it.
func (x Value) Dropout(p float64) Value {
	if !(p >= 0 && p <= 1) {
		return x.failOp("Dropout", "expected a chance from 0 to 1, found %v", p)
	}
	if p == 0 || x.node == nil {
		return x
	}
	return x.add(graph.Dropout, graph.Drop{Share: p, Stream: x.trace.stream})
}

// Flatten makes each row a vector.
func (x Value) Flatten() Value {
	if len(x.Shape()) <= 1 {
		return x
	}
	return x.reshape(graph.Size(x.Shape()))
}

// Reshape gives each row another shape, with its elements in the same order. One size may be -1, meaning the rest.
func (x Value) Reshape(shape ...int) Value {
	size := graph.Size(x.Shape())
	want := slices.Clone(shape)
	if i := slices.Index(want, -1); i >= 0 && graph.Size(want) != 0 {
		want[i] = size / -graph.Size(want) // the -1 makes the product of the sizes negative
	}
	switch {
	case checkShape("", want) != nil || graph.Size(want) != size:
		return x.failOp("Reshape", "rows of shape %v cannot take the shape %v", x.Shape(), shape)
	case slices.Equal(want, x.Shape()):
		return x
	case len(want) > 1 && len(x.Shape()) > 1:
		x.trace.stream++ // it counts as flattening the rows first
	}
	return x.reshape(want...)
}

// reshape appends a change of the rows' shape, which is known to fit.
func (x Value) reshape(shape ...int) Value {
	if x.node == nil {
		return x
	}
	const keepBatch = 0
	return x.add(graph.Reshape, false, x.trace.builder.Ints(append([]int{keepBatch}, shape...)...))
}

// Add returns the sum of two values, whose rows broadcast as in NumPy.
func (x Value) Add(y Value) Value { return x.binary(y, graph.Add, "Add") }

// Mul is like Add, for the product of each pair of elements.
func (x Value) Mul(y Value) Value { return x.binary(y, graph.Mul, "Mul") }

// binary appends an elementwise operation on two values. Errors call it by name.
func (x Value) binary(y Value, op graph.Op, name string) Value {
	x, y = x.withRank(len(y.Shape())), y.withRank(len(x.Shape()))
	broadcasts := func(a, b int) bool { return a == b || a == 1 || b == 1 }
	if x.node == nil || y.trace != x.trace || !slices.EqualFunc(x.Shape(), y.Shape(), broadcasts) {
		return x.failOp(name, "expected two values of one shape, but for sizes of 1, found %v and %v",
			x.Shape(), y.Shape())
	}
	if !slices.Equal(x.Shape(), y.Shape()) {
		x.trace.stream++ // the broadcast counts as a step
	}
	return x.add(op, nil, y.node)
}

// Concat joins values along a row's first axis, which is the channels of images, as torch.cat with dim=1.
func (x Value) Concat(others ...Value) Value {
	for _, y := range others {
		if x.node == nil || y.node == nil || y.trace != x.trace || !slices.Equal(x.Shape()[1:], y.Shape()[1:]) {
			return x.failOp("Concat", "expected shapes that differ only in their first size, found %v and %v",
				x.Shape(), y.Shape())
		}
	}
	nodes, ok := sameBatch(append([]Value{x}, others...)...)
	if !ok {
		return Value{trace: x.trace}
	}
	x.node = nodes[0]
	return x.add(graph.Concat, 1, nodes[1:]...)
}

// add appends an operation on x and any more operands, and returns its value. After an error it does nothing.
func (x Value) add(op graph.Op, attr any, more ...*graph.Node) Value {
	if x.node == nil {
		return x
	}
	b := &x.trace.builder
	b.Name = cmp.Or(x.trace.lastLayer, "input")
	n := b.Add(op, attr, append([]*graph.Node{x.node}, more...)...)
	if b.Err != nil {
		x.trace.err = cmp.Or(x.trace.err, b.Err)
		return Value{trace: x.trace}
	}
	x.trace.stream++
	return Value{trace: x.trace, node: n}
}

// fail records an error in the layer named where, unless there is an earlier one. It returns a value with no node.
func (x Value) fail(where, format string, args ...any) Value {
	if x.trace != nil && x.trace.err == nil {
		x.trace.err = fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...))
	}
	return Value{trace: x.trace}
}

// failOp records an error in an operation that has no name of its own, so the layer before it is named.
func (x Value) failOp(op, format string, args ...any) Value {
	if x.trace != nil && x.trace.lastLayer != "" {
		op += " after " + x.trace.lastLayer
	}
	return x.fail(op, format, args...)
}
