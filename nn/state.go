package nn

import (
	"cmp"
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
	state := map[string]tensor.Tensor{"steps": tensor.Scalar(int64(p.steps)), "rows": tensor.Scalar(int64(p.rowsSeen))}
	for i, array := range stateArrays(p.adam) {
		all, err := copyOut(p.trained, func(param *graph.Param, dst []float32) error { return p.compiled.State(param, i, dst) })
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
	adam := false
	for name := range state {
		adam = adam || strings.HasPrefix(name, stateArrays(true)[0])
	}
	if err := p.checkState(state, adam); err != nil {
		return err
	}
	for i, array := range stateArrays(adam) {
		for _, param := range p.trained {
			if err := p.compiled.SetState(param, i, float32s(state[array+"."+param.Name])); err != nil {
				return err
			}
		}
	}
	p.steps, p.rowsSeen, p.adam = int(count(state["steps"])), int(count(state["rows"])), adam
	return nil
}

func (p *Training) checkState(state map[string]tensor.Tensor, adam bool) error {
	for _, name := range []string{"steps", "rows"} {
		if values, _ := tensor.Values[int64](state[name]); len(values) != 1 || values[0] < 0 {
			return fmt.Errorf("the optimizer's state has no count of %s", name)
		}
	}
	for _, array := range stateArrays(adam) {
		for _, param := range p.trained {
			if t := state[array+"."+param.Name]; t.DType() != tensor.F32 || !slices.Equal(t.Shape(), param.Shape) {
				return fmt.Errorf("the optimizer's state has no %s.%s of shape %v", array, param.Name, param.Shape)
			}
		}
	}
	return nil
}

// Statistics returns a copy of batch norm's running statistics, end to end, for ranks to share.
func (n *Net) Statistics() (all []float32, err error) {
	for _, p := range n.params {
		if size := graph.Size(p.Shape); p.Role == graph.Running && err == nil {
			all = append(all, make([]float32, size)...)
			err = n.executor.Read(p, all[len(all)-size:])
		}
	}
	return all, err
}

// SetStatistics copies in the Statistics of a Net of the same model.
func (n *Net) SetStatistics(all []float32) error {
	if own, err := n.Statistics(); err != nil || len(own) != len(all) {
		return cmp.Or(err, fmt.Errorf("expected %d running statistics, found %d", len(own), len(all)))
	}
	for _, p := range n.params {
		if p.Role == graph.Running {
			if err := n.executor.Write(p, all[:graph.Size(p.Shape)]); err != nil {
				return err
			}
			all = all[graph.Size(p.Shape):]
		}
	}
	return nil
}
