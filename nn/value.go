package nn

import (
	"cmp"
	"fmt"
	"slices"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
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
	return slices.Clone(x.node.Shape)
}

// unary appends an operation that keeps the shape.
func (x Value) unary(op graph.Op) Value { return x.appendNode(graph.Node{Op: op, Shape: x.Shape()}) }

// ReLU replaces negative elements with zero.
func (x Value) ReLU() Value { return x.unary(graph.ReLU) }

// GELU multiplies each element by the standard normal CDF of it: the exact form, with erf.
func (x Value) GELU() Value { return x.unary(graph.GELU) }

// SiLU multiplies each element by its sigmoid.
func (x Value) SiLU() Value { return x.unary(graph.SiLU) }

// Sigmoid takes 1 / (1 + exp(−x)) of each element.
func (x Value) Sigmoid() Value { return x.unary(graph.Sigmoid) }

// Tanh takes the hyperbolic tangent of each element.
func (x Value) Tanh() Value { return x.unary(graph.Tanh) }

// Softmax turns scores into probabilities along a row's first axis, which is PyTorch's dim=1.
func (x Value) Softmax() Value { return x.unary(graph.Softmax) }

// LogSoftmax is the logarithm of Softmax.
func (x Value) LogSoftmax() Value { return x.unary(graph.LogSoftmax) }

// Dropout zeroes each element with probability p in training, and scales the others by 1/(1−p). Inference ignores it.
func (x Value) Dropout(p float64) Value {
	if !(p >= 0 && p <= 1) {
		return x.failOp("Dropout", "expected a chance from 0 to 1, found %v", p)
	}
	if p == 0 || x.node == nil {
		return x
	}
	// The node's index is hashed into its mask, so that two dropouts of one row draw different masks.
	index := len(x.trace.graph.Nodes)
	return x.appendNode(graph.Node{Op: graph.Dropout, Shape: x.Shape(), Amount: p, Span: index})
}

// Flatten makes each row a vector.
func (x Value) Flatten() Value {
	if len(x.Shape()) <= 1 {
		return x
	}
	return x.appendNode(graph.Node{Op: graph.Reshape, Shape: []int{graph.Size(x.Shape())}})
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
	case len(want) == 1:
		return x.Flatten()
	}
	// The graph reshapes only to or from a vector.
	return x.Flatten().appendNode(graph.Node{Op: graph.Reshape, Shape: want})
}

// Add returns the sum of two values of one shape.
// If they are images, either may instead have a single pixel, which is broadcast over the other.
func (x Value) Add(y Value) Value { return x.binary(y, graph.Add, "Add") }

// Mul is like Add, for the product of each pair of elements.
func (x Value) Mul(y Value) Value { return x.binary(y, graph.Mul, "Mul") }

// binary appends an elementwise operation on two values. Errors call it by name.
func (x Value) binary(y Value, op graph.Op, name string) Value {
	x, y = x.broadcast(y.Shape()), y.broadcast(x.Shape())
	if y.trace != x.trace || !slices.Equal(x.Shape(), y.Shape()) {
		return x.failOp(name, "expected two values of one shape, found %v and %v", x.Shape(), y.Shape())
	}
	return x.appendNode(graph.Node{Op: op, In: []*graph.Node{y.node}, Shape: x.Shape()})
}

// broadcast repeats x to fill an image's shape, if x is one pixel with the same channels. Otherwise it returns x.
func (x Value) broadcast(shape []int) Value {
	if len(shape) != 3 || shape[1]*shape[2] == 1 || !slices.Equal(x.Shape(), []int{shape[0], 1, 1}) {
		return x
	}
	return x.appendNode(graph.Node{Op: graph.Broadcast, Shape: shape})
}

// Concat joins values along a row's first axis, which is the channels of images, as torch.cat with dim=1.
func (x Value) Concat(others ...Value) Value {
	n := graph.Node{Op: graph.Concat, Shape: x.Shape()}
	for _, y := range others {
		if x.node == nil || y.node == nil || y.trace != x.trace || !slices.Equal(x.Shape()[1:], y.Shape()[1:]) {
			return x.failOp("Concat", "expected shapes that differ only in their first size, found %v and %v",
				x.Shape(), y.Shape())
		}
		n.In = append(n.In, y.node)
		n.Shape[0] += y.Shape()[0]
	}
	return x.appendNode(n)
}

// appendNode adds n to the graph, with x before any inputs that n has, and returns its value.
// After an error it does nothing.
func (x Value) appendNode(n graph.Node) Value {
	if x.node == nil {
		return x
	}
	if err := checkShape("its output", n.Shape); err != nil {
		return x.fail(x.trace.lastLayer, "%v", err)
	}
	n.Name = cmp.Or(x.trace.lastLayer, "input")
	n.In = append([]*graph.Node{x.node}, n.In...)
	return Value{trace: x.trace, node: x.trace.graph.Append(n)}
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
