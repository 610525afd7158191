package graph

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// Run computes the outputs by the plain evaluation of each node, as for inference. It is the reference for executors.
// The inputs may have any shapes that the graph allows. The weights are named as the Params are.
func (g *Graph) Run(inputs, weights map[string]tensor.Tensor) (map[string]tensor.Tensor, error) {
	values := map[*Node]tensor.Tensor{}
	for _, p := range g.Inputs {
		values[p.Node] = inputs[p.Name]
	}
	users := g.Users()
	for _, n := range g.Nodes {
		var err error
		switch n.Op {
		case Input:
			err = n.checkValue(values[n])
		case Parameter:
			values[n] = weights[n.Param().Name]
			err = n.checkValue(values[n])
		case Constant:
			values[n], _ = n.Const()
		default:
			values[n], err = n.evalAt(values)
		}
		if err != nil {
			return nil, err
		}
		for _, in := range n.Reads() {
			users[in] = users[in][1:]
			if len(users[in]) == 0 && !g.IsOutput(in) {
				delete(values, in)
			}
		}
	}
	outputs := map[string]tensor.Tensor{}
	for _, p := range g.Outputs {
		outputs[p.Name] = values[p.Node]
	}
	return outputs, nil
}

// Fits reports whether a shape, all of whose sizes are known, is one that n may have.
func (n *Node) Fits(shape []int) bool {
	return slices.EqualFunc(n.Shape, shape, func(want, d int) bool { return d >= 0 && (want == d || want == Unknown) })
}

func (n *Node) checkValue(t tensor.Tensor) error {
	switch {
	case t.DType() == 0:
		return n.Blame(fmt.Errorf("expected %v%v, found nothing", n.DType, n.Shape))
	case t.DType() != n.DType || !n.Fits(t.Shape()):
		return n.Blame(fmt.Errorf("expected %v%v, found %v", n.DType, n.Shape, t))
	}
	if err := checkSize(t.Shape()); err != nil {
		return n.Blame(err)
	}
	return nil
}

// evalAt computes n, at the shape that its operands' values give it.
func (n *Node) evalAt(values map[*Node]tensor.Tensor) (tensor.Tensor, error) {
	var in []tensor.Tensor
	for _, operand := range n.Reads() {
		in = append(in, values[operand])
	}
	if n.Integer != nil {
		return n.Eval(in)
	}
	return (&Node{Op: n.Op, Attr: n.Attr, Name: n.Name}).evalOn(in[:len(n.In)]...)
}

// evalOn gives a new node operands of some values, and infers and computes it.
func (n *Node) evalOn(in ...tensor.Tensor) (tensor.Tensor, error) {
	for _, t := range in {
		n.In = append(n.In, &Node{Op: Constant, Attr: t, DType: t.DType(), Shape: t.Shape()})
	}
	if err := n.Infer(); err != nil {
		return tensor.Tensor{}, err
	}
	return n.Eval(in)
}
