// Package lower runs programs on a backend of github.com/gomlx/compute: XLA on a GPU or, in tests, XLA on the
// CPU or plain Go.
//
// A backend compiles for fixed shapes, and slowly. So a plan is compiled once, for its largest batch, and fills a
// smaller one with rows of zeros, the padding, which adds nothing to any loss, statistic or gradient.
// Arrays keep PyTorch's layouts, and the backend picks its own.
package lower

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gomlx/compute"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A device implements [executor.Device].
type device struct {
	backend compute.Backend
	name    string
}

// NewDevice returns the first device of a backend.
func NewDevice(backend compute.Backend, name string) executor.Device { return &device{backend, name} }

func (d *device) String() string { return d.name }

// A model is the executor of one net. The garbage collector frees what it holds on the device.
type model struct {
	*device
	params  []*graph.Param
	weights arrays

	mu         sync.Mutex   // guards inferences
	inferences []*inference // the last to be released is last
}

func (d *device) NewExecutor(params []*graph.Param) (executor.Executor, error) {
	return &model{device: d, params: params, weights: d.arraysLike(params)}, nil
}

func (m *model) Read(p *graph.Param, dst []float32) error { return m.weights[p].download(dst) }

func (m *model) Write(p *graph.Param, src []float32) error { return m.weights[p].upload(src) }

func (m *model) Compile(program *graph.Graph, c executor.Config) (p executor.Plan, err error) {
	if c.Profile {
		return nil, errors.New("only the CPU can time each layer, since a GPU runs them fused")
	}
	if err := checkProgram(program); err != nil {
		return nil, err
	}
	if program.Outputs == nil {
		p, err = m.compileTraining(program, c)
	} else {
		p, err = m.compileInference(program, c.MaxRows)
	}
	if err != nil {
		return nil, fmt.Errorf("compiling for a batch of %d: %w", c.MaxRows, err)
	}
	return p, nil
}
