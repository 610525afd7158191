package graph

import (
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A Builder appends nodes to a graph. After an error its methods return placeholders, so check Err only at the end,
// or before reading a node's Shape.
type Builder struct {
	Graph
	Name string // given to the nodes that follow
	Err  error  // the first

	params map[*Param]*Node
	marks  bool // whether it says of each node if that is Shared or Summed
}

// Fail records an error, unless there is an earlier one, and returns a placeholder.
func (b *Builder) Fail(err error) *Node {
	if b.Err == nil {
		b.Err = err
	}
	return &Node{}
}

// Append adds a node as it is.
func (b *Builder) Append(n Node) *Node {
	if err := checkSize(n.Shape); err != nil {
		return b.Fail(n.Blame(err))
	}
	if b.marks {
		n.Mark()
	}
	b.Nodes = append(b.Nodes, &n)
	return &n
}

// Input adds an input of the graph.
func (b *Builder) Input(name string, dtype tensor.DType, shape []int, symbols []string) *Node {
	n := b.Append(Node{Op: Input, Name: name, DType: dtype, Shape: slices.Clone(shape)})
	b.Inputs = append(b.Inputs, Port{Name: name, Node: n, Symbols: symbols})
	return n
}

// Output makes a node an output of the graph.
func (b *Builder) Output(name string, n *Node, symbols []string) {
	b.Outputs = append(b.Outputs, Port{Name: name, Node: n, Symbols: symbols})
}

// Param returns the one node that stands for a parameter.
func (b *Builder) Param(p *Param) *Node {
	if b.params == nil {
		b.params = map[*Param]*Node{}
	}
	if b.params[p] == nil {
		b.params[p] = b.Append(Node{Op: Parameter, Attr: p, Name: p.Name, DType: tensor.F32, Shape: p.Shape})
		b.Params = append(b.Params, p)
	}
	return b.params[p]
}

// Const adds a constant.
func (b *Builder) Const(t tensor.Tensor) *Node {
	return b.Append(Node{Op: Constant, Attr: t, Name: b.Name, DType: t.DType(), Shape: t.Shape()})
}

// Ints adds a constant vector of int64s, such as a shape or a list of axes.
func (b *Builder) Ints(values ...int) *Node {
	wide := make([]int64, len(values))
	for i, v := range values {
		wide[i] = int64(v)
	}
	return b.Const(tensor.Of(wide))
}

// Add adds an operation, with the type and shape that the table infers.
// If it is small, and Constants and known sizes decide its value, it adds that Constant instead.
func (b *Builder) Add(op Op, attr any, in ...*Node) *Node {
	if b.Err != nil {
		return &Node{}
	}
	n := Node{Op: op, Attr: attr, Name: b.Name, In: slices.Clone(in)}
	if err := n.Infer(); err != nil {
		return b.Fail(err)
	}
	budget := eagerWork
	value, err := n.Fold(&budget)
	switch {
	case err != nil:
		return b.Fail(err)
	case value.DType() != 0:
		return b.Const(value)
	}
	return b.Append(n)
}

// Rewrite returns a new graph, with only the inputs and what the outputs need. For each node in turn, replace gets a
// copy whose operands are nodes of the new graph, and the original. It returns the node to use in its place, or nil
// to keep the copy. It is not called for inputs and parameters.
func (g *Graph) Rewrite(replace func(b *Builder, n, original *Node) *Node) (*Graph, error) {
	b := &Builder{}
	now := map[*Node]*Node{}
	for _, p := range g.Inputs {
		now[p.Node] = b.Input(p.Name, p.Node.DType, p.Node.Shape, p.Symbols)
	}
	for _, original := range g.Nodes {
		switch {
		case b.Err != nil:
			return nil, b.Err
		case original.Op == Input:
			continue
		case original.Op == Parameter:
			now[original] = b.Param(original.Param())
			continue
		}
		n := *original
		n.In = make([]*Node, len(original.In))
		for i, in := range original.In {
			n.In[i] = now[in]
		}
		b.Name = n.Name
		now[original] = replace(b, &n, original)
		if now[original] == nil {
			now[original] = b.Append(n)
		}
	}
	for _, p := range g.Outputs {
		b.Output(p.Name, now[p.Node], p.Symbols)
	}
	b.Params = g.Params
	b.Prune()
	return &b.Graph, b.Err
}

// Prune drops the nodes that no output needs, but for the inputs.
func (g *Graph) Prune() {
	needed := map[*Node]bool{}
	for _, p := range slices.Concat(g.Inputs, g.Outputs) {
		needed[p.Node] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		for _, in := range n.Reads() {
			needed[in] = needed[in] || needed[n]
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *Node) bool { return !needed[n] })
}
