package nn

import (
	"github.com/gaggle-ml/gaggle/internal/engine/cpu"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A Device is a GPU, from package github.com/gaggle-ml/gaggle/gpu. Nil means the CPU.
type Device = executor.Device

// Device returns where the Net keeps its weights and runs its plans. A new Net is on the CPU.
func (n *Net) Device() Device { return n.device }

// MoveTo moves the weights to a device, on which all later plans run. Close any earlier plans first: they
// stay on the old device, with the old weights. If it fails, nothing changes.
func (n *Net) MoveTo(d Device) error {
	if d == n.device {
		return nil
	}
	to, err := newExecutor(d, n.params)
	if err != nil {
		return err
	}
	for _, p := range n.params {
		values := make([]float32, graph.Size(p.Shape))
		if err := n.executor.Read(p, values); err != nil {
			return err
		}
		if err := to.Write(p, values); err != nil {
			return err
		}
	}
	n.device, n.executor = d, to
	return nil
}

// newExecutor returns an executor on d, or on the CPU if d is nil.
func newExecutor(d Device, params []*graph.Param) (executor.Executor, error) {
	if d != nil {
		return d.NewExecutor(params)
	}
	set, err := kernel.Select()
	if err != nil {
		return nil, err
	}
	return cpu.New(set, params)
}
