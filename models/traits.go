package models

import (
	"cmp"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
)

// Traits are what suits an architecture, so that no other package has to tell them apart by name.
type Traits struct {
	ServedAs   string // the name that it is published under by default
	Augment    bool   // whether training crops and flips at random by default
	FixedSize  bool   // whether it takes images of one size only
	Pretrained bool   // whether weights from elsewhere are likely to be of an unrelated task, such as ImageNet

	FromScratch, FineTune Regimen // for random weights, and for trained ones
	HeadOnly              Regimen // for the last layer alone

	// TrialThreads is how many threads each trial of a search gets, while many run at once.
	// With 0 they take turns on all the cores, since each needs much memory.
	TrialThreads int
	LayerSizes   []int // that a search draws from; nil if the architecture has none
}

// A Regimen says how to train a model by default, and what a search draws from.
type Regimen struct {
	PreferAdamW bool
	SGD, AdamW  Rates

	DecayMatricesOnly bool       // as in package optim's Groups
	Cosine            bool       // whether the rate falls along a cosine, or else is constant
	WarmUp            int        // the most steps of it; it lasts no more than half an epoch
	Clip              float64    // 0 means never
	CropScale         [2]float64 // of a random crop, as in package vision

	BatchSizes []int   // that a search draws from
	Momentum   Setting // of SGD
}

// Rates are the settings that depend on the optimizer.
type Rates struct {
	LR          Setting
	HeadLR      Setting // of the last layer; zeros mean that it has no rate of its own
	WeightDecay Setting // with no range, a search uses none
}

// A Setting has a default, and the range that a search draws it from.
type Setting struct{ Default, Low, High float64 }

// Traits returns what suits the architecture, or [Default] if it has no name. A custom one has only ServedAs.
func (a Architecture) Traits() Traits {
	a.Name = cmp.Or(a.Name, Default)
	f, builtin := a.family()
	if !builtin {
		return Traits{ServedAs: a.Name}
	}
	t := f.traits()
	t.ServedAs = cmp.Or(t.ServedAs, f.name)
	t.HeadOnly = headOnlyRegimen()
	return t
}

// Traits returns those of the model's architecture. If that is not built in, its graph decides how to train it.
func (m *Model) Traits() Traits {
	a := m.architecture()
	t := a.Traits()
	if _, builtin := a.family(); builtin {
		return t
	}

	g := link.Graph(m.Net)
	var like Traits
	switch {
	case isSmall(g):
		like = smallTraits()
	case slices.ContainsFunc(g.Nodes, isAttention):
		like = dinov2Traits() // the more delicate kind of transformer
	case slices.ContainsFunc(g.Nodes, isLayerNorm):
		like = layerNormTraits()
	case slices.ContainsFunc(g.Nodes, isBatchNorm):
		like = batchNormTraits()
	default:
		like = foldedTraits()
	}
	t.FromScratch, t.FineTune, t.HeadOnly = like.FromScratch, like.FineTune, headOnlyRegimen()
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
