package models

// An exporter fixes the batch at the size of its example unless it is told otherwise. Such a file is for images all
// the same, once that size is taken out of its graph.

import (
	"bytes"
	"errors"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/nn"
)

var errRowsDiffer = errors.New("it does not treat each image of the batch alike and alone")

// hasFixedBatch reports whether a graph's only input is a batch of two or more square images, all of whose sizes
// are fixed.
func hasFixedBatch(g *graph.Graph) bool {
	if len(g.Inputs) != 1 {
		return false
	}
	shape := g.Inputs[0].Node.Shape
	return len(shape) == 4 && graph.Known(shape) && shape[0] > 1 && (shape[1] == 1 || shape[1] == 3) &&
		shape[2] == shape[3]
}

// freeBatch returns a Net on the same weights that takes any number of rows, given one with a fixed batch.
// For that batch it computes the very same, and its rows are proven independent, so it is right for any other.
func freeBatch(net *nn.Net) (*nn.Net, error) {
	g := link.Graph(net)
	in := g.Inputs[0]
	f := &freeing{net: net, rows: in.Node.Shape[0], now: map[*graph.Node]*graph.Node{}, outer: map[*graph.Node]int{}}
	f.now[in.Node] = f.Input(in.Name, in.Node.DType, append([]int{graph.Unknown}, in.Node.Shape[1:]...),
		[]string{"batch", "", "", ""})
	f.outer[in.Node] = 1
	for _, n := range g.Nodes {
		if n.Op != graph.Input {
			f.Name = n.Name
			f.now[n] = f.free(n)
		}
		if f.Err != nil {
			return nil, f.Err
		}
	}
	for _, p := range g.Outputs {
		symbols := make([]string, len(p.Node.Shape))
		if batchAxis(f.now[p.Node]) != 0 {
			return nil, errRowsDiffer
		}
		symbols[0] = "batch"
		f.Output(p.Name, f.now[p.Node], symbols)
	}
	f.Params = g.Params
	f.Prune()
	if !passes.Batched(&f.Graph, nil) {
		return nil, errRowsDiffer
	}
	return link.View(net, &f.Graph).(*nn.Net), nil
}

// A freeing copies a graph. In the copy, each value that depends on the input has one free size, which holds the batch.
type freeing struct {
	graph.Builder
	net  *nn.Net
	rows int
	now  map[*graph.Node]*graph.Node // the copy of each node
	// outer is how many runs of the whole batch lie along a value's free axis: 1, unless tokens were joined before it.
	outer map[*graph.Node]int
}

// batchAxis returns the free axis of a node of the copy, or -1.
func batchAxis(n *graph.Node) int { return slices.Index(n.Shape, graph.Unknown) }

// free returns the copy of a node.
func (f *freeing) free(n *graph.Node) *graph.Node {
	copied := *n
	copied.In = make([]*graph.Node, len(n.In))
	for i, in := range n.In {
		copied.In[i] = f.now[in]
	}
	first := slices.IndexFunc(copied.In, func(in *graph.Node) bool { return batchAxis(in) >= 0 })
	switch {
	case !graph.Known(n.Shape):
		return f.Fail(n.Blame(errors.New("its shape depends on the input's values")))
	case first < 0:
		return f.Append(copied)
	}

	x := copied.In[first]
	f.outer[n] = f.outer[n.In[first]]
	fromEnd := len(x.Shape) - batchAxis(x) // as broadcasting aligns axes
	switch {
	case n.Op == graph.Reshape:
		copied.In[1] = f.Ints(f.reshaped(n, batchAxis(x))...)
	case n.Op == graph.Expand:
		shape := slices.Clone(n.Shape)
		shape[len(shape)-fromEnd] = 1
		copied.In[1] = f.Ints(shape...)
	case n.Op == graph.Resize && n.In[1].DType != n.DType && n.Attr.(graph.Sampling).Axes == nil:
		copied.In[1] = f.Add(graph.Concat, 0, f.rowsOf(x), f.Ints(n.Shape[1:]...))
	case n.Op.Def().Elementwise, n.Op == graph.Concat, n.Op == graph.MatMul && fromEnd > 2:
		for i, in := range n.In {
			if axis := len(in.Shape) - fromEnd; batchAxis(copied.In[i]) < 0 && axis >= 0 && in.Shape[axis] > 1 {
				copied.In[i] = f.repeated(in, axis, x)
			}
		}
	}
	return f.Add(n.Op, n.Attr, copied.In...)
}

// reshaped returns the sizes of a Reshape's result, with -1 for the one that takes the batch from an axis.
func (f *freeing) reshaped(n *graph.Node, from int) []int {
	runs := graph.Size(n.In[0].Shape[:from]) * f.outer[n] // of the whole batch, among all the elements
	shape := slices.Clone(n.Shape)
	for axis := range shape {
		if graph.Size(shape[:axis+1]) > runs {
			f.outer[n] = runs / graph.Size(shape[:axis])
			shape[axis] = -1
			break
		}
	}
	return shape
}

// rowsOf appends the size of x's free axis.
func (f *freeing) rowsOf(x *graph.Node) *graph.Node {
	return f.Add(graph.Gather, 0, f.Add(graph.Shape, nil, x), f.Ints(batchAxis(x)))
}

// repeated takes a value such as a class token, which the exporter has repeated for each row along an axis.
// It returns the first of those, repeated for each row of x.
func (f *freeing) repeated(n *graph.Node, axis int, x *graph.Node) *graph.Node {
	if n.Shape[axis] != f.rows || !f.isRepeated(n, axis) {
		return f.Fail(n.Blame(errRowsDiffer))
	}
	one := f.Add(graph.Slice, nil, f.now[n], f.Ints(0), f.Ints(1), f.Ints(axis), f.Ints(1))
	shape := f.Add(graph.Concat, 0, f.Ints(n.Shape[:axis]...), f.rowsOf(x), f.Ints(n.Shape[axis+1:]...))
	return f.Add(graph.Expand, nil, one, shape)
}

// isRepeated reports whether a value that depends on no input is the same all along an axis.
func (f *freeing) isRepeated(n *graph.Node, axis int) bool {
	part := upTo(link.Graph(f.net), n)
	part.Inputs, part.Params = nil, nil
	part.Prune()
	for _, node := range part.Nodes {
		if p := node.Param(); p != nil {
			part.Params = append(part.Params, p)
		}
	}
	weights, err := link.View(f.net, &graph.Graph{Params: part.Params}).(*nn.Net).Weights()
	if err != nil {
		return false
	}
	values, err := part.Run(nil, weights)
	if err != nil || graph.Size(n.Shape) == 0 {
		return false
	}
	size := graph.Size(n.Shape[axis+1:]) * n.DType.Size()
	for line := range slices.Chunk(values[""].Bytes(), f.rows*size) {
		if !bytes.Equal(line[size:], line[:len(line)-size]) {
			return false
		}
	}
	return true
}
