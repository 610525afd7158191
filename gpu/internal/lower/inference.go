package lower

import (
	"errors"
	"sync"

	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
)

// An inference is a program that all plans with one key share, and that outlives them: a trainer makes a plan for each
// validation, and a server one for each worker. They take turns to compute, and copy their batches meanwhile.
type inference struct {
	mu            sync.Mutex // held for each run
	program       program
	input, output *array
}

type inferenceKey struct {
	program *graph.Graph
	maxRows int
}

func (m *model) compileInference(g *graph.Graph, maxRows int) (*inferencePlan, error) {
	shared, err := m.sharedInference(g, maxRows)
	if err != nil {
		return nil, err
	}
	return &inferencePlan{
		shared:  shared,
		input:   m.array(dtypes.Float32, batchOf(maxRows, g.Nodes[0])...),
		output:  m.array(dtypes.Float32, batchOf(maxRows, g.Output)...),
		results: make([]float32, shared.output.shape.Size()),
		rowSize: graph.Size(g.Output.Shape),
	}, nil
}

// sharedInference returns the inference for a graph and a largest batch, which it compiles on first use.
func (m *model) sharedInference(g *graph.Graph, maxRows int) (*inference, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := inferenceKey{g, maxRows}
	if shared := m.inferences[key]; shared != nil {
		return shared, nil
	}

	input := m.array(dtypes.Float32, batchOf(maxRows, g.Nodes[0])...)
	output := m.array(dtypes.Float32, batchOf(maxRows, g.Output)...)
	compiled, err := m.build(func(b *builder) {
		l := &lowering{builder: b, weights: m.weights, input: input, maxRows: maxRows}
		l.lowerAll(g.Nodes)
		b.write(output, l.values[g.Output])
	})
	if err != nil {
		return nil, err
	}
	m.inferences[key] = &inference{program: compiled, input: input, output: output}
	return m.inferences[key], nil
}

// run moves the input's buffer to the program, and the program's result to the output.
func (s *inference) run(output, input *array) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.input.set(input.take())
	defer s.input.free()
	err := s.program.run()
	output.set(s.output.take())
	return err
}

// An inferencePlan has arrays of its own, so it can upload and download while another plan computes.
type inferencePlan struct {
	shared        *inference
	input, output *array
	padding       padBuffer[float32]
	results       []float32 // the output on the host, with its rows of padding
	rowSize       int       // of the output
}

func (p *inferencePlan) Run(b executor.Batch) (none executor.Totals, err error) {
	if b.Rows == 0 {
		return none, nil
	}
	if err := p.input.upload(p.padding.extend(b.Input, p.input.shape.Size())); err != nil {
		return none, err
	}
	if err := p.shared.run(p.output, p.input); err != nil {
		return none, err
	}
	defer p.output.free()
	if err := p.output.download(p.results); err != nil {
		return none, err
	}
	copy(b.Output, p.results[:b.Rows*p.rowSize])
	return none, nil
}

var errInference = errors.New("a plan for inference has no gradients and no optimizer")

func (*inferencePlan) Gradient(*graph.Param, []float32) error      { return errInference }
func (*inferencePlan) Update(update.Rule) error                    { return errInference }
func (*inferencePlan) State(*graph.Param, int, []float32) error    { return errInference }
func (*inferencePlan) SetState(*graph.Param, int, []float32) error { return errInference }
func (*inferencePlan) Profile() []executor.Timing                  { return nil }
func (*inferencePlan) Close()                                      {}
