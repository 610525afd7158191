// Package qdq rewrites a float graph as one that quantizes and dequantizes around its layers, which the engine then
// runs in integers. It works on the graph from before any pass, so sizes that were free stay free.
package qdq

import (
	"errors"
	"iter"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Rows yields the inputs of one call after another. It may be ranged over several times.
type Rows = iter.Seq2[map[string]tensor.Tensor, error]

// A Quantizer holds a calibrated float graph, from which it builds networks with any of the layers in 8 bits.
type Quantizer struct {
	graph   *graph.Graph             // gives the source's answers; each layer has a weight and a bias of its own
	weights map[string]tensor.Tensor // of its Params
	net     *nn.Net                  // of those two
	layers  []*graph.Node            // what can be quantized, in order
	users   map[*graph.Node][]*graph.Node
	normed  bool // the graph has layer norms, so its residual stream needs more than 8 bits
	stats   map[*graph.Node]*stats
}

// New folds a network's batch norms and scales into its layers, and calibrates it. The network is left alone.
func New(net *nn.Net, rows Rows, threads int) (*Quantizer, error) {
	weights, err := net.Weights()
	if err != nil {
		return nil, err
	}
	g := link.Graph(net)
	q := &Quantizer{weights: weights, normed: slices.ContainsFunc(g.Nodes, isLayerNorm)}
	if err := q.fold(g); err != nil {
		return nil, err
	}
	if len(q.layers) == 0 {
		return nil, errors.New("the model has no convolution, linear layer or embedding table of float32 to quantize")
	}
	if err := q.observe(rows, threads); err != nil {
		return nil, err
	}
	if q.equalize(false) {
		if err := q.observe(rows, threads); err != nil {
			return nil, err
		}
	}
	return q, nil
}

// Refine equalizes the values for which that takes an extra step when the network runs, and reports if there were any.
func (q *Quantizer) Refine(rows Rows, threads int) (bool, error) {
	if !q.equalize(true) {
		return false, nil
	}
	return true, q.observe(rows, threads)
}

// Layers names what can be quantized. The other methods know a layer by its index here.
func (q *Quantizer) Layers() []string {
	names := make([]string, len(q.layers))
	for i, n := range q.layers {
		names[i] = n.Name
	}
	return names
}

// isLayerNorm also knows the subtraction of a mean that exporters begin one with.
func isLayerNorm(n *graph.Node) bool {
	return n.Op == graph.LayerNorm || n.Op == graph.Sub && n.In[1].Op == graph.ReduceMean
}

// isProduct reports whether n is a layer that has integer kernels. Any other only stores its weight in 8 bits.
func isProduct(n *graph.Node) bool { return n.Op == graph.Linear || n.Op == graph.Conv }

// weightOperand returns which of a layer's operands is its weight.
func weightOperand(layer *graph.Node) int {
	if layer.Op == graph.Gather {
		return 0
	}
	return 1
}

// isDepthwise reports whether n is a convolution with one filter for each channel.
func isDepthwise(n *graph.Node) bool {
	return n.Op == graph.Conv && n.In[1].Shape[1] == 1 && n.Attr.(graph.Window).Groups > 1
}

// values returns the elements of a parameter of the float graph, which the caller may change.
func (q *Quantizer) values(n *graph.Node) []float32 { return floats(q.weights[n.Param().Name]) }

func floats(t tensor.Tensor) []float32 {
	values, _ := tensor.Values[float32](t) // nil for any other type
	return values
}

// addParam returns a new parameter, whose values it puts in weights.
func addParam(weights map[string]tensor.Tensor, name string, values []float32, shape ...int) *graph.Param {
	for weights[name].DType() != 0 {
		name += "_"
	}
	weights[name] = tensor.Of(values, shape...)
	return &graph.Param{Name: name, Shape: shape}
}

// newNet returns a network of a graph that was just rewritten, and those of the weights that it reads.
// It first gives the graph Params of its own, since a network marks them with their roles.
func newNet(g *graph.Graph, weights map[string]tensor.Tensor) (*nn.Net, map[string]tensor.Tensor, error) {
	used := map[string]tensor.Tensor{}
	g.Params = nil
	for _, n := range g.Nodes {
		if p := n.Param(); p != nil {
			n.Attr = &graph.Param{Name: p.Name, Shape: p.Shape}
			g.Params = append(g.Params, n.Param())
			used[p.Name] = weights[p.Name]
		}
	}
	net, err := link.NewNet(g, used)
	if err != nil {
		return nil, nil, err
	}
	return net.(*nn.Net), used, nil
}

// readers returns the nodes that read each node's elements, and not only its shape. An output counts as a nil one.
func readers(g *graph.Graph) map[*graph.Node][]*graph.Node {
	users := g.Users()
	for n, list := range users {
		users[n] = slices.DeleteFunc(list, func(user *graph.Node) bool { return user.Op == graph.Shape })
	}
	for _, p := range g.Outputs {
		users[p.Node] = append(users[p.Node], nil)
	}
	return users
}
