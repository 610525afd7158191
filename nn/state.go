package nn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// stateArrays returns PyTorch's names for what an optimizer keeps of each weight.
func stateArrays(adam bool) []string {
	if adam {
		return []string{"exp_avg", "exp_avg_sq"}
	}
	return []string{"momentum_buffer"}
}

// State returns a copy of what the plan keeps between steps: the counts "steps" and "rows", and the optimizer's
// arrays under names such as "momentum_buffer.fc.weight".
func (p *Training) State() (map[string]tensor.Tensor, error) {
	if p.compiled == nil {
		return nil, errClosed
	}
	state := map[string]tensor.Tensor{
		"steps": tensor.Scalar(int64(p.steps)),
		"rows":  tensor.Scalar(int64(p.rowsSeen)),
	}
	for i, array := range stateArrays(p.adam) {
		all, err := readTensors(p.trained, func(param *graph.Param, dst []float32) error {
			return p.compiled.State(param, i, dst)
		})
		if err != nil {
			return nil, err
		}
		for name, t := range all {
			state[array+"."+name] = t
		}
	}
	return state, nil
}

// SetState continues from the State of a plan that trained the same weights. If it does not fit, nothing changes.
func (p *Training) SetState(state map[string]tensor.Tensor) error {
	if p.compiled == nil {
		return errClosed
	}
	adam := isAdamState(state)
	if err := p.checkState(state, adam); err != nil {
		return err
	}
	for i, array := range stateArrays(adam) {
		for _, param := range p.trained {
			values := float32s(state[array+"."+param.Name])
			if err := p.compiled.SetState(param, i, values); err != nil {
				return err
			}
		}
	}
	p.steps = int(scalarCount(state["steps"]))
	p.rowsSeen = int(scalarCount(state["rows"]))
	p.adam = adam
	return nil
}

// isAdamState reports whether a state has AdamW's arrays.
func isAdamState(state map[string]tensor.Tensor) bool {
	for name := range state {
		if strings.HasPrefix(name, stateArrays(true)[0]) {
			return true
		}
	}
	return false
}

// checkState returns an error unless a state has both counts, and the optimizer's arrays for each trained weight.
func (p *Training) checkState(state map[string]tensor.Tensor, adam bool) error {
	for _, name := range []string{"steps", "rows"} {
		if values, _ := tensor.Values[int64](state[name]); len(values) != 1 || values[0] < 0 {
			return fmt.Errorf("the optimizer's state has no count of %s", name)
		}
	}
	for _, array := range stateArrays(adam) {
		for _, param := range p.trained {
			t := state[array+"."+param.Name]
			if t.DType() != tensor.F32 || !slices.Equal(t.Shape(), param.Shape) {
				return fmt.Errorf("the optimizer's state has no %s.%s of shape %v", array, param.Name, param.Shape)
			}
		}
	}
	return nil
}

// Statistics returns a copy of batch norm's running statistics, end to end, for ranks to share.
func (n *Net) Statistics() (all []float32, err error) {
	for _, p := range n.graph.Params {
		if p.Role != graph.Running {
			continue
		}
		start := len(all)
		all = append(all, make([]float32, graph.Size(p.Shape))...)
		if err := n.executor.Read(p, all[start:]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// SetStatistics copies in the Statistics of a Net of the same model.
func (n *Net) SetStatistics(all []float32) error {
	own, err := n.Statistics()
	if err != nil {
		return err
	}
	if len(own) != len(all) {
		return fmt.Errorf("expected %d running statistics, found %d", len(own), len(all))
	}

	for _, p := range n.graph.Params {
		if p.Role != graph.Running {
			continue
		}
		size := graph.Size(p.Shape)
		if err := n.executor.Write(p, all[:size]); err != nil {
			return err
		}
		all = all[size:]
	}
	return nil
}
