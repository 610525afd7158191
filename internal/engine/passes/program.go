package passes

import (
	"errors"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// Inference returns the program that computes the outputs of a graph from [Specialize].
func Inference(g *graph.Graph) (*graph.Graph, error) {
	g, err := prepare(g, Simplify)
	if err != nil {
		return nil, err
	}
	if g.IsQuantized() {
		g, err = keepQuantized(g)
		if err != nil {
			return nil, err
		}
	}
	markShared(g)
	fixNorms(g, func(*graph.Node) bool { return true })
	cropConvs(g)
	fuse(g, true)
	makeIntegerLayers(g)
	return g, nil
}

// Training returns the program that computes a loss of the output of a graph from [Specialize], and the gradient of
// each parameter that is not frozen.
func Training(g *graph.Graph, loss graph.Op, smoothing float64, frozen map[*graph.Param]bool) (*graph.Graph, error) {
	g, err := prepare(g, simplifyForTraining)
	if err != nil {
		return nil, err
	}
	scores := &g.Outputs[0]
	for loss == graph.CrossEntropy && scores.Node.Op == graph.LogSoftmax { // the loss would only take it again
		scores.Node = scores.Node.In[0]
	}
	g.Prune()
	markShared(g)
	if scores.Node.Shared {
		return nil, errors.New("there is nothing to learn from: the output does not depend on the input")
	}
	fixNorms(g, func(mean *graph.Node) bool { return mean.Param() == nil || frozen[mean.Param()] })
	cropConvs(g)
	fuse(g, false)
	return g.Differentiate(loss, smoothing, frozen)
}

// prepare runs the passes with which every program begins, of which the first is given.
func prepare(g *graph.Graph, first func(*graph.Graph) (*graph.Graph, error)) (*graph.Graph, error) {
	g, err := first(g)
	if err != nil {
		return nil, err
	}
	g, err = hoistSlices(g)
	if err != nil {
		return nil, err
	}
	return sinkTransposes(g)
}

// markShared finds the values that depend on no input.
func markShared(g *graph.Graph) {
	for _, n := range g.Nodes {
		n.Mark()
	}
}

// fixNorms decides for each batch norm, by its running mean, whether it keeps to its running statistics.
func fixNorms(g *graph.Graph, fixed func(mean *graph.Node) bool) {
	for _, n := range g.Nodes {
		if n.Op == graph.BatchNorm {
			norm := n.Attr.(graph.Norm)
			norm.Fixed = fixed(n.In[3])
			n.Attr = norm
		}
	}
}
