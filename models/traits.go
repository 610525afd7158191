package models

import (
	"cmp"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/traits"
)

func init() {
	traits.Of = func(a any) traits.Traits { return a.(Architecture).traits() }
	traits.OfModel = func(m any) traits.Traits { return m.(*Model).traits() }
}

func (a Architecture) traits() traits.Traits {
	a.Name = cmp.Or(a.Name, Default)
	f, builtin := a.family()
	if !builtin {
		return traits.Traits{ServedAs: a.Name}
	}
	t := f.traits()
	t.ServedAs = cmp.Or(t.ServedAs, f.name)
	t.HeadOnly = traits.HeadOnly()
	return t
}

func (m *Model) traits() traits.Traits {
	a := m.architecture()
	t := a.traits()
	if _, builtin := a.family(); builtin {
		return t
	}

	g := link.Graph(m.Net)
	var like traits.Traits
	switch {
	case isSmall(g):
		like = traits.Small()
	case slices.ContainsFunc(g.Nodes, isAttention):
		like = traits.DINOv2() // the more delicate kind of transformer
	case slices.ContainsFunc(g.Nodes, isLayerNorm):
		like = traits.LayerNorm()
	case slices.ContainsFunc(g.Nodes, isBatchNorm):
		like = traits.BatchNorm()
	default:
		like = traits.Folded()
	}
	t.FromScratch, t.FineTune, t.HeadOnly = like.FromScratch, like.FineTune, traits.HeadOnly()
	return t
}

func isSmall(g *graph.Graph) bool {
	size := 0
	for _, p := range g.Params {
		size += graph.Size(p.Shape)
	}
	return size < 500_000
}

// isAttention also knows the product with a softmax that exporters spell it as.
func isAttention(n *graph.Node) bool {
	return n.Op == graph.Attention || n.Op == graph.MatMul && sourceOf(n.In[0], reshapes...).Op == graph.Softmax
}

// isLayerNorm also knows the subtraction of a mean that exporters begin it with.
func isLayerNorm(n *graph.Node) bool {
	return n.Op == graph.LayerNorm || n.Op == graph.Sub && n.In[1].Op == graph.ReduceMean
}

func isBatchNorm(n *graph.Node) bool { return n.Op == graph.BatchNorm }
