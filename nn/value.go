package nn

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/graph"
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

// ReLU replaces negative elements with zero.
func (x Value) ReLU() Value { return x.then(graph.Node{Op: graph.ReLU, Shape: x.Shape()}) }

// Flatten makes each row a vector.
func (x Value) Flatten() Value {
	if len(x.Shape()) <= 1 {
		return x
	}
	return x.then(graph.Node{Op: graph.Reshape, Shape: []int{graph.Size(x.Shape())}})
}

// Add returns the sum of two values of one shape.
func (x Value) Add(y Value) Value {
	if y.trace != x.trace || !slices.Equal(x.Shape(), y.Shape()) {
		return x.failOp("Add", "expected two values of one shape, found %v and %v", x.Shape(), y.Shape())
	}
	return x.then(graph.Node{Op: graph.Add, In: []*graph.Node{y.node}, Shape: x.Shape()})
}

// MaxPool2d keeps the greatest element of each size × size square of each channel.
// The squares do not overlap, and a remainder at the right or the bottom is dropped.
func (x Value) MaxPool2d(size int) Value {
	shape := x.Shape()
	if size < 1 {
		return x.failOp("MaxPool2d", "the size must be at least 1, found %d", size)
	}
	if len(shape) != 3 || min(shape[1], shape[2]) < size {
		return x.failOp("MaxPool2d", "expected images of at least %d×%d, found shape %v", size, size, shape)
	}
	return x.then(graph.Node{
		Op: graph.MaxPool, Window: graph.Window{Size: size, Stride: size},
		Shape: []int{shape[0], shape[1] / size, shape[2] / size},
	})
}

// LogSoftmax turns each row, a vector of scores, into log probabilities.
func (x Value) LogSoftmax() Value {
	if len(x.Shape()) != 1 {
		return x.failOp("LogSoftmax", "expected vectors, found shape %v", x.Shape())
	}
	return x.then(graph.Node{Op: graph.LogSoftmax, Shape: x.Shape()})
}

// then appends a node whose first input is x.
func (x Value) then(n graph.Node) Value {
	if x.node == nil {
		return x
	}
	if err := checkShape("its output", n.Shape); err != nil {
		return x.fail(x.trace.latest, "%v", err)
	}
	n.In = append([]*graph.Node{x.node}, n.In...)
	return Value{x.trace, x.trace.graph.Append(n)}
}

// fail records an error, unless there is an earlier one.
func (x Value) fail(where, format string, args ...any) Value {
	if x.trace != nil && x.trace.err == nil {
		x.trace.err = fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...))
	}
	return Value{trace: x.trace}
}

// failOp records an error in an operation that has no name of its own, so the layer before it is named.
func (x Value) failOp(op, format string, args ...any) Value {
	if x.trace != nil && x.trace.latest != "" {
		op += " after " + x.trace.latest
	}
	return x.fail(op, format, args...)
}
