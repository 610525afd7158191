package nn

import (
	"cmp"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A Timing is the cost of one pass through a layer, or a pool. It includes any other operations that follow it
// and have no weights. Where a layer computes both its gradients at once, "weights" has them both.
type Timing struct {
	Layer string
	Pass  string        // "forward", "backward" (to its input), "weights" (their gradient) or "update"
	Time  time.Duration // in all runs so far
	Flops int           // for one row, as a plain convolution or matrix product would count them
	Plain bool          // some of it has no fast kernel, and fell back to the plain evaluation
}

// Profile returns the timings of a plan that was compiled to keep them, in the order of its work.
func (p *plan) Profile() (timings []Timing) {
	if p.compiled == nil {
		return nil
	}
	for _, step := range p.compiled.Profile() {
		t := timingOf(step.Node)
		t.Flops += timingOf(step.With).Flops
		i := slices.IndexFunc(timings, func(other Timing) bool {
			return other.Layer == t.Layer && other.Pass == t.Pass
		})
		if i < 0 {
			i = len(timings)
			timings = append(timings, Timing{Layer: t.Layer, Pass: t.Pass})
		}
		timings[i].Time += step.Time
		timings[i].Flops += t.Flops
		timings[i].Plain = timings[i].Plain || step.Plain
	}
	return timings
}

// timingOf returns the layer, pass and operations of a node, with no time. A nil node stands for the optimizer.
func timingOf(n *graph.Node) Timing {
	if n == nil {
		return Timing{Layer: "optimizer", Pass: "update"}
	}

	t := Timing{Layer: cmp.Or(n.Name, string(n.Op)), Pass: "forward"}
	forward := n
	if n.Of != nil {
		t.Pass = "backward"
		forward = n.Of
	}
	if n.DType == 0 { // only a weight's gradient has no result
		t.Pass = "weights"
	}

	switch forward.Op {
	case graph.MaxPool:
		t.Layer = "max pool after " + t.Layer
	case graph.AvgPool, graph.AdaptiveAvgPool:
		t.Layer = "mean pool after " + t.Layer
	}

	switch n.Op {
	case graph.ConvInputGrad, graph.ConvWeightGrad, graph.LinearInputGrad, graph.LinearWeightGrad:
		t.Flops = forward.Flops()
	case graph.AttentionGrad: // the first of the three does the work
		t.Flops = 2 * forward.Flops()
	default:
		t.Flops = n.Flops()
	}
	return t
}

// Flops returns the floating-point operations in the convolutions and matrix products of one row's inference.
// It is 0 for a Net that only a [Runner] runs, whose Profile has them.
func (n *Net) Flops() (flops int) {
	g, err := n.oneRow()
	if err != nil {
		return 0
	}
	for _, node := range g.Nodes {
		flops += node.Flops()
	}
	return flops
}
