// Package passes turns a model's graph into programs. Each pass returns a new graph, and leaves its argument alone.
//
// [Specialize] comes first. It fixes the inputs' shapes, so that arithmetic on shapes folds away. If [Batched] proves
// that rows are independent, the program is made for a batch of one, and an executor applies it to each row.
// Otherwise it is made for the exact shapes, and runs as a single row.
//
// [Inference] and [Training] then recognise the layers that exporters spell out, drop what nothing reads, and fuse
// operations into the layer before them. Training also appends the backward pass.
//
// An int8 model is a float graph with Quantize and Dequantize in it, whoever quantized it. Its weights are constants
// of bytes, which are never folded to floats. A layer whose input and weight are both dequantized becomes an integer
// layer, and what is not recognised runs in float.
package passes

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// ShapeInputs names the inputs whose values, and not only their shapes, decide the shape of some node.
func ShapeInputs(g *graph.Graph) []string {
	decides := map[*graph.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		for i, in := range n.In {
			if slices.Contains(n.Op.Def().Static, i) || decides[n] && n.Op != graph.Shape {
				decides[in] = true
			}
		}
	}
	var names []string
	for _, p := range g.Inputs {
		if decides[p.Node] {
			names = append(names, p.Name)
		}
	}
	return names
}

// Specialize returns g for inputs of the given shapes. It reads the values of those that [ShapeInputs] names.
// An input's shape may be left out if it is fixed.
//
// Every size is then known, and every Static operand is a Constant. What Constants and shapes decide is folded, within
// a budget, but not what Parameters do. The nodes are in the form that [canonical] describes, so an output may be an
// input, a Parameter, a Constant or another output.
func Specialize(g *graph.Graph, shapes map[string][]int, values map[string]tensor.Tensor) (*graph.Graph, error) {
	settled, err := settle(g, shapes, values)
	if err != nil {
		return nil, err
	}
	b := &graph.Builder{}
	now := map[*graph.Node]*graph.Node{}
	for _, p := range g.Inputs {
		now[p.Node] = b.Input(p.Name, p.Node.DType, settled[p.Node].node.Shape, nil)
	}
	for _, original := range g.Nodes {
		n := *settled[original].node
		b.Name = n.Name
		switch value, folded := settled[original].value.Const(); {
		case folded:
			now[original] = b.Const(value)
		case n.Op == graph.Parameter:
			now[original] = b.Param(n.Param())
		case n.Op != graph.Input:
			n.In = make([]*graph.Node, len(n.In))
			for i, in := range original.In {
				n.In[i] = now[in]
			}
			now[original] = canonical(b, n)
		}
		if b.Err != nil {
			return nil, b.Err
		}
	}
	for _, p := range g.Outputs {
		b.Output(p.Name, now[p.Node], nil)
	}
	b.Params = g.Params
	b.Prune()
	return &b.Graph, nil
}

// Folding may take foldBudget elements and products in all, and so 8 times as many bytes. After that it still does
// nodes of up to leastFold, so that large masks do not crowd out the arithmetic on shapes.
const (
	foldBudget = 1 << 24
	leastFold  = 256
)

// A settledNode is what a node becomes once the shapes of the inputs are known.
type settledNode struct {
	node  *graph.Node // the same operation, with a plain Attr, on its operands' values
	value *graph.Node // a Constant if it folds, and else node
}

// settle infers and folds each of g's nodes at the given shapes.
func settle(g *graph.Graph, shapes map[string][]int, values map[string]tensor.Tensor) (
	map[*graph.Node]settledNode, error,
) {
	settled := make(map[*graph.Node]settledNode, len(g.Nodes))
	decisive := ShapeInputs(g)
	for _, p := range g.Inputs {
		in, err := settleInput(p, shapes, values[p.Name], slices.Contains(decisive, p.Name))
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", p.Name, err)
		}
		settled[p.Node] = in
	}
	budget := foldBudget
	for _, original := range g.Nodes {
		if original.Op == graph.Input {
			continue
		}
		if len(original.In) == 0 {
			settled[original] = settledNode{original, original}
			continue
		}
		n := &graph.Node{Op: original.Op, Attr: original.Attr, Name: original.Name}
		for _, in := range original.In {
			n.In = append(n.In, settled[in].value)
		}
		budget = max(budget, leastFold)
		value, err := settleNode(n, &budget)
		if err != nil {
			return nil, err
		}
		settled[original] = settledNode{n, value}
	}
	return settled, nil
}

func settleInput(p graph.Port, shapes map[string][]int, value tensor.Tensor, decisive bool) (settledNode, error) {
	shape, given := shapes[p.Name]
	switch {
	case decisive && value.DType() == 0:
		return settledNode{}, errors.New("its values decide a shape, and are not given")
	case decisive && value.DType() != p.Node.DType:
		return settledNode{}, fmt.Errorf("expected %v, found %v", p.Node.DType, value.DType())
	case decisive:
		shape = value.Shape()
	case !given:
		shape = p.Node.Shape
	}
	if !p.Node.Fits(shape) {
		return settledNode{}, fmt.Errorf("expected shape %v, found %v", p.Node.Shape, shape)
	}
	var b graph.Builder
	n := b.Input(p.Name, p.Node.DType, shape, nil)
	if !decisive {
		return settledNode{n, n}, b.Err
	}
	kept, err := tensor.FromBytes(n.DType, shape, slices.Clone(value.Bytes())) // the program outlives the call
	if b.Err != nil {
		return settledNode{}, b.Err
	}
	return settledNode{n, constant(kept)}, err
}

// settleNode infers n, and returns its value.
func settleNode(n *graph.Node, budget *int) (*graph.Node, error) {
	for _, i := range n.Op.Def().Static {
		if in := n.Operand(i); in != nil && in.Op != graph.Constant {
			return nil, n.Blame(fmt.Errorf("operand %d decides a shape, but depends on weights or on too much work", i))
		}
	}
	if err := n.Infer(); err != nil {
		return nil, err
	}
	n.Attr = plainAttr(n)
	value, err := n.Fold(budget)
	if err != nil || value.DType() == 0 {
		return n, err
	}
	return constant(value), nil
}

// constant returns a Constant that is in no graph.
func constant(t tensor.Tensor) *graph.Node {
	return &graph.Node{Op: graph.Constant, Attr: t, DType: t.DType(), Shape: t.Shape()}
}
