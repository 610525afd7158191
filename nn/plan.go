package nn

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/gaggle-ml/gaggle/internal/executor"
	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/update"
	"github.com/gaggle-ml/gaggle/tensor"
)

// PlanConfig says how a plan will be run.
type PlanConfig struct {
	MaxBatch int // the most rows in one call; 0 means 1, and the limit is 1,048,576
	Threads  int // 0 means GOMAXPROCS, and the limit is 1,024
}

// plan is what the two kinds of plan share.
type plan struct {
	compiled          executor.Plan // nil once closed
	maxBatch, rowSize int
}

func (n *Net) compile(program *graph.Graph, c PlanConfig, ranks Ranks) (plan, error) {
	if c.MaxBatch < 0 || c.MaxBatch > 1<<20 {
		return plan{}, fmt.Errorf("the batch size must be from 1 to %d, found %d", 1<<20, c.MaxBatch)
	}
	if c.Threads < 0 || c.Threads > 1<<10 {
		return plan{}, fmt.Errorf("the thread count must be from 1 to %d, found %d", 1<<10, c.Threads)
	}
	config := executor.Config{MaxRows: max(c.MaxBatch, 1), Threads: cmp.Or(c.Threads, runtime.GOMAXPROCS(0)), Ranks: ranks}
	compiled, err := n.executor.Compile(program, config)
	return plan{compiled, config.MaxRows, graph.Size(n.Input())}, err
}

var errClosed = errors.New("the plan is closed")

func (p *plan) rows(x []float32) (int, error) {
	rows := len(x) / p.rowSize
	switch {
	case p.compiled == nil:
		return 0, errClosed
	case len(x)%p.rowSize != 0:
		return 0, fmt.Errorf("expected rows of %d input values, found %d values", p.rowSize, len(x))
	case rows > p.maxBatch:
		return 0, fmt.Errorf("the plan takes at most %d rows, found %d", p.maxBatch, rows)
	}
	return rows, nil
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
	outputSize int
}

// Inference compiles a plan that computes outputs. Close it to end its threads.
func (n *Net) Inference(c PlanConfig) (*Inference, error) {
	p, err := n.compile(n.graph.Inference(), c, nil)
	if err != nil {
		return nil, err
	}
	return &Inference{p, graph.Size(n.Output())}, nil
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
	_, err = p.compiled.Run(executor.Batch{Rows: rows, Input: x, Output: dst})
	return err
}

// Close ends the plan's threads.
func (p *Inference) Close() { p.close() }

// Ranks adds arrays, in place, over the processes that share each batch. Package train supplies one.
// A plan makes the same calls in the same order on every rank, even on one that has no rows.
type Ranks interface {
	// SumGradients is given each bucket of gradients as soon as the backward pass has finished it.
	// The sum may go on in the background until Wait.
	SumGradients(bucket []float32) error
	// Sum adds statistics of the batch.
	Sum(x []float64) error
	// Wait returns once no bucket is in use.
	Wait() error
}

// TrainingConfig says how a plan for training will be run.
type TrainingConfig struct {
	PlanConfig
	Ranks Ranks // nil if each batch is all here
}

// A Training fits a classifier, and holds its gradients and its optimizer's state. One goroutine uses it at a time.
//
// The loss is the mean cross-entropy of the Net's outputs. If they are log probabilities, that is PyTorch's nll_loss.
type Training struct {
	plan
	net            *Net
	classes, steps int
}

// Training compiles a plan that computes gradients. Close it to end its threads.
func (n *Net) Training(c TrainingConfig) (*Training, error) {
	if len(n.Output()) != 1 {
		return nil, fmt.Errorf("the loss expects a vector of scores from each row, found shape %v", n.Output())
	}
	p, err := n.compile(n.graph.Training(), c.PlanConfig, c.Ranks)
	if err != nil {
		return nil, err
	}
	return &Training{plan: p, net: n, classes: n.Output()[0]}, nil
}

// A Batch is this process's share of the rows of one step.
type Batch struct {
	Input  []float32
	Labels []int // the class of each row
	Total  int   // the rows on all ranks; 0 means that these are all
}

// A Score describes a whole batch, on all ranks.
type Score struct {
	Loss    float64 // the mean
	Correct int     // rows whose label had the greatest score
}

// Backward runs a batch forward and backward, and keeps the gradients in place of the earlier ones.
func (p *Training) Backward(b Batch) (Score, error) {
	rows, err := p.rows(b.Input)
	if err != nil {
		return Score{}, err
	}
	total := cmp.Or(b.Total, rows)
	if len(b.Labels) != rows || total < rows {
		return Score{}, fmt.Errorf("the batch has %d rows, but %d labels and a total of %d", rows, len(b.Labels), total)
	}
	for row, label := range b.Labels {
		if label < 0 || label >= p.classes {
			return Score{}, fmt.Errorf("row %d has label %d, and the model has %d classes", row, label, p.classes)
		}
	}
	totals, err := p.compiled.Run(executor.Batch{Rows: rows, Input: b.Input, Labels: b.Labels, Total: total})
	return Score{totals.Loss / float64(max(total, 1)), totals.Correct}, err
}

// Update changes the Net's weights by the gradients of the last Backward. The optimizer comes from package optim.
func (p *Training) Update(o update.Optimizer) error {
	if p.compiled == nil {
		return errClosed
	}
	if o == nil {
		return errors.New("the optimizer is nil")
	}
	rule, err := o.Rule(p.steps)
	if err != nil {
		return err
	}
	p.steps++
	return p.compiled.Update(rule)
}

// Gradients returns a copy of the gradients of the last Backward, named and laid out as the weights are.
func (p *Training) Gradients() (map[string]tensor.Tensor, error) {
	if p.compiled == nil {
		return nil, errClosed
	}
	return p.net.copyOut(p.compiled.Gradient)
}

// Close ends the plan's threads.
func (p *Training) Close() { p.close() }
