// Package graph holds a model as a list of operations on typed arrays, and the table that defines the operations.
// It knows nothing of memory layouts or devices.
//
// A network written in Go, a built-in family and an ONNX file all become a [Graph]. There, each value's type and rank
// are known, but a size may be [Unknown]. Package passes makes programs of it, in which every size is known.
//
// A program for a batch is the model at a batch of one. An executor applies it to each row, so no shape counts rows.
// Only training's batch norm, loss and gradients of parameters look across them.
//
// A rare operation needs only its [Def], since an executor can fall back to the plain evaluation. The usual form of a
// layer has backward operations of its own, for executors to lower. Every other gradient is written in the table's
// operations, and a test checks each by finite differences.
package graph

import (
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// Unknown is a size that depends on the inputs.
const Unknown = -1

// A Node is an operation, and the one value that it computes.
type Node struct {
	Op   Op
	Attr any    // the operation's settings, of the type that its comment names
	Name string // for errors and profiles: of its layer, or of the last before it
	In   []*Node

	DType tensor.DType
	Shape []int // empty for a scalar

	// Only the nodes of a program have the rest.

	// Shared says that the value depends on no input, so it is the same for all rows until the weights change.
	Shared bool
	// Summed says that the value is a gradient that was summed over the rows, so the whole batch has just one.
	Summed bool
	Fused  Fused
	// Integer, if not nil, says that a Conv or a Linear multiplies 8-bit integers.
	Integer *Integer
	Of      *Node // in the backward pass, the forward node that this is a step of the gradient of
}

// Fused is what a Conv, a Linear, a BatchNorm, a ConvInputGrad or a LayerNormGrad goes on to do to its result, in the
// order of these fields, while that is in the cache. Each may be nil.
type Fused struct {
	Norm       *Node // a BatchNorm, of which only the settings and the weights count
	Scale      *Node // a Shared value, with a factor for each channel
	Addend     *Node // of the result's shape
	Activation *Node // of which only the Op and Attr count
}

// Reads returns the values that n needs: its operands, and those of what is fused into it.
func (n *Node) Reads() []*Node {
	reads := slices.Clip(n.In)
	if n.Fused.Norm != nil {
		reads = append(reads, n.Fused.Norm.In[1:]...)
	}
	for _, extra := range []*Node{n.Fused.Scale, n.Fused.Addend} {
		if extra != nil {
			reads = append(reads, extra)
		}
	}
	return reads
}

// Mark sets Shared and Summed, from what n reads.
func (n *Node) Mark() {
	sums := n.Op == SumRows || n.Op == GatherGrad || n.Op == StandInGrad
	n.Summed = sums || slices.ContainsFunc(n.Reads(), func(in *Node) bool { return in.Summed })
	n.Shared = n.Op != Input && !sums && !slices.ContainsFunc(n.Reads(), func(in *Node) bool { return !in.Shared })
}

// ChannelAxis returns the axis along which the outputs of a Conv, a Linear or a BatchNorm lie.
func (n *Node) ChannelAxis() int {
	if n.Op == Linear {
		return len(n.Shape) - 1
	}
	return 1
}

// A Param is a float32 array that training changes. A Net holds its values, under its name.
type Param struct {
	Name   string
	Shape  []int
	Frozen bool // training leaves it alone
	Role   Role // package nn sets it, from the nodes that read it
	// StandIn says that no Net holds it. It collects the gradient of a layer's weight that is computed from others.
	StandIn bool
}

// A Role says how a Param is used.
type Role uint8

// The roles.
const (
	Vector  Role = iota // element by element, or in several ways
	Matrix              // as the weight of a Conv or a Linear: its axes are outputs, inputs and any window
	Running             // it is a statistic of the data, and has no gradient
)

// A Port is an input or an output of a graph.
type Port struct {
	Name string
	Node *Node
	// Symbols, if not nil, has a name such as "batch" for each of the node's Unknown sizes that has one, and else "".
	// The sizes of inputs that share a name are equal.
	Symbols []string
}

// A Graph is a list of nodes, in which each follows those that it reads.
type Graph struct {
	Nodes           []*Node
	Inputs, Outputs []Port
	Params          []*Param // in the order of their first use, and then any that no node reads
}

// Users returns the nodes that read each node, in order. One that reads it twice is there twice.
func (g *Graph) Users() map[*Node][]*Node {
	users := map[*Node][]*Node{}
	for _, n := range g.Nodes {
		for _, in := range n.Reads() {
			users[in] = append(users[in], n)
		}
	}
	return users
}

// IsOutput reports whether n is one of the graph's outputs.
func (g *Graph) IsOutput(n *Node) bool {
	return slices.ContainsFunc(g.Outputs, func(p Port) bool { return p.Node == n })
}

// Param returns the parameter that n stands for, or nil if n is nil or another operation.
func (n *Node) Param() *Param {
	if n == nil || n.Op != Parameter {
		return nil
	}
	return n.Attr.(*Param)
}

// Operand returns In[i], or nil if that optional operand is absent.
func (n *Node) Operand(i int) *Node {
	if i >= len(n.In) {
		return nil
	}
	return n.In[i]
}

// Const returns the value of n, if it is a Constant.
func (n *Node) Const() (tensor.Tensor, bool) {
	if n.Op != Constant {
		return tensor.Tensor{}, false
	}
	return n.Attr.(tensor.Tensor), true
}

// Ints returns the elements of n, if it is a Constant of int64s.
func (n *Node) Ints() ([]int, bool) {
	t, _ := n.Const()
	if t.DType() != tensor.I64 {
		return nil, false
	}
	return intsOf(t), true
}

// Size returns the number of elements in a shape whose sizes are known.
func Size(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

// Bytes returns the size of a node's value, whose sizes are known.
func (n *Node) Bytes() int { return Size(n.Shape) * n.DType.Size() }

// Admits reports whether a shape has the sizes of another, wherever those are not Unknown.
func Admits(free, shape []int) bool {
	return slices.EqualFunc(free, shape, func(want, found int) bool { return want == Unknown || want == found })
}

// Known reports whether a shape has no Unknown size.
func Known(shape []int) bool { return !slices.Contains(shape, Unknown) }

// IsLayer reports whether a node of a program is a Conv, a Linear or a BatchNorm that applies weights to rows of
// float32s, with at most two axes of space for a Conv. Only such a node has anything fused into it, is cropped, or
// becomes an Integer layer, which is then no longer one.
func (n *Node) IsLayer() bool {
	if n.Op != Conv && n.Op != Linear && n.Op != BatchNorm || n.Op == Conv && len(n.Shape) > 4 {
		return false
	}
	if n.Shared || n.Integer != nil || n.DType != tensor.F32 || Size(n.Shape) == 0 || Size(n.In[0].Shape) == 0 {
		return false
	}
	return !slices.ContainsFunc(n.In[1:], func(weight *Node) bool { return !weight.Shared })
}
