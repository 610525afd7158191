package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// activations are the operations that a product may apply to its result.
var activations = []graph.Op{
	graph.ReLU, graph.Clip, graph.Sigmoid, graph.Tanh, graph.SiLU, graph.GELU, graph.GELUTanh,
	graph.HardSigmoid, graph.HardSwish,
}

// A fuser merges nodes into the layer before them. Each merger saves a pass over memory.
type fuser struct {
	*graph.Graph
	inference bool
	users     map[*graph.Node][]*graph.Node
	updates   map[*graph.Node]int // how many batch norms change each running mean
}

// fuse merges a sum and a ReLU into the batch norm before them. For inference, it merges a batch norm, a scale,
// a sum and any activation into the product before them.
func fuse(g *graph.Graph, inference bool) {
	f := fuser{Graph: g, inference: inference, users: g.Users(), updates: map[*graph.Node]int{}}
	for _, n := range g.Nodes {
		if n.Op == graph.BatchNorm && !n.Attr.(graph.Norm).Fixed {
			f.updates[n.In[3]]++
		}
	}
	for _, n := range g.Nodes {
		for i, host := range n.In {
			if !f.open(host) || !slices.Equal(host.Shape, n.Shape) {
				continue
			}
			if fused, ok := merged(host, n, i); ok {
				*n = *host // it takes the later place, where any addend is ready
				n.Fused = fused
				break
			}
		}
	}
	g.Prune()
}

// open reports whether n's only user may be merged into it.
func (f *fuser) open(n *graph.Node) bool {
	if !n.IsLayer() || len(f.users[n]) != 1 || f.IsOutput(n) || n.Fused.Activation != nil {
		return false
	}
	if n.Op == graph.BatchNorm {
		return f.updates[n.In[3]] < 2 // a merger delays it, which could reorder the updates of one that is used twice
	}
	return f.inference && !n.Narrow()
}

// merged returns what host does once n, of which it is an operand, is merged into it.
func merged(host, n *graph.Node, operand int) (graph.Fused, bool) {
	fused, isProduct := host.Fused, host.Op != graph.BatchNorm
	switch {
	case n.Op == graph.BatchNorm && n.IsLayer() && isProduct && host.ChannelAxis() == 1 && fused == graph.Fused{}:
		fused.Norm = &graph.Node{Op: n.Op, Attr: n.Attr, In: n.In}
	case n.Op == graph.Mul && isProduct && fused.Scale == nil && fused.Addend == nil && scales(n.In[1-operand], host):
		fused.Scale = n.In[1-operand]
	case n.Op == graph.Add && fused.Addend == nil && slices.Equal(n.In[1-operand].Shape, n.Shape):
		fused.Addend = n.In[1-operand]
	case n.Op == graph.ReLU, isProduct && slices.Contains(activations, n.Op):
		fused.Activation = &graph.Node{Op: n.Op, Attr: n.Attr}
	default:
		return fused, false
	}
	return fused, true
}

// scales reports whether factor is a weight with one element for each of a product's channels.
func scales(factor, product *graph.Node) bool {
	channels := product.Shape[product.ChannelAxis()]
	axis := product.ChannelAxis() - (len(product.Shape) - len(factor.Shape))
	return factor.Shared && axis >= 0 && factor.Shape[axis] == channels && graph.Size(factor.Shape) == channels
}
