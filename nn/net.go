package nn

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Config says how to make a Net.
type Config struct {
	Input []int  // the shape of one row of input, such as {1, 28, 28}
	Seed  uint64 // with a weight's name, it fixes the weight's initial values

	// Weights, if not nil, takes the place of random ones, as if by [Net.SetWeights].
	Weights map[string]tensor.Tensor
}

// A Net is a model and its weights: a traced one, or one that package onnx has read. Any number of its plans may run
// at once, but not while the weights change: in SetWeights, in an Update, or in a Backward through a batch norm that
// is not frozen.
type Net struct {
	*store
	graph *graph.Graph
	input []int // the shape of one row of the first input, for Inference and Training

	oneRow func() (*graph.Graph, error) // the graph at a batch of one such row
	// inference returns the program for such rows. It is always the same one, so a device need compile it only once.
	inference func() (*graph.Graph, error)
	batched   func() bool // whether rows are proven independent
}

// A store holds the values of a graph's parameters.
type store struct {
	params   []*graph.Param   // a Net that shares the store may have only some
	batches  map[string]int64 // how many each batch norm has been trained on, by the name of PyTorch's counter
	seed     uint64
	device   Device // nil means the CPU
	executor executor.Executor
}

// New traces a model, and draws its weights from the distributions that PyTorch uses.
// If a shape does not fit, the error names the layer.
func New(m Module, c Config) (*Net, error) {
	t, err := traceModel(m, c.Input)
	if err != nil {
		return nil, err
	}
	if c.Weights != nil { // before any memory is taken for them
		if err := checkWeights(t.builder.Params, c.Weights); err != nil {
			return nil, err
		}
	}
	n, err := newNet(&t.builder.Graph, c.Seed)
	if err != nil {
		return nil, err
	}
	n.batched = func() bool { return true } // no method of Value reaches the batch's axis

	if c.Weights != nil {
		err = n.writeWeights(c.Weights, func(tensor.Tensor) {})
	} else {
		err = n.initWeights(t.used)
	}
	if err != nil {
		return nil, err
	}
	return n, nil
}

// newNet returns a Net whose weights are zero.
func newNet(g *graph.Graph, seed uint64) (*Net, error) {
	e, err := newExecutor(nil, g.Params)
	if err != nil {
		return nil, err
	}
	s := &store{params: g.Params, batches: map[string]int64{}, seed: seed, executor: e}
	for _, p := range g.Params {
		if name, ok := counterName(p); ok {
			s.batches[name] = 0
		}
	}
	return s.netOf(g), nil
}

// netOf returns a Net that runs a graph on the store's weights.
func (s *store) netOf(g *graph.Graph) *Net {
	n := &Net{store: s, graph: g, batched: sync.OnceValue(func() bool { return passes.Batched(g, nil) })}
	n.setInput(rowShape(g.Inputs))
	return n
}

// rowShape returns the shape of the first of some ports, without its first axis.
func rowShape(ports []graph.Port) []int {
	if len(ports) == 0 || len(ports[0].Node.Shape) == 0 {
		return nil
	}
	return slices.Clone(ports[0].Node.Shape[1:])
}

func (n *Net) setInput(shape []int) {
	n.input = shape
	n.oneRow = sync.OnceValues(n.specialize)
	n.inference = sync.OnceValues(func() (*graph.Graph, error) {
		g, err := n.oneRow()
		if err != nil {
			return nil, err
		}
		return passes.Inference(g)
	})
}

// specialize returns the graph at a batch of one, or an error unless it turns a row of float32s into another.
func (n *Net) specialize() (*graph.Graph, error) {
	in, out := n.graph.Inputs, n.graph.Outputs
	if len(in) != 1 || len(out) != 1 || in[0].Node.DType != tensor.F32 || out[0].Node.DType != tensor.F32 {
		return nil, errors.New("the network has not one input and one output of float32, so only a Runner runs it")
	}
	if !graph.Known(n.input) || graph.Size(n.input) == 0 {
		return nil, fmt.Errorf("the network takes rows of shape %v: WithInput fixes the free sizes", n.input)
	}
	shapes := map[string][]int{in[0].Name: append([]int{1}, n.input...)}
	if err := n.checkShapes(shapes, false); err != nil {
		return nil, err
	}
	g, err := passes.Specialize(n.graph, shapes, nil)
	if err != nil {
		return nil, err
	}
	if shape := g.Outputs[0].Node.Shape; len(shape) == 0 || shape[0] != 1 {
		return nil, fmt.Errorf("the network gives shape %v for one row, so only a Runner runs it", shape)
	}
	return g, nil
}

// WithInput returns a Net that shares n's weights, and whose [Net.Inference] and [Net.Training] take rows of the given
// shape. They need that of a Net with free sizes, such as an image's. Its Signature and its Runners stay free.
func (n *Net) WithInput(shape []int) (*Net, error) {
	fixed := *n
	fixed.setInput(slices.Clone(shape))
	if _, err := fixed.inference(); err != nil {
		return nil, err
	}
	return &fixed, nil
}

// initWeights gives every weight its initial values.
func (n *Net) initWeights(layers []*layerParams) error {
	for _, l := range layers {
		for i := range l.weights {
			w := &l.weights[i]
			if err := n.executor.Write(&w.Param, w.initialValues(n.seed)); err != nil {
				return err
			}
		}
	}
	return nil
}

// initialValues draws from a generator of the weight's own, so that its values do not depend on the other layers.
func (w *weight) initialValues(seed uint64) []float32 {
	r := mix.Rand(seed, w.Name)
	values := make([]float32, graph.Size(w.Shape))
	for i := range values {
		if w.deviation > 0 {
			values[i] = float32(w.constant + float64(r.NormFloat64()*w.deviation))
		} else {
			values[i] = float32(w.constant + (2*r.Float64()-1)*w.bound)
		}
	}
	return values
}

// Input returns the shape of one row of the first input. A free size is -1.
func (n *Net) Input() []int { return slices.Clone(n.input) }

// Output returns the shape of one row of the first output. A free size is -1.
func (n *Net) Output() []int {
	g, err := n.oneRow()
	if err != nil {
		g = n.graph // whose sizes may be only what a file declares
	}
	return rowShape(g.Outputs)
}
