package nn

import (
	"slices"
	"time"

	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// A Timing is the cost of one pass through a layer, or a pool. It includes any other operations that follow it
// and have no weights.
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
		i := slices.IndexFunc(timings, func(other Timing) bool {
			return other.Layer == t.Layer && other.Pass == t.Pass
		})
		if i < 0 {
			i = len(timings)
			timings = append(timings, Timing{Layer: t.Layer, Pass: t.Pass})
		}
		timings[i].Time += step.Time
		timings[i].Flops += t.Flops
	}
	return timings
}

// timingOf returns the layer, pass and operations of a node, with no time. A nil node stands for the optimizer.
func timingOf(n *graph.Node) Timing {
	if n == nil {
		return Timing{Layer: "optimizer", Pass: "update"}
	}

	t := Timing{Layer: n.Name, Pass: "forward"}
	forward := n
	if n.Of != nil {
		t.Pass = "backward"
		forward = n.Of
	}
	if n.Shape == nil { // only a weight's gradient has no result
		t.Pass = "weights"
	}

	switch forward.Op {
	case graph.MaxPool:
		t.Layer = "max pool after " + t.Layer
	case graph.AvgPool:
		t.Layer = "mean pool after " + t.Layer
	}

	switch n.Op {
	case graph.Conv, graph.ConvInputGrad, graph.ConvWeightGrad,
		graph.Linear, graph.LinearInputGrad, graph.LinearWeightGrad:
		// Each weight is multiplied and added once for each pixel of the output.
		t.Flops = 2 * graph.Size(forward.Weight.Shape) * graph.Size(forward.Shape[1:])
	}
	return t
}

// Flops returns the floating-point operations in the convolutions and matrix products of one row's inference.
func (n *Net) Flops() (flops int) {
	for _, node := range n.graph.Nodes {
		flops += timingOf(node).Flops
	}
	return flops
}
