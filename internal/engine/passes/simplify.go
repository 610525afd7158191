package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Simplify returns a program for inference with fewer and larger operations than g, which is a result of [Specialize].
// It recognises layers by their structure and constants, never by names. The answers are the same but for rounding,
// and for what [attention] says of masks.
func Simplify(g *graph.Graph) (*graph.Graph, error) { return simplify(g, dropDropout, dropNeutral) }

// simplifyForTraining is Simplify, but keeps each Dropout.
func simplifyForTraining(g *graph.Graph) (*graph.Graph, error) { return simplify(g, dropNeutral) }

// simplify is Simplify, but drops only what some rules do.
func simplify(g *graph.Graph, drops ...rule) (*graph.Graph, error) {
	return applyInTurn(g, [][]rule{
		append(drops, squareAsProduct, clamp, mergeViews, gatherAsSlice, foldPad, productInFloat),
		{sharing()},
		{activation, layerNorm, attention},
		{linear, attachVector, meanAsPool, mergeViews},
		{sharing()},
	})
}

// applyInTurn applies each set of rules to the result of the one before.
func applyInTurn(g *graph.Graph, sets [][]rule) (*graph.Graph, error) {
	for _, rules := range sets {
		var err error
		g, err = apply(g, rules...)
		if err != nil {
			return nil, err
		}
	}
	return g, nil
}

// A rule returns the node to use in place of n, or nil to leave it. The operands of n have been rewritten already,
// and they and n say whether they are Shared. Any nodes that a rule adds in vain are pruned.
type rule func(r *rewriter, n *graph.Node) *graph.Node

// A rewriter builds a new graph by rules, and counts the readers of its nodes.
type rewriter struct {
	*graph.Builder
	readers map[*graph.Node]int // as the old graph had them; an output counts as one
}

// apply rewrites each of g's nodes by the first rule that takes it.
func apply(g *graph.Graph, rules ...rule) (*graph.Graph, error) {
	users, outputs := g.Users(), map[*graph.Node]int{}
	for _, p := range g.Outputs {
		outputs[p.Node]++
	}
	r, marked := &rewriter{readers: map[*graph.Node]int{}}, 0
	return g.Rewrite(func(b *graph.Builder, n, original *graph.Node) *graph.Node {
		markShared(&graph.Graph{Nodes: b.Nodes[marked:]})
		r.Builder, marked = b, len(b.Nodes)
		now := r.rewrite(n, rules)
		r.readers[now] += len(users[original]) + outputs[original]
		return now
	})
}

func (r *rewriter) rewrite(n *graph.Node, rules []rule) *graph.Node {
	n.Mark()
	for _, rule := range rules {
		if now := rule(r, n); now != nil {
			return now
		}
	}
	return r.Append(*n)
}

// private reports whether only one node reads n, so that taking n into it repeats no work.
func (r *rewriter) private(n *graph.Node) bool { return r.readers[n] <= 1 }

// number adds a scalar Constant of a floating type.
func (r *rewriter) number(dtype tensor.DType, v float64) *graph.Node {
	return r.Add(graph.Cast, dtype, r.Const(tensor.Scalar(v)))
}

func isFloat(n *graph.Node) bool { return n.DType == tensor.F32 || n.DType == tensor.F64 }

// scalar returns the value of n, if it is a Constant of one float.
func scalar(n *graph.Node) (float64, bool) {
	t, _ := n.Const()
	if t.Len() != 1 || !isFloat(n) {
		return 0, false
	}
	if narrow, err := tensor.Values[float32](t); err == nil {
		return float64(narrow[0]), true
	}
	wide, _ := tensor.Values[float64](t)
	return wide[0], true
}

// equals reports whether n is a Constant of one float, with that value.
func equals(n *graph.Node, value float64) bool {
	v, ok := scalar(n)
	return ok && v == value
}

// orders returns the ways to read n as "x op y", where x has n's shape. If n is another operation, there are none.
func orders(n *graph.Node, op graph.Op) [][2]*graph.Node {
	if n.Op != op {
		return nil
	}
	pairs := [][2]*graph.Node{{n.In[0], n.In[1]}}
	if op == graph.Add || op == graph.Mul || op == graph.Min || op == graph.Max {
		pairs = append(pairs, [2]*graph.Node{n.In[1], n.In[0]})
	}
	return slices.DeleteFunc(pairs, func(p [2]*graph.Node) bool { return !slices.Equal(p[0].Shape, n.Shape) })
}

// withScalar returns x and c if n is "x op c", for a constant c. Otherwise x is nil.
func withScalar(n *graph.Node, op graph.Op) (x *graph.Node, c float64) {
	for _, p := range orders(n, op) {
		if c, ok := scalar(p[1]); ok {
			return p[0], c
		}
	}
	return nil, 0
}
