package lower

import (
	"errors"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
)

// mostIdle is how many inferences a model keeps that no plan uses.
const mostIdle = 4

// An inference is a program that all plans with one key share, and that outlives them: a trainer makes a plan for each
// validation, and a server one for each worker. They take turns to compute, and copy their batches meanwhile.
type inference struct {
	key   inferenceKey
	plans int // that are open; the model's mutex guards it

	mu      sync.Mutex // held for each run
	program program
	ports
}

type inferenceKey struct {
	program *graph.Graph
	maxRows int
}

// ports holds an array for each input and output of a program. One that gathers has a last output for badIndex.
type ports struct{ inputs, outputs []*array }

// alike returns empty arrays with the same shapes.
func (p ports) alike() ports {
	like := func(all []*array) (others []*array) {
		for _, a := range all {
			others = append(others, &array{device: a.device, shape: a.shape})
		}
		return others
	}
	return ports{like(p.inputs), like(p.outputs)}
}

func (p ports) free() {
	for _, a := range slices.Concat(p.inputs, p.outputs) {
		a.free()
	}
}

// compileInference returns a plan for a graph and a largest batch, whose program it compiles on first use.
func (m *model) compileInference(g *graph.Graph, maxRows int) (*inferencePlan, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := inferenceKey{g, maxRows}
	i := slices.IndexFunc(m.inferences, func(s *inference) bool { return s.key == key })
	if i < 0 {
		s, err := m.newInference(key)
		if err != nil {
			return nil, err
		}
		i = len(m.inferences)
		m.inferences = append(m.inferences, s)
	}
	s := m.inferences[i]
	s.plans++
	return &inferencePlan{model: m, shared: s, ports: s.alike()}, nil
}

func (m *model) newInference(key inferenceKey) (s *inference, err error) {
	s = &inference{key: key}
	s.program, err = m.build(func(b *builder) {
		l := &lowering{builder: b, weights: m.weights, inputs: map[*graph.Node]*array{}, maxRows: key.maxRows}
		for _, port := range key.program.Inputs {
			l.inputs[port.Node] = m.array(deviceTypes[port.Node.DType], l.dimsOf(port.Node)...)
			s.inputs = append(s.inputs, l.inputs[port.Node])
		}
		l.lowerAll(key.program.Nodes)

		output := func(v *value) {
			a := &array{device: m.device, shape: v.shape}
			b.write(a, v)
			s.outputs = append(s.outputs, a)
		}
		for _, port := range key.program.Outputs {
			output(l.valueOf(port.Node).stretch(batchOf(key.maxRows, port.Node)))
		}
		if l.badIndex != nil {
			output(l.badIndex)
		}
	})
	return s, err
}

// release notes that a plan has closed, and frees the inference that has been idle longest, if too many are.
func (m *model) release(s *inference) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.plans--
	m.inferences = append(slices.DeleteFunc(m.inferences, func(other *inference) bool { return other == s }), s)

	idle := 0
	for i, other := range slices.Backward(m.inferences) {
		if other.plans > 0 {
			continue
		}
		idle++
		if idle > mostIdle {
			other.program.close()
			m.inferences = slices.Delete(m.inferences, i, i+1)
			return
		}
	}
}

// run moves the buffers of a plan's inputs to the program, and the program's results to the plan's outputs.
func (s *inference) run(p ports) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.free()
	for i, a := range p.inputs {
		s.inputs[i].set(a.take())
	}
	err := s.program.run()
	for i, a := range p.outputs {
		a.set(s.outputs[i].take())
	}
	return err
}

// An inferencePlan has arrays of its own, so it can upload and download while another plan computes.
type inferencePlan struct {
	model  *model
	shared *inference
	ports
	host padBuffer[byte] // for a batch with its rows of padding
}

func (p *inferencePlan) Run(b executor.Batch) (none executor.Totals, err error) {
	if b.Rows == 0 {
		return none, nil
	}
	defer p.free()
	for i, a := range p.inputs {
		if err := a.upload(flat(a.shape.DType, p.host.extend(b.Inputs[i], a.bytes()))); err != nil {
			return none, err
		}
	}
	if err := p.shared.run(p.ports); err != nil {
		return none, err
	}

	for i, a := range p.outputs {
		padded := p.host.extend(nil, a.bytes())
		if err := a.device.wrapError(a.buffer.ToFlatData(flat(a.shape.DType, padded))); err != nil {
			return none, err
		}
		rows := padded[:len(padded)/p.shared.key.maxRows*b.Rows]
		if i < len(b.Outputs) {
			copy(b.Outputs[i], rows)
		} else if slices.Max(executor.Floats(rows)) > 0 {
			return none, graph.ErrIndex
		}
	}
	return none, nil
}

// Bytes counts only the host's memory. The backend takes the device's as it runs.
func (p *inferencePlan) Bytes() int { return cap(p.host) }

func (p *inferencePlan) Close() { p.model.release(p.shared) }

var errInference = errors.New("a plan for inference has no gradients and no optimizer")

func (*inferencePlan) Gradient(*graph.Param, []float32) error      { return errInference }
func (*inferencePlan) Update(update.Rule) error                    { return errInference }
func (*inferencePlan) State(*graph.Param, int, []float32) error    { return errInference }
func (*inferencePlan) SetState(*graph.Param, int, []float32) error { return errInference }
func (*inferencePlan) Profile() []executor.Timing                  { return nil }
