package graph

import (
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/tensor"
)

// An Op names an entry of the table.
type Op string

// A Def defines an operation.
type Def struct {
	// Infer checks a node's operands and Attr, and sets its DType and Shape. An operand's size may be Unknown, and a
	// Static operand may not be a Constant yet. It then finds what it can, but always the rank.
	Infer func(n *Node) error
	// Eval is the plain evaluation: the reference for tests, the constant folder, and an executor's fallback.
	// It fills out, which starts as zeros and has the node's type and shape. Every size is known, and out is not empty.
	Eval func(n *Node, out tensor.Tensor, in []tensor.Tensor) error
	// Static lists the operands whose values decide the shape. In a program they are Constants.
	Static []int
	// Elementwise is whether each element of the result depends only on the operands' at its place, as they broadcast.
	Elementwise bool
	// Gradient, if not nil, appends the nodes that pass the gradient of n's value back to its operands.
	Gradient func(b *Backward, n, grad *Node)
}

// table holds every operation. Each op_*.go file adds its own.
var table = map[Op]*Def{}

func define(op Op, d Def) {
	d.Gradient = gradients[op]
	table[op] = &d
}

// Def returns the operation's entry, or nil if there is none.
func (op Op) Def() *Def { return table[op] }

// ErrIndex means that an operation met an index out of range, which is the fault of the inputs.
var ErrIndex = errors.New("index out of range")

// MaxElements bounds any one value. Kernels hold offsets in 32 bits.
const MaxElements = 1 << 28

// MaxRank bounds the number of a value's axes.
const MaxRank = 32

// checkSize returns an error if a shape has too many axes, or too many elements even with its Unknown sizes at 1.
func checkSize(shape []int) error {
	if len(shape) > MaxRank {
		return fmt.Errorf("its result has %d axes: expected at most %d", len(shape), MaxRank)
	}
	size := 1
	for _, d := range shape {
		if d < Unknown || d > MaxElements || size*max(d, 1) > MaxElements {
			return memory.TooLargef("its result has shape %v: expected at most %d elements", shape, MaxElements)
		}
		size *= max(d, 1)
	}
	return nil
}

// Infer checks a node against the table, and sets its type and shape.
func (n *Node) Infer() error {
	def := n.Op.Def()
	if def == nil {
		return n.Blame(errors.New("there is no such operation"))
	}
	err := def.Infer(n)
	if err == nil {
		err = checkSize(n.Shape)
	}
	if err != nil {
		return n.Blame(err)
	}
	return nil
}

// Eval computes a node, whose sizes are all known, by its plain evaluation. It takes the values that n Reads.
// Only an Integer layer applies what is fused into it.
func (n *Node) Eval(in []tensor.Tensor) (tensor.Tensor, error) {
	out, err := tensor.FromBytes(n.DType, n.Shape, make([]byte, n.Bytes()))
	if err != nil || out.Len() == 0 {
		return out, err
	}
	return out, n.EvalInto(out, in)
}

// EvalInto is like Eval, but fills out, which holds zeros and is not empty.
func (n *Node) EvalInto(out tensor.Tensor, in []tensor.Tensor) error {
	eval := n.Op.Def().Eval
	if n.Integer != nil {
		eval = evalInteger
	}
	if err := eval(n, out, in); err != nil {
		return n.Blame(err)
	}
	return nil
}

// Blame names the node in an error.
func (n *Node) Blame(err error) error {
	if n.Name == "" {
		return fmt.Errorf("%s: %w", n.Op, err)
	}
	return fmt.Errorf("%s (%s): %w", n.Name, n.Op, err)
}
