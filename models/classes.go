package models

import (
	"fmt"
	"math"
	"slices"

	classnames "github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// WithClasses is like Clone, but the result has another number of classes. The first keep of them keep their rows of
// the [Model.LastLayer], and their names. The other rows are random, and those classes are named by number.
// Keeping both classes of a model with one logit gives each a row, and the same probabilities.
//
// A model for which [Model.GivesEmbedding] holds gains a last layer. A network of your own becomes a model that has
// only its graph, as if it had been saved and loaded.
func (m *Model) WithClasses(classes, keep int, seed uint64) (*Model, error) {
	if m.Precision == Int8 {
		return nil, ErrQuantized
	}
	had := m.Architecture.Classes
	if classes < 1 || keep < 0 || keep > min(classes, m.ClassCount()) {
		return nil, fmt.Errorf("cannot keep %d of %d classes in a model with %d", keep, had, classes)
	}
	if classes == had && keep == had {
		return m.Clone()
	}
	info := Info{Architecture: m.architecture(), Softmax: m.Softmax, Preprocess: m.Preprocess, Seen: slices.Clone(m.Seen)}
	info.Architecture.Classes = classes
	info.Architecture.Backbone, info.Architecture.Pooler = false, false
	if keep > 0 && len(m.Labels) > 0 {
		info.Labels = classnames.Names(m.Labels[:keep], classes)
	}

	if _, builtin := info.Architecture.family(); builtin {
		return m.familyWithClasses(info, keep, seed)
	}
	return m.graphWithClasses(info, keep, seed)
}

// familyWithClasses traces m's family again, with the classes of info.
func (m *Model) familyWithClasses(info Info, keep int, seed uint64) (*Model, error) {
	result, err := build(info, nil, nn.Config{Seed: seed})
	if err != nil {
		return nil, err
	}
	l, err := result.lastLayer()
	if err != nil {
		return nil, err
	}
	weights, err := m.weightsWith(l, keep, seed)
	if err != nil {
		return nil, err
	}
	if m.Architecture.Pooler { // transformers' classifier has none
		delete(weights, "pooler.weight")
		delete(weights, "pooler.bias")
	}
	return result, result.Net.SetWeights(weights)
}

// graphWithClasses ends a copy of m's graph in a last layer for the classes of info.
func (m *Model) graphWithClasses(info Info, keep int, seed uint64) (*Model, error) {
	classes := info.Architecture.Classes
	var g *graph.Graph
	var l *lastLayer
	var err error
	if keep == 0 && m.GivesEmbedding() {
		g, l, err = m.addLastLayer(classes)
	} else {
		g, l, err = m.resizeLastLayer(classes, keep)
	}
	if err != nil {
		return nil, fmt.Errorf("the model needs a new last layer, for %d classes: %w", classes, err)
	}

	all, err := m.weightsWith(l, keep, seed)
	if err != nil {
		return nil, err
	}
	return fromGraph(info, withOwnParams(g), all)
}

// resizeLastLayer returns m's graph with a last layer of another size, and that layer.
func (m *Model) resizeLastLayer(classes, keep int) (*graph.Graph, *lastLayer, error) {
	old, err := m.lastLayer()
	if err != nil {
		return nil, nil, err
	}
	g := link.Graph(m.Net)
	b := extend(g, old.product.In[0], old.params())
	l := old.resized(classes)
	if keep == 0 { // then nothing depends on these, and a new layer learns better without them
		l.relu, l.scale = nil, nil
	}

	var scores *graph.Node
	if l.relu != nil {
		pixels := b.Add(graph.ReLU, nil, l.multiply(b, old.product.In[0]))
		scores = l.scaled(b, flatten(b, l.average(b, pixels), classes))
	} else {
		scores = l.apply(b, old.vectors(b))
	}
	if l.softmax != nil {
		scores = b.Add(l.softmax.Op, 1, scores)
	} else if l.sigmoid && classes > 1 {
		scores = b.Add(graph.Softmax, 1, scores)
	} else if l.sigmoid {
		scores = b.Add(graph.Sigmoid, nil, scores)
	}
	b.Output(g.Outputs[0].Name, scores, batchOf(g))
	return &b.Graph, l, b.Err
}

// batchOf returns the symbols of a vector for each row of g's input.
func batchOf(g *graph.Graph) []string {
	if symbols := g.Inputs[0].Symbols; symbols != nil {
		return []string{symbols[0], ""}
	}
	return nil
}

// withOwnParams returns a copy of g that shares no parameter with it, since a Net sets their roles.
func withOwnParams(g *graph.Graph) *graph.Graph {
	own := &graph.Graph{Inputs: slices.Clone(g.Inputs), Outputs: slices.Clone(g.Outputs)}
	params := map[*graph.Param]*graph.Param{}
	for _, p := range g.Params {
		params[p] = new(*p)
		own.Params = append(own.Params, params[p])
	}
	nodes := map[*graph.Node]*graph.Node{}
	for _, original := range g.Nodes {
		n := new(*original)
		n.In = slices.Clone(n.In)
		for i, in := range n.In {
			n.In[i] = nodes[in]
		}
		if p := n.Param(); p != nil {
			n.Attr = params[p]
		}
		nodes[original] = n
		own.Nodes = append(own.Nodes, n)
	}
	for _, ports := range [][]graph.Port{own.Inputs, own.Outputs} {
		for i := range ports {
			ports[i].Node = nodes[ports[i].Node]
		}
	}
	return own
}

// newRowScale shrinks the rows of a new last layer from PyTorch's usual size. Its first scores are then near zero,
// so that the gradients of random ones do not disturb a trained backbone, and a small rate soon outweighs them.
const newRowScale = 0.01

// weightsWith returns m's weights, with those of a new last layer, whose first rows are kept from m's own.
func (m *Model) weightsWith(l *lastLayer, keep int, seed uint64) (stateDict, error) {
	weights, err := m.Net.Weights()
	if err != nil {
		return nil, err
	}
	bound := 1 / math.Sqrt(float64(l.features()))
	if !slices.Contains(reservedNames, m.Architecture.Name) { // whose runs must give what they always have
		bound *= newRowScale
	}
	for _, p := range l.params() {
		r := mix.Rand(seed, p.Name)
		values := make([]float32, graph.Size(p.Shape))
		for i := range values {
			values[i] = float32((2*r.Float64() - 1) * bound)
		}
		if keep > 0 {
			old, _ := tensor.Values[float32](weights[p.Name])
			lines := 1
			if p == l.weight && l.classAxis() == 1 {
				lines = l.features()
			}
			if keep > m.Architecture.Classes {
				old = splitLogit(old, lines)
			}
			keepClasses(values, old, lines, keep*len(values)/lines/l.classes())
		}
		weights[p.Name] = tensor.Of(values, p.Shape...)
	}
	return weights, nil
}

// keepClasses cuts two arrays into the same number of lines, and copies the first n values of each.
func keepClasses(dst, src []float32, lines, n int) {
	for line := range lines {
		copy(dst[line*len(dst)/lines:][:n], src[line*len(src)/lines:])
	}
}
