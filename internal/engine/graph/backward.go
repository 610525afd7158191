package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A Backward appends the backward pass to a program.
//
// The gradient of a value that differs by row does so too. That of a Shared value is Summed over the rows, where it
// first meets one, so what is computed from weights alone is differentiated once for the batch.
type Backward struct {
	Builder
	learns map[*Node]bool // whether a parameter that is not frozen lies upstream, so that a gradient is of use
	grads  map[*Node]*Node
	pieces map[*Node][]piece // gradients of slices, which are joined once all have come
	owed   []standIn         // of the node that is being differentiated
}

// Differentiate returns the program that computes a loss of g's output, and the gradient of each parameter that is
// not frozen. Parameters finish in the reverse of the order of their first use. It has no outputs.
func (g *Graph) Differentiate(loss Op, smoothing float64, frozen map[*Param]bool) (*Graph, error) {
	b := &Backward{learns: map[*Node]bool{}, grads: map[*Node]*Node{}, pieces: map[*Node][]piece{}}
	b.Graph = Graph{Nodes: slices.Clone(g.Nodes), Inputs: g.Inputs, Params: g.Params}
	b.Name, b.marks = "loss", true
	last := g.Outputs[0].Node
	last = b.reshape(last, 1, Size(last.Shape))
	forward := b.Nodes
	for _, n := range forward {
		p := n.Param()
		b.learns[n] = p != nil && !frozen[p] && p.Role != Running || b.inherits(n)
	}

	b.grads[last] = b.Append(Node{
		Op: loss, Attr: smoothing, Name: "loss", In: []*Node{last}, DType: last.DType, Shape: last.Shape,
	})
	for _, n := range slices.Backward(forward) {
		b.Name = n.Name
		b.differentiate(n)
		if errors.Is(b.Err, errNoGradient) {
			return nil, noGradient(n, forward, b.Err)
		}
		if b.Err != nil {
			return nil, b.Err
		}
	}
	return &b.Graph, nil
}

// inherits reports whether a change in a parameter that learns could change n smoothly.
func (b *Backward) inherits(n *Node) bool {
	return floatTypes.check(n) == nil && Size(n.Shape) > 0 && slices.ContainsFunc(n.Reads(), b.needs)
}

// differentiate passes the gradient of n on to its operands. All that read n have been differentiated.
func (b *Backward) differentiate(n *Node) {
	first := len(b.Nodes)
	b.joinPieces(n)
	if b.Err != nil || b.grads[n] == nil || !b.learns[n] {
		return
	}
	gradient := parameterGradient
	if n.Op != Parameter {
		gradient = n.Op.Def().Gradient
	}
	if gradient == nil {
		b.lacks("")
		return
	}
	gradient(b, n, b.grads[n])
	b.payStandIns()
	for _, step := range b.Nodes[first:] {
		if step.Of == nil {
			step.Of = n
		}
	}
}

// through differentiates a node as the simpler operations that spell it, which spell appends.
// Of those, it keeps only the ones whose values the gradients need.
func (b *Backward) through(grad *Node, spell func() *Node) {
	first := len(b.Nodes)
	result := spell()
	if b.Err != nil {
		return
	}
	spelled := slices.Clone(b.Nodes[first:])
	for _, n := range spelled {
		b.learns[n] = b.inherits(n)
	}
	b.flow(result, grad)
	for _, n := range slices.Backward(spelled) {
		b.differentiate(n)
	}

	needed := map[*Node]bool{}
	for _, n := range slices.Backward(b.Nodes[first:]) {
		if !needed[n] && slices.Contains(spelled, n) {
			continue
		}
		needed[n] = true
		for _, in := range n.Reads() {
			needed[in] = true
		}
	}
	kept := slices.DeleteFunc(b.Nodes[first:], func(n *Node) bool { return !needed[n] })
	b.Nodes = b.Nodes[:first+len(kept)]
}

var errNoGradient = errors.New("training cannot pass through this operation")

// lacks fails, since a form of the operation has no gradient. The form, unless empty, begins with a space.
func (b *Backward) lacks(form string) { b.Fail(fmt.Errorf("%w%s", errNoGradient, form)) }

// A NoGradientError says where training cannot pass.
type NoGradientError struct {
	error
	Before []*Param // those that it depends on, and so must be frozen
	// Freeze has the fewest names that do that, and is nil if nothing would be left to train. Package nn sets it.
	Freeze []string
}

// noGradient blames one of some nodes.
func noGradient(blamed *Node, nodes []*Node, cause error) error {
	err := &NoGradientError{error: blamed.Blame(cause)}
	upstream := Graph{Nodes: slices.Clone(nodes), Outputs: []Port{{Node: blamed}}}
	upstream.Prune()
	for _, n := range upstream.Nodes {
		if p := n.Param(); p != nil {
			err.Before = append(err.Before, p)
		}
	}
	return err
}

// needs reports whether the gradient of n is of use.
func (b *Backward) needs(n *Node) bool { return b.learns[n] }

// pass adds to the gradient of a node, if that is of use. What grad appends may be broadcast beyond the node's shape.
func (b *Backward) pass(to *Node, grad func() *Node) {
	if b.needs(to) {
		b.flow(to, b.sumTo(to.Shape, grad()))
	}
}

// flow adds to the gradient of a node.
func (b *Backward) flow(to, grad *Node) {
	if b.Err != nil {
		return
	}
	if to.Shared && !grad.Summed {
		rows := []*Node{b.cast(grad, tensor.F32)}
		grad = b.cast(b.Append(Node{Op: SumRows, Name: b.Name, In: rows, DType: tensor.F32, Shape: to.Shape}), to.DType)
	}
	switch earlier := b.grads[to]; {
	case earlier == nil:
	case takesAddend(grad) && grad.Of.In[0] == to:
		grad.Fused.Addend = earlier
	default:
		grad = b.Add(Add, nil, earlier, grad)
		grad.Of = to
	}
	b.grads[to] = grad
}

// takesAddend reports whether a sum can be fused into a step of the backward pass.
func takesAddend(n *Node) bool {
	return n.Fused.Addend == nil && (n.Op == ConvInputGrad && !n.Of.Narrow() || n.Op == LayerNormGrad)
}

// back passes a gradient to n's first operand, if it needs one, through an operation of the backward pass.
func (b *Backward) back(n *Node, op Op, in ...*Node) {
	x := n.In[0]
	if x.DType != tensor.F32 {
		b.lacks(fmt.Sprint(" on ", x.DType))
	}
	if b.needs(x) {
		b.flow(x, b.Append(Node{Op: op, Name: n.Name, In: in, DType: x.DType, Shape: x.Shape, Of: n}))
	}
}

// Narrow reports whether a convolution has so few channels that executors treat it apart, and nothing is fused into it.
func (n *Node) Narrow() bool { return n.Op == Conv && n.Shape[1] < 8 }
