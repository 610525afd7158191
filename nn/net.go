package nn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Config says how to make a Net.
type Config struct {
	Input []int  // the shape of one row of input, such as {1, 28, 28}
	Seed  uint64 // with a weight's name, it fixes the weight's first values

	// Weights, if not nil, takes the place of random ones, as if by [Net.SetWeights].
	Weights map[string]tensor.Tensor
}

// A Net is a traced model and its weights. Any number of its plans may run at once,
// but not while the weights change: in SetWeights, in an Update, or in a Backward through a batch norm that is not frozen.
type Net struct {
	graph    *graph.Graph
	layers   []*layerParams
	params   []*graph.Param
	seed     uint64
	device   Device
	executor executor.Executor

	inference func() *graph.Graph // always the same program, so that a device need compile it only once
}

// New traces a model, and draws its weights from the distributions that PyTorch uses.
// If a shape does not fit, the error names the layer.
func New(m Module, c Config) (*Net, error) {
	t, err := traceModel(m, c.Input)
	if err != nil {
		return nil, err
	}
	n := &Net{graph: &t.graph, layers: t.used, seed: c.Seed, inference: sync.OnceValue(t.graph.Inference)}
	var weights []*weight
	for _, l := range t.used {
		for i := range l.weights {
			n.params, weights = append(n.params, &l.weights[i].Param), append(weights, &l.weights[i])
		}
	}
	if n.executor, err = newExecutor(nil, n.params); err != nil {
		return nil, err
	}
	if c.Weights != nil {
		err = n.SetWeights(c.Weights)
	} else {
		for _, w := range weights {
			err = cmp.Or(err, n.executor.Write(&w.Param, w.draw(c.Seed)))
		}
	}
	if err != nil {
		return nil, err
	}
	return n, nil
}

func (w *weight) draw(seed uint64) []float32 {
	values, r := make([]float32, graph.Size(w.Shape)), mix.Rand(seed, w.Name)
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

// Weights returns a copy of the weights, with the names and layouts of a PyTorch state dict.
// They are float32, but for each batch norm's num_batches_tracked.
func (n *Net) Weights() (map[string]tensor.Tensor, error) {
	all, err := copyOut(n.params, n.executor.Read)
	for _, l := range n.layers {
		if name := l.counter(); name != "" && err == nil {
			all[name] = tensor.Scalar(l.batches)
		}
	}
	return all, err
}

func copyOut(params []*graph.Param, read func(*graph.Param, []float32) error) (map[string]tensor.Tensor, error) {
	all := make(map[string]tensor.Tensor, len(params))
	for _, p := range params {
		values := make([]float32, graph.Size(p.Shape))
		if err := read(p, values); err != nil {
			return nil, err
		}
		all[p.Name] = tensor.Of(values, p.Shape...)
	}
	return all, nil
}

// SetWeights copies in a state dict of any floating-point type. Unless it has exactly the Net's names and
// shapes, nothing changes, and the error lists the names that are missing, unexpected or misshapen.
// As in PyTorch, num_batches_tracked may be left out.
func (n *Net) SetWeights(weights map[string]tensor.Tensor) error {
	var missing, misshapen []string
	left, values := maps.Clone(weights), make([][]float32, len(n.params))
	for i, p := range n.params {
		t, ok := left[p.Name]
		delete(left, p.Name)
		if !ok {
			missing = append(missing, p.Name)
		} else if values[i] = float32s(t); values[i] == nil || !slices.Equal(t.Shape(), p.Shape) {
			misshapen = append(misshapen, fmt.Sprintf("%s (expected float32%v, found %v)", p.Name, p.Shape, t))
		}
	}
	for _, l := range n.layers {
		if name := l.counter(); name != "" {
			delete(left, name)
		}
	}
	problems := slices.Concat(list("missing", missing), list("unexpected", slices.Sorted(maps.Keys(left))), list("misshapen", misshapen))
	if len(problems) > 0 {
		return fmt.Errorf("the weights do not fit the model: %s", strings.Join(problems, "; "))
	}
	for i, p := range n.params {
		if err := n.executor.Write(p, values[i]); err != nil {
			return err
		}
	}
	for _, l := range n.layers {
		l.batches = count(weights[l.counter()])
	}
	return nil
}

// count returns the number in a tensor of one element, or else 0.
func count(t tensor.Tensor) int64 {
	if values, _ := tensor.Values[int64](t); len(values) == 1 {
		return values[0]
	}
	return 0
}

// list describes some names in one short phrase, if there are any.
func list(kind string, names []string) []string {
	const most = 8
	if len(names) == 0 {
		return nil
	}
	phrase := kind + " " + strings.Join(names[:min(most, len(names))], ", ")
	if len(names) > most {
		phrase += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return []string{phrase}
}

// float32s returns nil unless t is of a floating-point type.
func float32s(t tensor.Tensor) []float32 {
	switch t.DType() {
	case tensor.F16:
		return convert(t, tensor.Float16.Float32)
	case tensor.BF16:
		return convert(t, tensor.BFloat16.Float32)
	case tensor.F64:
		return convert(t, func(v float64) float32 { return float32(v) })
	}
	values, _ := tensor.Values[float32](t)
	return values
}

func convert[T tensor.Element](t tensor.Tensor, f func(T) float32) []float32 {
	from, _ := tensor.Values[T](t)
	to := make([]float32, len(from))
	for i, v := range from {
		to[i] = f(v)
	}
	return to
}
