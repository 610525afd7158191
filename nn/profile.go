package nn

import (
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A Timing is the cost of one pass through a layer, or a pool, with any other operations that follow it and have no weights.
type Timing struct {
	Layer string
	Pass  string        // "forward", "backward" (to its input), "weights" (their gradient) or "update"
	Time  time.Duration // in all runs so far
	Flops int           // for one row, as a plain convolution or matrix product would count them
}

// Profile returns the timings of a plan that was compiled to keep them, in the order of its work.
func (p *plan) Profile() (timings []Timing) {
	if p.compiled == nil {
		return nil
	}
	for _, step := range p.compiled.Profile() {
		t := describe(step.Node)
		i := slices.IndexFunc(timings, func(other Timing) bool { return other.Layer == t.Layer && other.Pass == t.Pass })
		if i < 0 {
			i, timings = len(timings), append(timings, Timing{Layer: t.Layer, Pass: t.Pass})
		}
		timings[i].Time, timings[i].Flops = timings[i].Time+step.Time, timings[i].Flops+t.Flops
	}
	return timings
}

func describe(n *graph.Node) Timing {
	if n == nil {
		return Timing{Layer: "optimizer", Pass: "update"}
	}
	t, product := Timing{Layer: n.Name, Pass: "forward"}, n
	if n.Of != nil {
		t.Pass, product = "backward", n.Of
	}
	if n.Shape == nil {
		t.Pass = "weights"
	}
	switch product.Op {
	case graph.MaxPool:
		t.Layer = "max pool after " + t.Layer
	case graph.AvgPool:
		t.Layer = "mean pool after " + t.Layer
	}
	switch n.Op {
	case graph.Conv, graph.Linear, graph.ConvInputGrad, graph.LinearInputGrad, graph.ConvWeightGrad, graph.LinearWeightGrad:
		t.Flops = 2 * graph.Size(product.Weight.Shape) * graph.Size(product.Shape[1:])
	}
	return t
}

// Flops returns the floating-point operations in the convolutions and matrix products of one row's inference.
func (n *Net) Flops() (flops int) {
	for _, node := range n.graph.Nodes {
		flops += describe(node).Flops
	}
	return flops
}
