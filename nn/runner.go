package nn

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A Runner keeps at most so many plans. It drops the older ones sooner, once they hold so many bytes together.
const (
	mostPlans     = 32
	mostPlanBytes = 256 << 20
)

// A Runner computes the outputs of any Net from named tensors. One goroutine uses it at a time.
type Runner struct {
	net         *Net
	config      PlanConfig
	shapeInputs []string      // those whose values decide a shape
	plans       []*shapedPlan // the last used is first
	closed      bool
}

// A shapedPlan is a plan for inputs of certain shapes.
type shapedPlan struct {
	plan
	key           string
	outputs       []graph.Port
	askedRows     int // the MaxBatch that it was made for; its own is less if that did not fit in memory
	constantBytes int
}

// Runner returns a runner, which compiles a plan for each new shape of input, and keeps the last few.
// If the Net is Batched, it takes any number of rows, MaxBatch at a time, or fewer if only that fits in memory.
// Close it to end its threads.
func (n *Net) Runner(c PlanConfig) (*Runner, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	return &Runner{net: n, config: c, shapeInputs: passes.ShapeInputs(n.graph)}, nil
}

// Run returns new tensors for all the outputs. It neither changes nor keeps the inputs.
func (r *Runner) Run(inputs map[string]tensor.Tensor) (map[string]tensor.Tensor, error) {
	if r.closed {
		return nil, errClosed
	}
	shapes, err := r.net.shapesOf(inputs)
	if err != nil {
		return nil, badInput(err)
	}
	rows, rowShapes := splitRows(shapes)
	batched := rows > 1 && r.net.batched()
	if err := r.net.checkShapes(shapes, batched); err != nil {
		return nil, badInput(err)
	}
	if batched {
		shapes = rowShapes
	} else {
		rows = 1
	}
	outputs, err := r.run(shapes, inputs, rows)
	if errors.Is(err, graph.ErrIndex) || errors.Is(err, ErrTooLarge) {
		return nil, badInput(err)
	}
	return outputs, err
}

// run is the part of Run for inputs that have been checked, and whose rows have the given shapes.
func (r *Runner) run(shapes map[string][]int, inputs map[string]tensor.Tensor, rows int) (
	map[string]tensor.Tensor, error,
) {
	p, err := r.planFor(shapes, inputs, rows)
	if err != nil {
		return nil, err
	}
	bytes := 0
	for _, port := range p.outputs {
		bytes += rows * port.Node.Bytes()
	}
	if err := memory.CheckLimit("the result", bytes, r.config.MaxBytes); err != nil {
		return nil, err
	}
	return p.run(r.net.graph.Inputs, inputs, rows)
}

func badInput(err error) error {
	if errors.Is(err, ErrInput) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrInput, err)
}

// splitRows returns the first size of some shapes, and the shapes at one row. It returns 0 unless they share that size.
func splitRows(shapes map[string][]int) (rows int, rowShapes map[string][]int) {
	rowShapes = map[string][]int{}
	for name, shape := range shapes {
		if len(shape) == 0 || len(rowShapes) > 0 && shape[0] != rows {
			return 0, nil
		}
		rows = shape[0]
		rowShapes[name] = append([]int{1}, shape[1:]...)
	}
	return rows, rowShapes
}

// planFor returns a plan for some rows of the given shapes, which it compiles unless it has one.
func (r *Runner) planFor(shapes map[string][]int, inputs map[string]tensor.Tensor, rows int) (*shapedPlan, error) {
	values := map[string]tensor.Tensor{}
	key := fmt.Sprint(shapes)
	for _, name := range r.shapeInputs {
		values[name] = inputs[name]
		key += string(inputs[name].Bytes())
	}
	config := r.config
	// Most shapes never come in a full batch, so a plan takes only the next power of two.
	config.MaxBatch = min(max(config.MaxBatch, 1), 1<<bits.Len(uint(rows-1)))

	if i := slices.IndexFunc(r.plans, func(p *shapedPlan) bool { return p.key == key }); i >= 0 {
		p := r.plans[i]
		r.plans = slices.Delete(r.plans, i, i+1)
		if p.askedRows >= config.MaxBatch {
			r.plans = slices.Insert(r.plans, 0, p)
			return p, nil
		}
		p.close()
	}

	p, err := r.compile(shapes, values, config)
	if err != nil {
		return nil, err
	}
	p.key = key
	r.plans = slices.Insert(r.plans, 0, p)
	r.trim()
	return p, nil
}

func (r *Runner) compile(shapes map[string][]int, values map[string]tensor.Tensor, c PlanConfig) (*shapedPlan, error) {
	g, err := passes.Specialize(r.net.graph, shapes, values)
	if err != nil {
		return nil, badInput(r.net.explain(err, shapes)) // the shapes do not fit the graph
	}
	program, err := passes.Inference(g)
	if err != nil {
		return nil, err
	}
	p := &shapedPlan{outputs: program.Outputs, askedRows: c.MaxBatch, constantBytes: r.newConstantBytes(program)}
	if err := memory.CheckLimit("what is computed from the shapes", p.constantBytes, c.MaxBytes); err != nil {
		return nil, err
	}

	for ; ; c.MaxBatch /= 2 {
		p.plan, err = r.net.compile(program, c, executor.Config{})
		if c.MaxBatch == 1 || !errors.Is(err, ErrTooLarge) {
			return p, err
		}
	}
}

// newConstantBytes returns the size of a program's values that need neither inputs nor weights, such as masks,
// beyond that of the Net's own constants.
func (r *Runner) newConstantBytes(program *graph.Graph) (bytes int) {
	varies := map[*graph.Node]bool{}
	for _, n := range program.Nodes {
		varies[n] = !n.Shared || n.Op == graph.Parameter ||
			slices.ContainsFunc(n.In, func(in *graph.Node) bool { return varies[in] })
		if !varies[n] {
			bytes += n.Bytes()
		}
		if n.Integer != nil && n.In[1].Op == graph.Transpose { // it is packed straight from the constant
			bytes -= n.In[1].Bytes()
		}
	}
	for _, n := range r.net.graph.Nodes {
		if n.Op == graph.Constant {
			bytes -= n.Bytes()
		}
	}
	return max(bytes, 0)
}

// trim closes the plans that are beyond the limits, but never the first.
func (r *Runner) trim() {
	bytes := 0
	for i, p := range r.plans {
		bytes += p.compiled.Bytes() + p.constantBytes + len(p.key)
		if i == mostPlans || i > 0 && bytes > mostPlanBytes {
			r.keep(i)
			return
		}
	}
}

// keep closes all but the first n plans.
func (r *Runner) keep(n int) {
	for _, p := range r.plans[n:] {
		p.close()
	}
	r.plans = slices.Delete(r.plans, n, len(r.plans))
}

// run computes the outputs of some rows, as many at a time as the plan takes.
func (p *shapedPlan) run(ports []graph.Port, inputs map[string]tensor.Tensor, rows int) (
	map[string]tensor.Tensor, error,
) {
	outputs := map[string]tensor.Tensor{}
	for _, port := range p.outputs {
		t, err := newOutput(port, rows)
		if err != nil {
			return nil, badInput(err)
		}
		outputs[port.Name] = t
	}
	for first := 0; first < rows; first += p.maxBatch {
		count := min(p.maxBatch, rows-first)
		part := func(ports []graph.Port, tensors map[string]tensor.Tensor) (arrays [][]byte) {
			for _, port := range ports {
				data := tensors[port.Name].Bytes()
				arrays = append(arrays, data[len(data)/rows*first:][:len(data)/rows*count])
			}
			return arrays
		}
		batch := executor.Batch{Rows: count, Inputs: part(ports, inputs), Outputs: part(p.outputs, outputs)}
		if _, err := p.compiled.Run(batch); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// newOutput returns room for some rows of an output.
func newOutput(port graph.Port, rows int) (tensor.Tensor, error) {
	shape := slices.Clone(port.Node.Shape)
	if rows > 1 {
		shape[0] *= rows
	}
	size, err := tensor.ByteSize(port.Node.DType, shape)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if err := memory.Check(fmt.Sprintf("output %q", port.Name), size); err != nil {
		return tensor.Tensor{}, err
	}
	return tensor.FromBytes(port.Node.DType, shape, make([]byte, size))
}

// Profile returns the timings of the plan that ran last, if the runner was made to keep them.
func (r *Runner) Profile() []Timing {
	if len(r.plans) == 0 {
		return nil
	}
	return r.plans[0].Profile()
}

// Close ends the runner's threads, and frees its memory.
func (r *Runner) Close() {
	r.keep(0)
	r.closed = true
}
