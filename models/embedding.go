package models

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/tensor"
)

// GivesEmbedding reports whether the model takes images, and needs a last layer on top of its outputs to classify
// them. That is so of an [ImageModel], and of an ONNX file that was only taken for a classifier by its output's shape.
func (m *Model) GivesEmbedding() bool {
	if m.Kind != Classifier {
		return m.Kind == ImageModel
	}
	if !m.Architecture.isImported() || m.Softmax || m.Labels != nil || len(m.Seen) > 0 || m.hasOneLogit() {
		return false
	}
	_, err := m.lastLayer()
	return errors.Is(err, ErrNoLastLayer) && lastOperation(link.Graph(m.Net)) != graph.LogSoftmax
}

// addLastLayer returns m's graph with a linear layer on its embedding, and that layer.
func (m *Model) addLastLayer(classes int) (*graph.Graph, *lastLayer, error) {
	g := link.Graph(m.Net)
	b, embedding, err := embeddingOf(g, m.Preprocess.Shape())
	if err != nil {
		return nil, nil, err
	}
	name := "classifier"
	for slices.ContainsFunc(g.Params, func(p *graph.Param) bool { return strings.HasPrefix(p.Name, name+".") }) {
		name = "new_" + name
	}
	l := &lastLayer{
		op:      graph.Linear,
		weight:  &graph.Param{Name: name + ".weight", Shape: []int{classes, embedding.Shape[1]}},
		bias:    &graph.Param{Name: name + ".bias", Shape: []int{classes}},
		product: &graph.Node{Name: name},
	}
	b.Output("logits", l.apply(b, embedding), batchOf(g))
	return &b.Graph, l, b.Err
}

// The names that transformers gives to a backbone's outputs.
const (
	pooledOutput = "pooler_output"
	hiddenOutput = "last_hidden_state" // [batch, tokens, features], or [batch, features, height, width]
)

// embeddingOf returns the part of g that gives a vector for each image, and the node of those vectors.
// That is g's only such output, or else its pooled output, or else the mean of its last hidden state.
func embeddingOf(g *graph.Graph, image []int) (*graph.Builder, *graph.Node, error) {
	var nodes []*graph.Node
	for _, p := range g.Outputs {
		nodes = append(nodes, p.Node)
	}
	shapes, err := shapesOf(g, image, nodes...)
	if err != nil {
		return nil, nil, err
	}

	var vectors, hidden []graph.Port
	var found []string
	for _, p := range g.Outputs {
		shape := shapes[p.Node]
		found = append(found, fmt.Sprint(p.Name, shape))
		switch {
		case p.Node.DType != tensor.F32 || len(shape) < 2 || shape[0] != 1:
		case graph.Size(shape) == shape[1]:
			vectors = append(vectors, p)
		case p.Name == hiddenOutput && len(shape) <= 4:
			hidden = append(hidden, p)
		}
	}
	if i := slices.IndexFunc(vectors, func(p graph.Port) bool { return p.Name == pooledOutput }); i >= 0 {
		vectors = vectors[i : i+1]
	}

	switch {
	case len(vectors) == 1:
		out := vectors[0].Node
		b := extend(g, out, nil)
		return b, flatten(b, out, shapes[out][1]), b.Err
	case len(vectors) == 0 && len(hidden) == 1:
		out := hidden[0].Node
		axes, features := []int{2, 3}, shapes[out][1]
		if len(shapes[out]) == 3 {
			axes, features = []int{1}, shapes[out][2]
		}
		b := extend(g, out, nil)
		return b, flatten(b, b.Add(graph.ReduceMean, false, out, b.Ints(axes...)), features), b.Err
	}
	return nil, nil, fmt.Errorf("expected just one of its outputs to be a vector for each image, or one to be named "+
		"%s or %s, found %s", pooledOutput, hiddenOutput, classes.List(found))
}
