package nn

import (
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/cpu"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	link.Graph = func(net any) *graph.Graph { return net.(*Net).graph }
	link.Pending = func(plan any) int { return plan.(interface{ pending() int }).pending() }
	link.Trained = func(plan any) []*graph.Param { return plan.(*Training).trained }
	link.CopyWeights = func(whole, part any) error { return whole.(*Net).copyWeights(part.(*Net)) }
	link.FillNet = func(g *graph.Graph, weights map[string]tensor.Tensor, copied func(tensor.Tensor)) (any, error) {
		assignRoles(g)
		if err := checkWeights(g.Params, weights); err != nil {
			return nil, err
		}
		n, err := newNet(g, 0)
		if err != nil {
			return nil, err
		}
		return n, n.writeWeights(weights, copied)
	}
}

func (p *plan) pending() int { return cpu.Pending(p.compiled) }

// assignRoles gives each parameter the role in which all its users agree.
func assignRoles(g *graph.Graph) {
	roles := map[*graph.Param]graph.Role{}
	for _, n := range g.Nodes {
		for i, in := range n.In {
			role := roleOf(n, i)
			if earlier, seen := roles[in.Param()]; seen && earlier != role {
				role = graph.Vector
			}
			roles[in.Param()] = role
		}
	}
	for _, p := range g.Params {
		role, used := roles[p]
		if !used && (strings.HasSuffix(p.Name, "running_mean") || strings.HasSuffix(p.Name, "running_var")) {
			role = graph.Running // of a batch norm that Forward never called
		}
		if p.Role != role { // a graph that another Net has too is only read
			p.Role = role
		}
	}
}

// roleOf returns the role of one of a node's operands.
func roleOf(n *graph.Node, operand int) graph.Role {
	switch {
	case (n.Op == graph.Conv || n.Op == graph.Linear) && operand == 1:
		return graph.Matrix
	case n.Op == graph.BatchNorm && operand >= 3:
		return graph.Running
	}
	return graph.Vector
}
