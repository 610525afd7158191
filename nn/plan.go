package nn

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
)

// PlanConfig says how a plan will be run.
type PlanConfig struct {
	MaxBatch int  // the most rows in one call; 0 means 1, and the limit is 1,048,576
	Threads  int  // 0 means GOMAXPROCS, and the limit is 1,024
	Profile  bool // time each layer

	// MaxBytes bounds the memory of a plan on the CPU, beside the weights, and that of the outputs of a Runner's call.
	// 0 means no limit but the machine's.
	MaxBytes int
}

// ErrTooLarge is in the chain of an error that says that a plan, a value in it, or its outputs need too much memory.
var ErrTooLarge = memory.ErrTooLarge

// plan is what the two kinds of plan share.
type plan struct {
	compiled executor.Plan // nil once closed
	maxBatch int
	rowSize  int // of the input

	// Room for a run's arguments spares it an allocation. Pointers keep an Inference comparable.
	inputs, outputs *[1][]byte
}

// feed returns x as the inputs of a batch.
func (p *plan) feed(x []float32) [][]byte {
	p.inputs[0] = executor.Bytes(x)
	return p.inputs[:]
}

// check returns an error if a setting is out of range.
func (c PlanConfig) check() error {
	if c.MaxBatch < 0 || c.MaxBatch > 1<<20 {
		return fmt.Errorf("the batch size must be from 1 to %d, found %d", 1<<20, c.MaxBatch)
	}
	if c.Threads < 0 || c.Threads > 1<<10 {
		return fmt.Errorf("the thread count must be from 1 to %d, found %d", 1<<10, c.Threads)
	}
	return nil
}

// compile makes a plan of a program. It completes config, which has any settings for training, from c.
func (n *Net) compile(program *graph.Graph, c PlanConfig, config executor.Config) (plan, error) {
	if err := c.check(); err != nil {
		return plan{}, err
	}

	config.MaxRows = max(c.MaxBatch, 1)
	config.Threads = cmp.Or(c.Threads, runtime.GOMAXPROCS(0))
	config.Profile = c.Profile
	config.MaxBytes = c.MaxBytes
	compiled, err := n.executor.Compile(program, config)
	if err != nil {
		return plan{}, err
	}
	return plan{
		compiled: compiled, maxBatch: config.MaxRows, rowSize: graph.Size(n.Input()),
		inputs: new([1][]byte), outputs: new([1][]byte),
	}, nil
}

var errClosed = errors.New("the plan is closed")

// rows returns the number of rows in an input, or an error if the plan cannot run it.
func (p *plan) rows(x []float32) (int, error) {
	if p.compiled != nil && len(x)%p.rowSize != 0 {
		return 0, fmt.Errorf("expected rows of %d input values, found %d values", p.rowSize, len(x))
	}
	rows := len(x) / p.rowSize
	return rows, p.checkRows(rows)
}

// checkRows returns an error unless the plan can run so many rows.
func (p *plan) checkRows(rows int) error {
	switch {
	case p.compiled == nil:
		return errClosed
	case rows > p.maxBatch:
		return fmt.Errorf("the plan takes at most %d rows, found %d", p.maxBatch, rows)
	}
	return nil
}

func (p *plan) close() {
	if p.compiled != nil {
		p.compiled.Close()
		p.compiled = nil
	}
}

// An Inference computes a Net's outputs, from its current weights. One goroutine uses it at a time.
type Inference struct {
	plan
	outputSize int // of a row
}

// Inference compiles a plan that computes outputs, unless it would not fit in memory. Close it to end its threads.
func (n *Net) Inference(c PlanConfig) (*Inference, error) {
	program, err := n.inference()
	if err != nil {
		return nil, err
	}
	p, err := n.compile(program, c, executor.Config{})
	if err != nil {
		return nil, err
	}
	return &Inference{plan: p, outputSize: graph.Size(n.Output())}, nil
}

// Run writes the output for each row of x to the start of dst.
func (p *Inference) Run(dst, x []float32) error {
	rows, err := p.rows(x)
	if err != nil {
		return err
	}
	if len(dst) < rows*p.outputSize {
		return fmt.Errorf("%d rows give %d output values, and there is room for %d", rows, rows*p.outputSize, len(dst))
	}
	p.outputs[0] = executor.Bytes(dst)
	_, err = p.compiled.Run(executor.Batch{Rows: rows, Inputs: p.feed(x), Outputs: p.outputs[:]})
	return err
}

// Close ends the plan's threads.
func (p *Inference) Close() { p.close() }
