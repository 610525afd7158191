package models

// The last layer is found from the graph, so a built-in family, an ONNX file and a user's network are all alike.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
)

// ErrNoLastLayer means that a model's outputs do not come from a linear layer.
var ErrNoLastLayer = errors.New("the model has no last layer")

// A lastLayer is the linear map that gives a classifier's scores.
type lastLayer struct {
	op           graph.Op // Linear, MatMul or Conv, which says how the weight is laid out
	weight, bias *graph.Param

	product *graph.Node // the node that applies the weight
	sum     *graph.Node // the one that adds the bias, if product does not
	relu    *graph.Node // between a convolution and its mean, as in SqueezeNet, or nil
	mean    *graph.Node // over the pixels of a convolution's result, or nil
	scale   *graph.Node // a Mul or a Div of the scores by a number, such as a temperature, or nil
	softmax *graph.Node // a Softmax or a LogSoftmax of the scores, or nil
	sigmoid bool        // the score is one logit, and the model gives its sigmoid
}

// reshapes are the operations that leave a value's elements as they are, and in their order.
var reshapes = []graph.Op{graph.Reshape, graph.Squeeze, graph.Unsqueeze, graph.Cast, graph.Dropout}

// lastLayer follows a classifier's output back to its last layer.
func (m *Model) lastLayer() (*lastLayer, error) {
	if err := m.CheckClassifier(); err != nil {
		return nil, fmt.Errorf("%w, since %w", ErrNoLastLayer, err)
	}
	if err := m.checkNet(); err != nil {
		return nil, err
	}
	g := link.Graph(m.Net)
	l := &lastLayer{}
	n := sourceOf(g.Outputs[0].Node, reshapes...)
	if n.Op == graph.Softmax || n.Op == graph.LogSoftmax {
		l.softmax, n = n, sourceOf(n.In[0], reshapes...)
	} else if n.Op == graph.Sigmoid && m.hasOneLogit() {
		l.sigmoid, n = true, sourceOf(n.In[0], reshapes...)
	}
	if isScaling(n) {
		l.scale, n = n, sourceOf(n.In[0], reshapes...)
	}
	if isMean(n) {
		l.mean, n = n, sourceOf(n.In[0], graph.Dropout)
		if n.Op == graph.ReLU {
			l.relu, n = n, n.In[0]
		}
	}
	if !l.match(n) {
		return nil, fmt.Errorf("%w: expected its scores to come from a linear layer or a 1×1 convolution, "+
			"found %s (%s)", ErrNoLastLayer, n.Name, n.Op)
	}
	if err := l.check(g, m.Net.Input()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoLastLayer, l.product.Blame(err))
	}
	return l, nil
}

// isScaling reports whether a node multiplies or divides its first operand by a constant number.
func isScaling(n *graph.Node) bool {
	return (n.Op == graph.Mul || n.Op == graph.Div) && n.In[1].Op == graph.Constant && graph.Size(n.In[1].Shape) == 1 &&
		len(n.In[1].Shape) <= 2
}

// isMean reports whether a node averages over pixels, and over nothing else.
func isMean(n *graph.Node) bool {
	switch n.Op {
	case graph.AdaptiveAvgPool:
		return true
	case graph.AvgPool:
		return !isPadded(n.Attr.(graph.Window))
	case graph.ReduceMean:
		axes, known := n.In[1].Ints()
		rank := len(n.In[0].Shape)
		return known && !slices.ContainsFunc(axes, func(axis int) bool { return (axis+rank)%rank < 2 })
	}
	return false
}

func isPadded(w graph.Window) bool {
	padded := slices.ContainsFunc(slices.Concat(w.Before, w.After), func(pad int) bool { return pad != 0 })
	return padded || w.Same != "" && graph.Size(w.Size) > 1
}

// match reports whether n is a product with a weight, with or without a bias, and records its parts.
func (l *lastLayer) match(n *graph.Node) bool {
	if n.Op == graph.Add {
		l.sum = n
		x, bias := n.In[0], n.In[1]
		if paramOf(bias) == nil {
			x, bias = bias, x
		}
		l.bias, n = paramOf(bias), x
		if l.mean == nil {
			n = sourceOf(n, reshapes...)
		}
		if l.bias == nil || n.Operand(2) != nil {
			return false
		}
	} else if bias := n.Operand(2); bias != nil {
		l.bias = paramOf(bias)
		if l.bias == nil {
			return false
		}
	}

	l.op, l.product, l.weight = n.Op, n, n.Operand(1).Param()
	switch n.Op {
	case graph.Conv:
		w := n.Attr.(graph.Window)
		return l.weight != nil && w.Groups == 1 && graph.Size(w.Size) == 1 && graph.Size(w.Stride) == 1 && !isPadded(w)
	case graph.MatMul:
		if w := n.In[1]; w.Op == graph.Transpose && slices.Equal(w.Attr.([]int), []int{1, 0}) {
			l.op, l.weight = graph.Linear, w.In[0].Param()
		}
	case graph.Linear:
	default:
		return false
	}
	return l.weight != nil && len(l.weight.Shape) == 2 && l.mean == nil
}

// paramOf returns the parameter that n is, in any shape, or nil.
func paramOf(n *graph.Node) *graph.Param { return sourceOf(n, reshapes...).Param() }

// check returns an error unless the layer gives one vector for each image, and no other layer has its weights.
func (l *lastLayer) check(g *graph.Graph, image []int) error {
	before := upTo(g, l.product.In[0])
	for _, p := range l.params() {
		if slices.ContainsFunc(before.Nodes, func(n *graph.Node) bool { return n.Param() == p }) {
			return fmt.Errorf("an earlier layer has %s too", p.Name)
		}
	}

	nodes := []*graph.Node{g.Outputs[0].Node, l.product, l.sum, l.softmax}
	if l.sum != nil {
		nodes = append(nodes, l.sum.In...)
	}
	shapes, err := shapesOf(g, image, nodes...)
	if err != nil {
		return err
	}
	out := shapes[g.Outputs[0].Node]
	if out[1] != l.classes() || l.mean == nil && graph.Size(shapes[l.product]) != graph.Size(out) {
		return fmt.Errorf("it gives shape %v, and the model %v", shapes[l.product], out)
	}
	if l.sum != nil && !l.addsToEachClass(shapes) {
		return fmt.Errorf("%s is not a bias for each class", l.bias.Name)
	}
	if l.softmax != nil && sizeAlong(shapes[l.softmax], l.softmax.Attr.(int)) != l.classes() {
		return errors.New("the softmax after it is not over its classes")
	}
	return nil
}

// addsToEachClass reports whether sum's bias broadcasts along the axis of the classes.
func (l *lastLayer) addsToEachClass(shapes map[*graph.Node][]int) bool {
	sum := shapes[l.sum]
	if graph.Size(l.bias.Shape) != l.classes() || graph.Size(sum) != graph.Size(shapes[l.product]) {
		return false
	}
	bias := shapes[l.sum.In[slices.IndexFunc(l.sum.In, func(n *graph.Node) bool { return paramOf(n) == l.bias })]]
	axis := len(sum) - len(bias) + slices.Index(bias, l.classes())
	return l.mean == nil || axis == 1
}

// sizeAlong returns the size of an axis, which may count from the end.
func sizeAlong(shape []int, axis int) int { return shape[(axis+len(shape))%len(shape)] }

// upTo returns the part of g that computes some of its nodes. It shares the nodes, and has all the parameters.
func upTo(g *graph.Graph, nodes ...*graph.Node) *graph.Graph {
	part := &graph.Graph{Nodes: slices.Clone(g.Nodes), Inputs: g.Inputs, Params: g.Params}
	for _, n := range nodes {
		part.Outputs = append(part.Outputs, graph.Port{Node: n})
	}
	part.Prune()
	return part
}

// shapesOf returns the shapes that some nodes have for one image. It passes over any that are nil.
func shapesOf(g *graph.Graph, image []int, nodes ...*graph.Node) (map[*graph.Node][]int, error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *graph.Node) bool { return n == nil })
	in := g.Inputs[0]
	fixed, err := passes.Specialize(upTo(g, nodes...), map[string][]int{in.Name: append([]int{1}, image...)}, nil)
	if err != nil {
		return nil, err
	}
	shapes := map[*graph.Node][]int{}
	for i, n := range nodes {
		shapes[n] = fixed.Outputs[i].Node.Shape
	}
	return shapes, nil
}

// classAxis returns the axis of the weight that has an entry for each class. The other of its first two has features.
func (l *lastLayer) classAxis() int {
	if l.op == graph.MatMul {
		return 1
	}
	return 0
}

func (l *lastLayer) classes() int { return l.weight.Shape[l.classAxis()] }

func (l *lastLayer) features() int { return l.weight.Shape[1-l.classAxis()] }

func (l *lastLayer) params() []*graph.Param {
	if l.bias == nil {
		return []*graph.Param{l.weight}
	}
	return []*graph.Param{l.weight, l.bias}
}

// LastLayer returns the names, as in Net.Weights, of the last layer's weight and of its bias, if it has one.
//
// That is the linear layer or the 1×1 convolution that gives a classifier's scores. Only a mean over the pixels,
// changes of shape, dropout, a temperature, and a softmax or its logarithm may follow it.
// Otherwise the error is [ErrNoLastLayer].
func (m *Model) LastLayer() ([]string, error) {
	l, err := m.lastLayer()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, p := range l.params() {
		names = append(names, p.Name)
	}
	return names, nil
}
