package nn

import "github.com/gaggle-ml/gaggle/internal/engine/graph"

// A Parameter is a weight of its own, as torch.nn.Parameter: a class token, say, or a scale for each channel.
// Its name in a state dict is the path of its field.
type Parameter struct {
	Shape     []int
	Mean, Std float64 // of the normal distribution that its elements start from
	Frozen    bool
}

func (l *Parameter) weights() ([]weight, bool) {
	w := constantWeight("", graph.Vector, l.Mean, l.Shape...)
	w.deviation = l.Std
	return []weight{w}, l.Frozen
}

// Value returns a value in which every row is the parameter. It takes any value of the same Forward.
func (l *Parameter) Value(x Value) Value {
	p, ok := x.enter(l)
	switch {
	case !ok:
		return Value{trace: x.trace}
	case !(l.Std >= 0):
		return x.fail(p.name, "expected a Std that is not negative, found %v", l.Std)
	}
	// It is a batch of one, which most operations broadcast, so what depends on it alone is computed once.
	whole := Value{trace: x.trace, node: p.node("")}
	return whole.add(graph.Unsqueeze, nil, x.trace.builder.Ints(0))
}

// batched repeats for each row a value that depends on parameters alone. It returns any other as it is.
func (x Value) batched() Value {
	if x.node == nil || x.node.Shape[0] == graph.Unknown {
		return x
	}
	b := &x.trace.builder
	rows := b.Add(graph.Gather, 0, b.Add(graph.Shape, nil, b.Inputs[0].Node), b.Ints(0))
	return x.add(graph.Expand, nil, b.Add(graph.Concat, 0, rows, b.Ints(x.Shape()...)))
}

// sameBatch returns the nodes of some values, for an operation that does not broadcast.
// It reports false if one has failed, or is of another trace than the first.
func sameBatch(values ...Value) (nodes []*graph.Node, ok bool) {
	anyBatched := false
	for _, v := range values {
		if v.node == nil || v.trace != values[0].trace {
			return nil, false
		}
		anyBatched = anyBatched || v.node.Shape[0] == graph.Unknown
	}
	for _, v := range values {
		if anyBatched {
			v = v.batched()
		}
		if v.node == nil {
			return nil, false
		}
		nodes = append(nodes, v.node)
	}
	return nodes, true
}
