package models

// An ONNX file stores weights and constants alike, as initializers. Which is which is told from how each is used.

import (
	"regexp"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// bufferNames matches the usual names of what PyTorch keeps in buffers.
var bufferNames = regexp.MustCompile(`(^|[._/])(mean|std|var|variance|eps|epsilon|mask|filt|sin|cos)$`)

// unnamed matches what PyTorch's newer exporter calls a value that it has made itself.
var unnamed = regexp.MustCompile(`^val_\d+$`)

// freezeConstants marks as frozen the parameters of a network, just read from an ONNX file, that are not weights.
func freezeConstants(net *nn.Net) error {
	g := link.Graph(net)
	constant, elementwise := constantUses(g)
	users := g.Users()
	var maybeMasks []*graph.Param
	for _, n := range g.Nodes {
		p := n.Param()
		switch {
		case p == nil:
		case p.Role == graph.Running: // which training updates, unless several batch norms share it
			p.Frozen = len(users[n]) > 1
		case constant[n] || bufferNames.MatchString(p.Name) || slices.ContainsFunc(users[n], isStatisticOf(n)):
			p.Frozen = true
		case elementwise[n] || unnamed.MatchString(p.Name) && len(p.Shape) == 1:
			maybeMasks = append(maybeMasks, p)
		}
	}
	for _, n := range g.Nodes { // a batch norm goes by its mean whether to update both statistics
		if n.Op == graph.BatchNorm && n.In[3].Param() != nil && (n.In[4].Param() == nil || n.In[4].Param().Frozen) {
			n.In[3].Param().Frozen = true
		}
	}

	weights, err := link.View(net, &graph.Graph{Params: maybeMasks}).(*nn.Net).Weights()
	if err != nil {
		return err
	}
	for _, p := range maybeMasks {
		values, _ := tensor.Values[float32](weights[p.Name])
		p.Frozen = isMask(values) || unnamed.MatchString(p.Name) && isNeutral(values)
	}
	return nil
}

// isStatisticOf returns a test of whether a node is a batch norm that has x for its mean or its variance.
func isStatisticOf(x *graph.Node) func(*graph.Node) bool {
	return func(n *graph.Node) bool { return n.Op == graph.BatchNorm && slices.Contains(n.In[3:], x) }
}

// layerOps are the operations that learn by any operand which is the same for all inputs.
var layerOps = []graph.Op{graph.Conv, graph.ConvTranspose, graph.Linear, graph.MatMul, graph.Gather}

// constantUses returns the values that meet the inputs as no weight does, and those that are added or multiplied
// element by element. Each set holds all that its values are computed from.
func constantUses(g *graph.Graph) (constant, elementwise map[*graph.Node]bool) {
	varies := map[*graph.Node]bool{}  // with the values of the inputs
	learned := map[*graph.Node]bool{} // it varies, and has passed through a layer
	for _, n := range g.Nodes {
		varies[n] = n.Op == graph.Input
		for _, in := range n.In {
			varies[n] = varies[n] || varies[in] && n.Op != graph.Shape
			learned[n] = learned[n] || learned[in]
		}
		isLayer := slices.Contains(layerOps, n.Op) && (n.Op != graph.Gather || !varies[n.In[0]])
		learned[n] = varies[n] && (learned[n] || isLayer)
	}

	constant, elementwise = map[*graph.Node]bool{}, map[*graph.Node]bool{}
	underRoot := map[*graph.Node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		for _, in := range n.In {
			underRoot[in] = underRoot[in] || n.Op == graph.Sqrt
			switch {
			case varies[in] || n.Op == graph.Shape:
			case !varies[n]:
				isVariance := in.Op == graph.Parameter && (n.Op == graph.Sqrt || n.Op == graph.Add && underRoot[n])
				constant[in] = constant[in] || constant[n] || isVariance
				elementwise[in] = elementwise[in] || elementwise[n]
			case n.Op == graph.Add || n.Op == graph.Mul || n.Op == graph.Attention:
				// Before the first layer it normalises the input, and under a root it is an epsilon.
				constant[in] = constant[in] || !learned[n] || underRoot[n]
				elementwise[in] = true
			case !slices.Contains(layerOps, n.Op) && !slices.Contains(weightedOps, n.Op):
				constant[in] = true
			}
		}
	}
	return constant, elementwise
}

// weightedOps are the other operations whose operands are weights: the norms, and the joining of a class token.
var weightedOps = []graph.Op{graph.BatchNorm, graph.LayerNorm, graph.Concat}

// isNeutral reports whether some values are all ones or all zeros, as are the scale and the bias of the instance norm
// that spells a group norm.
func isNeutral(values []float32) bool {
	differs := func(v float32) bool { return v != values[0] || v != 0 && v != 1 }
	return !slices.ContainsFunc(values, differs)
}

// isMask reports whether some values are zeros and one other number, which is 1 or far below zero.
func isMask(values []float32) bool {
	const farBelow = -100 // what Swin adds
	if len(values) == 0 {
		return false
	}
	least, greatest := slices.Min(values), slices.Max(values)
	twoValues := !slices.ContainsFunc(values, func(v float32) bool { return v != least && v != greatest })
	return twoValues && (least == 0 && greatest == 1 || least <= farBelow && greatest == 0)
}
