package onnx

import (
	"maps"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A graph has no branches, loops or sequences, so these are settled while it is built. Counts and positions must
// follow from constants and fixed sizes, as they do where an exporter uses them to spell a tensor's method.
func init() {
	register(map[string]operator{
		"Identity": identity,
		"If":       branch,
		"Loop":     loop,

		"SequenceEmpty": func(c *call) *graph.Node {
			c.ignore("dtype")
			return c.sequence(nil)
		},
		"SequenceConstruct": func(c *call) *graph.Node { return c.sequence(c.all()) },
		"SequenceLength":    func(c *call) *graph.Node { return c.scalar(c.vector(len(members(c)))) },
		"SequenceAt":        func(c *call) *graph.Node { return members(c)[position(c, 1, len(members(c))-1)] },
		"SequenceInsert": func(c *call) *graph.Node {
			at := len(members(c))
			if c.optional(2) != nil {
				at = position(c, 2, at)
			}
			return c.sequence(slices.Insert(slices.Clone(members(c)), at, c.in(1)))
		},
		"SplitToSequence": splitToSequence,
		"ConcatFromSequence": func(c *call) *graph.Node {
			if c.bool("new_axis", false) {
				return c.stack(members(c), c.required("axis"))
			}
			return c.op(graph.Concat, c.required("axis"), members(c)...)
		},
	})
}

// body spells a graph within the call's scope, and returns its outputs.
func (c *call) body(g *proto.Graph, outputs int, inputs ...*graph.Node) []*graph.Node {
	if g == nil || len(g.Inputs) != len(inputs) || len(g.Outputs) != outputs {
		c.fail("expected a graph with %d inputs and %d outputs", len(inputs), outputs)
	}
	s := c.nested()
	s.outer, s.arguments = c.scope, c.scope.arguments
	c.spend(nodeBytes / 8 * (len(g.Initializers) + len(inputs) + outputs))
	c.declare(s, g)
	for i, in := range g.Inputs {
		c.define(s, in.Name, value{node: inputs[i]})
	}
	c.nodes(s, g.Nodes)
	var results []*graph.Node
	for _, out := range g.Outputs {
		results = append(results, c.lookup(s, out.Name))
	}
	return results
}

// branch spells an If. Unless its condition is known already, both branches are computed.
func branch(c *call) *graph.Node {
	then, otherwise := c.attribute("then_branch", proto.GraphKind), c.attribute("else_branch", proto.GraphKind)
	condition, known := c.number(c.in(0))
	if known && condition == 0 {
		then = otherwise
	}
	results := c.body(then.Graph, len(c.node.Outputs))
	if !known {
		for i, other := range c.body(otherwise.Graph, len(results)) {
			results[i] = c.choose(c.scalar(c.in(0)), results[i], other)
		}
	}
	c.results = maps.Collect(slices.All(results))
	return c.results[0]
}

// choose returns x if a condition holds, and else y. If their sizes may differ, it cuts one out of both, end to end.
func (im *importer) choose(condition, x, y *graph.Node) *graph.Node {
	rank := len(x.Shape)
	if len(y.Shape) != rank || x.Op == sequenceOp {
		im.fail("a condition that depends on the inputs needs branches that give tensors of one rank")
	}
	if graph.Known(x.Shape) && slices.Equal(x.Shape, y.Shape) {
		return im.where(condition, x, y)
	}
	first, second := im.count(x, 0, rank), im.count(y, 0, rank)
	both := im.op(graph.Concat, 0, im.reshape(x, first), im.reshape(y, second))
	start, end := im.where(condition, im.vector(0), first), im.where(condition, first, im.add(first, second))
	return im.reshape(im.slice(both, 0, start, end), im.where(condition, im.shape(x), im.shape(y)))
}

// loop unrolls a Loop. Its outputs are the values that it carries from round to round, and then stacks of the others.
func loop(c *call) *graph.Node {
	body, rounds := c.attribute("body", proto.GraphKind).Graph, math.Inf(1)
	if c.optional(0) != nil {
		rounds = c.known(c.in(0), "a number of rounds")
	}
	more := c.optional(1)
	if more == nil {
		more = c.checked(c.b.Const(tensor.Scalar(true)))
	}
	var carried []*graph.Node
	for i := 2; i < len(c.node.Inputs); i++ {
		carried = append(carried, c.any(i))
	}
	if len(carried) > len(c.node.Outputs) {
		c.fail("it carries %d values, and has %d outputs", len(carried), len(c.node.Outputs))
	}
	stacks := make([][]*graph.Node, len(c.node.Outputs)-len(carried))
	for round := 0; float64(round) < rounds && c.known(more, "a condition") != 0; round++ {
		inputs := append([]*graph.Node{c.scalar(c.vector(round)), more}, carried...)
		outputs := c.body(body, 1+len(c.node.Outputs), inputs...)
		more, carried = outputs[0], outputs[1:][:len(carried)]
		for i, x := range outputs[1+len(carried):] {
			stacks[i] = append(stacks[i], x)
		}
	}
	c.results = maps.Collect(slices.All(carried))
	for i, stack := range stacks {
		c.results[len(carried)+i] = c.stack(stack, 0)
	}
	return c.results[0]
}

// stack joins tensors along a new axis.
func (im *importer) stack(tensors []*graph.Node, axis int) *graph.Node {
	var parts []*graph.Node
	for _, x := range tensors {
		parts = append(parts, im.unsqueeze(x, axis))
	}
	return im.op(graph.Concat, axis, parts...)
}

// sequenceOp marks a node that lists tensors as its operands. It has no type, and never enters the graph.
const sequenceOp graph.Op = "Sequence"

func (im *importer) sequence(members []*graph.Node) *graph.Node {
	im.spend(8 * len(members))
	return &graph.Node{Op: sequenceOp, In: members}
}

// members returns the tensors of the first input.
func members(c *call) []*graph.Node {
	n := c.any(0)
	if n == nil || n.Op != sequenceOp {
		c.fail("expected a sequence as input 0")
	}
	return n.In
}

// position returns an input that is a place in the first, from 0 to last. A negative one counts from the end.
func position(c *call, i, last int) int {
	at := c.known(c.index(i), "a position")
	if at < 0 {
		at += float64(len(members(c)))
	}
	if at < 0 || at > float64(last) {
		c.fail("the position is outside a sequence of %d", len(members(c)))
	}
	return int(at)
}

func splitToSequence(c *call) *graph.Node {
	x, sizes := c.in(0), c.list("split", 1)
	axis, keep := c.axis(0, len(x.Shape)), c.bool("keepdims", true) || sizes != nil
	if sizes == nil {
		sizes = c.scalar(c.vector(1))
	}
	var count *graph.Node
	if len(sizes.Shape) == 0 {
		count = c.div(c.add(c.size(x, axis), c.with(graph.Sub, sizes, 1)), sizes)
	} else {
		count = c.size(sizes, 0)
	}
	parts := c.cut(x, axis, sizes, int(c.known(count, "a number of parts")))
	for i := 0; i < len(parts) && !keep; i++ {
		parts[i] = c.apply(graph.Squeeze, parts[i], c.vector(axis))
	}
	return c.sequence(parts)
}

// identity passes a value on. PyTorch's exporter also stores equal weights once, as the biases of new layers are, and
// names the others by an Identity. Each such vector becomes a weight of its own again, so that they train apart.
func identity(c *call) *graph.Node {
	x := c.any(0)
	p := x.Param()
	if p == nil || len(p.Shape) != 1 || c.scope.depth > 0 || len(c.node.Outputs) != 1 {
		return x
	}
	from, _ := c.scope.find(c.node.Inputs[0])
	name := c.node.Outputs[0]
	_, taken := c.weights[name]
	if from.initializer == nil || proto.Map(from.initializer.Metadata)[paramKey] != "" || taken {
		return x
	}
	c.spend(x.Bytes())
	c.weights[name] = c.own(c.weights[p.Name])
	return c.checked(c.b.Param(&graph.Param{Name: name, Shape: p.Shape}))
}
