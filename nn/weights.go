package nn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// Weights returns a copy of the weights, with the names and layouts of a PyTorch state dict.
// They are float32, but for each batch norm's num_batches_tracked.
func (n *Net) Weights() (map[string]tensor.Tensor, error) {
	all, err := readTensors(n.graph.Params, n.executor.Read)
	if err != nil {
		return nil, err
	}
	for name, count := range n.batches {
		all[name] = tensor.Scalar(count)
	}
	return all, nil
}

// counterName returns the name that a state dict has for a batch norm's count of batches, if p is its running mean.
func counterName(p *graph.Param) (string, bool) {
	layer, ok := strings.CutSuffix(p.Name, "running_mean")
	return layer + "num_batches_tracked", ok && p.Role == graph.Running
}

// readTensors calls read for each parameter, and returns the results by name.
func readTensors(params []*graph.Param, read func(*graph.Param, []float32) error) (map[string]tensor.Tensor, error) {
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
	if err := checkWeights(n.graph.Params, weights); err != nil {
		return err
	}
	return n.writeWeights(weights, func(tensor.Tensor) {})
}

// writeWeights copies in a state dict that has been checked. It passes each weight to copied once it is done with it.
func (n *Net) writeWeights(weights map[string]tensor.Tensor, copied func(tensor.Tensor)) error {
	for _, p := range n.graph.Params {
		if err := n.executor.Write(p, float32s(weights[p.Name])); err != nil {
			return err
		}
		copied(weights[p.Name])
	}
	for name := range n.batches {
		n.batches[name] = scalarCount(weights[name])
	}
	return nil
}

// copyWeights copies in the parameters of a Net that has only some of n's.
func (n *Net) copyWeights(part *Net) error {
	weights, err := readTensors(part.graph.Params, part.executor.Read)
	if err != nil {
		return err
	}
	shared := slices.DeleteFunc(slices.Clone(n.graph.Params), func(p *graph.Param) bool {
		_, ok := weights[p.Name]
		return !ok
	})
	if err := checkWeights(shared, weights); err != nil {
		return err
	}
	for _, p := range shared {
		if err := n.executor.Write(p, float32s(weights[p.Name])); err != nil {
			return err
		}
	}
	return nil
}

// checkWeights returns an error unless a state dict fits some parameters exactly.
func checkWeights(params []*graph.Param, weights map[string]tensor.Tensor) error {
	floats := []tensor.DType{tensor.F16, tensor.BF16, tensor.F32, tensor.F64}
	var missing, misshapen []string
	unexpected := maps.Clone(weights)
	for _, p := range params {
		if counter, ok := counterName(p); ok {
			delete(unexpected, counter)
		}
		t, ok := unexpected[p.Name]
		delete(unexpected, p.Name)
		if !ok {
			missing = append(missing, p.Name)
		} else if !slices.Contains(floats, t.DType()) || !slices.Equal(t.Shape(), p.Shape) {
			misshapen = append(misshapen, fmt.Sprintf("%s (expected float32%v, found %v)", p.Name, p.Shape, t))
		}
	}

	var problems []string
	report := func(kind string, names []string) {
		if len(names) > 0 {
			problems = append(problems, kind+" "+shortList(names))
		}
	}
	report("missing", missing)
	report("unexpected", slices.Sorted(maps.Keys(unexpected)))
	report("misshapen", misshapen)
	if len(problems) > 0 {
		return fmt.Errorf("the weights do not fit the model: %s", strings.Join(problems, "; "))
	}
	return nil
}

// scalarCount returns the number in a tensor of one int64, or else 0.
func scalarCount(t tensor.Tensor) int64 {
	if values, _ := tensor.Values[int64](t); len(values) == 1 {
		return values[0]
	}
	return 0
}

// shortList joins the first few names, and counts the rest.
func shortList(names []string) string {
	const shown = 8
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// float32s converts the values of t. It returns nil unless t is of a floating-point type.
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
