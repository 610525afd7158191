package graph

import (
	"errors"
	"fmt"
	"slices"
)

// A Backward appends the backward pass to a program.
type Backward struct {
	Builder
	learns map[*Node]bool // whether a parameter that is not frozen lies upstream, so that a gradient is of use
	grads  map[*Node]*Node
}

// Differentiate returns the program that computes a loss of g's output, and the gradient of each parameter that is
// not frozen. Parameters finish in the reverse of the order of their first use. It has no outputs.
func (g *Graph) Differentiate(loss Op, smoothing float64, frozen map[*Param]bool) (*Graph, error) {
	b := &Backward{learns: map[*Node]bool{}, grads: map[*Node]*Node{}}
	b.Graph = Graph{Nodes: slices.Clone(g.Nodes), Inputs: g.Inputs, Params: g.Params}
	b.Name = "loss"
	last := g.Outputs[0].Node
	if len(last.Shape) != 2 {
		last = b.Add(Reshape, true, last, b.Ints(1, Size(last.Shape)))
	}
	forward := b.Nodes
	for _, n := range forward {
		p := n.Param()
		b.learns[n] = p != nil && !frozen[p] && p.Role != Running || slices.ContainsFunc(n.Reads(), b.needs)
	}

	b.grads[last] = b.Append(Node{
		Op: loss, Attr: smoothing, Name: "loss", In: []*Node{last}, DType: last.DType, Shape: last.Shape,
	})
	for i, n := range slices.Backward(forward) {
		if b.grads[n] == nil || !b.learns[n] {
			continue
		}
		gradient := n.Op.Def().Gradient
		if gradient == nil {
			return nil, noGradient(forward[:i+1], "this operation")
		}
		b.Name = n.Name
		first := len(b.Nodes)
		gradient(b, n, b.grads[n])
		if errors.Is(b.Err, errComputedWeight) {
			return nil, noGradient(forward[:i+1], "this use of a weight")
		}
		if b.Err != nil {
			return nil, b.Err
		}
		for _, step := range b.Nodes[first:] {
			if step.Of == nil {
				step.Of = n
			}
		}
	}
	return &b.Graph, b.Err
}

// errComputedWeight means that a gradient would reach a parameter other than as the weight or bias of a layer.
var errComputedWeight = errors.New("the weight has no gradient")

// A NoGradientError says where training cannot pass.
type NoGradientError struct {
	error
	Before []*Param // those that are read up to there, and so must be frozen
}

// noGradient blames the last of some nodes.
func noGradient(nodes []*Node, what string) error {
	err := &NoGradientError{error: nodes[len(nodes)-1].Blame(fmt.Errorf("training cannot pass through %s yet", what))}
	for _, n := range nodes {
		if p := n.Param(); p != nil {
			err.Before = append(err.Before, p)
		}
	}
	return err
}

// needs reports whether the gradient of n is of use.
func (b *Backward) needs(n *Node) bool { return b.learns[n] }

// flow adds to the gradient of a node.
func (b *Backward) flow(to, grad *Node) {
	switch earlier := b.grads[to]; {
	case to.Shared:
		b.Fail(errComputedWeight)
	case earlier == nil:
	case grad.Op == ConvInputGrad && grad.Of.In[0] == to && grad.Fused.Addend == nil && !grad.Of.Narrow():
		grad.Fused.Addend = earlier
	default:
		grad = b.Add(Add, nil, earlier, grad)
		grad.Of = to
	}
	b.grads[to] = grad
}

// back passes a gradient to n's first operand, if it needs one, through an operation of the backward pass.
func (b *Backward) back(n *Node, op Op, in ...*Node) {
	if x := n.In[0]; b.needs(x) {
		b.flow(x, b.Append(Node{Op: op, Name: n.Name, In: in, DType: x.DType, Shape: x.Shape, Of: n}))
	}
}

// trained returns those of a layer's weight and bias that need a gradient.
func (b *Backward) trained(n *Node) Trained {
	param := func(operand *Node, role Role) *Param {
		if !b.needs(operand) {
			return nil
		}
		if p := operand.Param(); p != nil && p.Role == role {
			return p
		}
		b.Fail(errComputedWeight)
		return nil
	}
	if n.Op == Conv || n.Op == Linear {
		return Trained{param(n.In[1], Matrix), param(n.Operand(2), Vector)}
	}
	return Trained{param(n.In[1], Vector), param(n.Operand(2), Vector)}
}

// Narrow reports whether a convolution has so few channels that executors treat it apart, and nothing is fused into it.
func (n *Node) Narrow() bool { return n.Op == Conv && n.Shape[1] < 8 }
