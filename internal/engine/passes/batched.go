package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// Batched reports whether g's rows are independent: for every B, running it on inputs whose first size is B gives what
// stacking the results for each row alone does. It is a proof, so a false may only mean that none was found.
//
// The shapes are those of the inputs, whose first sizes it ignores. With nil, it makes up the other free sizes.
// A graph whose inputs have a fixed first size is not Batched, unless that is 1 for every input and output.
func Batched(g *graph.Graph, shapes map[string][]int) bool {
	rows := 0 // the first size of every input
	for i, p := range g.Inputs {
		shape := p.Node.Shape
		if len(shape) == 0 || i > 0 && shape[0] != rows || countsRowsTwice(g, p) {
			return false
		}
		rows = shape[0]
	}
	if rows != 1 && rows != graph.Unknown {
		return false
	}
	settled := settleRow(g, shapes)
	if settled == nil {
		return false
	}
	for _, p := range g.Outputs {
		if shape := settled[p.Node].node.Shape; len(shape) == 0 || shape[0] != 1 {
			return false
		}
	}
	return rows == 1 || independent(g, settled)
}

// countsRowsTwice reports whether some input has, after its first axis, a size of the same name as p's first.
func countsRowsTwice(g *graph.Graph, p graph.Port) bool {
	return len(p.Symbols) > 0 && p.Symbols[0] != "" && slices.ContainsFunc(g.Inputs, func(other graph.Port) bool {
		return len(other.Symbols) > 0 && slices.Contains(other.Symbols[1:], p.Symbols[0])
	})
}

// exampleSizes are tried in turn for the free sizes of inputs: lengths of text, sides of images, and then channels.
var exampleSizes = []int{64, 224, 256, 384, 16, 3, 1}

// settleRow settles g at a batch of one. It returns nil if that fails.
func settleRow(g *graph.Graph, shapes map[string][]int) map[*graph.Node]settledNode {
	for _, example := range exampleSizes {
		row, guessed := map[string][]int{}, false
		for _, p := range g.Inputs {
			shape := shapes[p.Name]
			if len(shape) == 0 {
				shape = p.Node.Shape
			}
			row[p.Name] = []int{1}
			for _, d := range shape[1:] {
				if d == graph.Unknown {
					d, guessed = example, true
				}
				row[p.Name] = append(row[p.Name], d)
			}
		}
		if settled, err := settle(g, row, nil); err == nil || !guessed {
			return settled
		}
	}
	return nil
}

// none stands for no axis, or no element of a list.
const none = -1

// A flow says how a value at a batch of B follows from the same node's at a batch of one, for every B.
//
// If it has an axis, that is B times as long, and takes inner places from each row's value in turn. A batch that is
// merged with 8 heads has an inner of 8. Without an axis, the shape does not depend on B, nor the value on the inputs.
type flow struct {
	axis, inner int
	// slope, if not nil, is a Constant of the value's type and shape. With an axis, row r's elements are greater by r
	// times the slope, as in arange(B). Without, the elements are greater by B-1 times it, as in a shape.
	slope *graph.Node
	// mixed means that nothing is known of the elements. Exporters compute some values only for their shapes.
	mixed bool
}

// independent follows the batch from the inputs to the outputs.
func independent(g *graph.Graph, settled map[*graph.Node]settledNode) bool {
	flows := make(map[*graph.Node]flow, len(g.Nodes))
	slopes := calculator{budget: foldBudget}
	for _, original := range g.Nodes {
		in := make([]flow, len(original.In))
		for i, operand := range original.In {
			in[i] = flows[operand]
		}
		f, ok := flow{axis: 0, inner: 1}, true
		if original.Op != graph.Input {
			f, ok = slopes.follow(settled[original].node, in)
		}
		if !ok {
			return false
		}
		flows[original] = f
	}
	return !slices.ContainsFunc(g.Outputs, func(p graph.Port) bool { return flows[p.Node] != flow{axis: 0, inner: 1} })
}

// follow returns a settled node's flow, from its operands'. It fails if it cannot tell even the shape.
func (c *calculator) follow(n *graph.Node, in []flow) (flow, bool) {
	fixed := flow{axis: none}
	switch {
	case !slices.ContainsFunc(in, func(f flow) bool { return f != fixed }):
		return fixed, true
	case n.Op == graph.Shape && in[0].axis == none:
		return fixed, true
	case n.Op == graph.Shape:
		slope := make([]int, n.Shape[0])
		slope[in[0].axis] = n.In[0].Shape[in[0].axis]
		return flow{axis: none, slope: new(graph.Builder).Ints(slope...)}, true
	}
	f, ok := place(n, in)
	if !ok {
		return f, false
	}
	slope, known := c.slopeOf(n, in, f.axis != none)
	f.mixed = !known || slices.ContainsFunc(in, func(f flow) bool { return f.mixed })
	if !f.mixed {
		f.slope = slope
	}
	return f, true
}
