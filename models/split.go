package models

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Split cuts a classifier before its [Model.LastLayer], so that the layer can be trained alone.
//
// The backbone takes images, and gives the vector that the layer reads. It shares m's weights and device.
// The head takes such vectors, and gives scores, before any softmax. It is on the CPU, and has its own copy of the
// layer's weights, under the same names.
func (m *Model) Split() (backbone *Model, head *nn.Net, err error) {
	l, err := m.lastLayer()
	if err != nil {
		return nil, nil, err
	}
	if l.relu != nil {
		return nil, nil, fmt.Errorf("%w that reads one vector for each image: a ReLU lies between %s and the mean "+
			"over its pixels", ErrNoLastLayer, l.product.Name)
	}
	backbone, err = m.backbone(l)
	if err != nil {
		return nil, nil, err
	}
	weights, err := m.weightsOf(l)
	if err != nil {
		return nil, nil, err
	}

	var b graph.Builder
	features := b.Input("features", tensor.F32, []int{graph.Unknown, l.features()}, []string{"batch", ""})
	b.Output("scores", l.resized(l.classes()).apply(&b, features), []string{"batch", ""})
	if b.Err != nil {
		return nil, nil, b.Err
	}
	net, err := link.NewNet(&b.Graph, weights)
	if err != nil {
		return nil, nil, err
	}
	return backbone, net.(*nn.Net), nil
}

// Scores returns the Net on which a classifier is trained, whose outputs are scores or log probabilities.
// That is m.Net, unless m.Softmax is set. It is then the part before the softmax, which shares m's weights and device.
func (m *Model) Scores() (*nn.Net, error) {
	if !m.Softmax {
		return m.Net, nil
	}
	g := link.Graph(m.Net)
	last := sourceOf(g.Outputs[0].Node, reshapes...)
	if last.Op != graph.Softmax {
		return nil, fmt.Errorf("training needs the scores before a final softmax, and the model's probabilities come "+
			"from %s (%s): export it without that", last.Name, last.Op)
	}
	shapes, err := shapesOf(g, m.Net.Input(), last)
	if err != nil {
		return nil, err
	}
	classes := graph.Size(m.Net.Output())
	if sizeAlong(shapes[last], last.Attr.(int)) != classes {
		return nil, last.Blame(fmt.Errorf("the final softmax is not over all %d classes", classes))
	}

	b := extend(g, last.In[0], nil)
	b.Output("scores", flatten(b, last.In[0], classes), nil)
	if b.Err != nil {
		return nil, b.Err
	}
	return link.View(m.Net, &b.Graph).(*nn.Net).WithInput(m.Net.Input())
}

// weightsOf returns a copy of the last layer's weights, and reads no others.
func (m *Model) weightsOf(l *lastLayer) (stateDict, error) {
	weights, err := link.View(m.Net, &graph.Graph{Params: l.params()}).(*nn.Net).Weights()
	maps.DeleteFunc(weights, func(_ string, t tensor.Tensor) bool { return t.DType() != tensor.F32 }) // counts of batches
	return weights, err
}

// backbone returns the part of m before its last layer.
func (m *Model) backbone(l *lastLayer) (*Model, error) {
	b := extend(link.Graph(m.Net), l.product.In[0], l.params())
	b.Output("features", l.vectors(b), nil)
	if b.Err != nil {
		return nil, b.Err
	}
	net, err := link.View(m.Net, &b.Graph).(*nn.Net).WithInput(m.Net.Input())
	if err != nil {
		return nil, err
	}
	// No family has this name, so it is saved with its graph. A family's own backbone may give another vector.
	a := Architecture{Name: m.Architecture.Name + "_features", Backbone: true}
	if m.Architecture.isImported() {
		a.Library = imported.Library
	}
	info := Info{Architecture: a, Kind: ImageModel, Preprocess: m.Preprocess, Seen: slices.Clone(m.Seen)}
	return &Model{Info: info, Net: net}, nil
}

// extend returns a builder that holds the part of g up to one node, with no output yet, and without some parameters.
func extend(g *graph.Graph, last *graph.Node, without []*graph.Param) *graph.Builder {
	b := &graph.Builder{Graph: *upTo(g, last), Name: last.Name}
	b.Outputs = nil
	b.Params = slices.DeleteFunc(slices.Clone(g.Params), func(p *graph.Param) bool { return slices.Contains(without, p) })
	return b
}

// vectors appends the vector for each image that the layer reads. A mean commutes with the layer, so it comes first.
func (l *lastLayer) vectors(b *graph.Builder) *graph.Node {
	x := l.product.In[0]
	if l.mean != nil {
		x = l.average(b, x)
	}
	return flatten(b, x, l.features())
}

// average appends the layer's mean over the pixels of x.
func (l *lastLayer) average(b *graph.Builder, x *graph.Node) *graph.Node {
	if l.mean.Op != graph.ReduceMean {
		return b.Add(l.mean.Op, l.mean.Attr, x)
	}
	axes, _ := l.mean.In[1].Ints()
	return b.Add(graph.ReduceMean, l.mean.Attr, x, b.Ints(axes...))
}

// flatten appends x as rows of a size.
func flatten(b *graph.Builder, x *graph.Node, size int) *graph.Node {
	if len(x.Shape) == 2 && x.Shape[1] == size {
		return x
	}
	return b.Add(graph.Reshape, false, x, b.Ints(-1, size))
}

// resized returns the same layer with new parameters, for some number of classes.
func (l *lastLayer) resized(classes int) *lastLayer {
	r := *l
	r.weight = &graph.Param{Name: l.weight.Name, Shape: slices.Clone(l.weight.Shape), Frozen: l.weight.Frozen}
	r.weight.Shape[l.classAxis()] = classes
	if l.bias != nil {
		r.bias = &graph.Param{Name: l.bias.Name, Shape: slices.Clone(l.bias.Shape), Frozen: l.bias.Frozen}
		r.bias.Shape[slices.Index(l.bias.Shape, l.classes())] = classes
	}
	return &r
}

// apply appends the layer's scores for some vectors.
func (l *lastLayer) apply(b *graph.Builder, x *graph.Node) *graph.Node {
	if l.op == graph.Conv {
		pixel := slices.Repeat([]int{1}, len(l.weight.Shape)-2)
		x = b.Add(graph.Reshape, false, x, b.Ints(append([]int{-1, l.features()}, pixel...)...))
	}
	return l.scaled(b, flatten(b, l.multiply(b, x), l.classes()))
}

// scaled appends the layer's scaling of its scores, if it has any.
func (l *lastLayer) scaled(b *graph.Builder, scores *graph.Node) *graph.Node {
	if l.scale == nil {
		return scores
	}
	factor, _ := l.scale.In[1].Const()
	return b.Add(l.scale.Op, nil, scores, b.Const(factor))
}

// multiply appends the product of x and the weight, and adds any bias.
func (l *lastLayer) multiply(b *graph.Builder, x *graph.Node) *graph.Node {
	operands := []*graph.Node{x, b.Param(l.weight)}
	if l.bias != nil {
		bias := b.Param(l.bias)
		if len(bias.Shape) != 1 {
			bias = b.Add(graph.Reshape, false, bias, b.Ints(l.classes()))
		}
		operands = append(operands, bias)
	}
	b.Name = l.product.Name
	if l.op == graph.MatMul && l.bias != nil {
		return b.Add(graph.Add, nil, b.Add(graph.MatMul, nil, operands[:2]...), operands[2])
	}
	return b.Add(l.op, l.product.Attr, operands...)
}
