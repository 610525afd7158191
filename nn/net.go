package nn

import (
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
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

// A Net is a traced model and its weights. Any number of its plans may run at once, but not while the weights change:
// in SetWeights, in an Update, or in a Backward through a batch norm that is not frozen.
type Net struct {
	graph    *graph.Graph
	layers   []*layerParams // in order of first use, and then those that Forward does not use
	params   []*graph.Param // of all layers, in that order
	seed     uint64
	device   Device            // nil means the CPU
	executor executor.Executor // holds the weights' values

	// inference returns the program for inference. It is always the same one, so a device need compile it only once.
	inference func() *graph.Graph
}

// New traces a model, and draws its weights from the distributions that PyTorch uses.
// If a shape does not fit, the error names the layer.
func New(m Module, c Config) (*Net, error) {
	t, err := traceModel(m, c.Input)
	if err != nil {
		return nil, err
	}

	n := &Net{graph: &t.graph, layers: t.used, seed: c.Seed, inference: sync.OnceValue(t.graph.Inference)}
	for _, l := range n.layers {
		for i := range l.weights {
			n.params = append(n.params, &l.weights[i].Param)
		}
	}
	n.executor, err = newExecutor(nil, n.params)
	if err != nil {
		return nil, err
	}

	if c.Weights != nil {
		err = n.SetWeights(c.Weights)
	} else {
		err = n.initWeights()
	}
	if err != nil {
		return nil, err
	}
	return n, nil
}

// initWeights gives every weight its initial values.
func (n *Net) initWeights() error {
	for _, l := range n.layers {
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
			values[i] = float32(r.NormFloat64() * w.deviation)
		} else {
			values[i] = float32(w.constant + (2*r.Float64()-1)*w.bound)
		}
	}
	return values
}

// Input returns the shape of one row of input.
func (n *Net) Input() []int { return slices.Clone(n.graph.Nodes[0].Shape) }

// Output returns the shape of one row of output.
func (n *Net) Output() []int { return slices.Clone(n.graph.Output.Shape) }
