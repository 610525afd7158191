package nn

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/tensor"
)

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

// A Loss is what training minimises. Each is a mean, as its namesake in PyTorch is by default.
type Loss uint8

// The losses.
const (
	CrossEntropy Loss = iota // of scores or of log probabilities, against labels
	NLL                      // of log probabilities, against labels
	MSE                      // of outputs of any shape, against targets
)

// TrainingConfig says how a plan for training will be run.
type TrainingConfig struct {
	PlanConfig
	Loss           Loss
	LabelSmoothing float64  // of CrossEntropy, from 0 to 1
	Freeze         []string // more layers to freeze, or parts of the model that hold them, such as "layer1"
	Ranks          Ranks    // nil if this process has each whole batch
	SyncBatchNorm  bool     // take batch norm's statistics from the rows of all ranks
}

// A Training fits a Net, and holds its gradients and its optimizer's state. One goroutine uses it at a time.
type Training struct {
	plan
	net        *Net
	loss       Loss
	trained    []*graph.Param // those that have a gradient
	counters   []string       // of the batch norms that are not frozen, once for each time that Forward applies one
	outputSize int            // of a row
	keys       []uint64       // room for the keys of a Batch that has none

	steps    int  // of the optimizer
	rowsSeen int  // by Backward, from which the default keys of dropout come
	adam     bool // whether the optimizer's state is AdamW's
}

// lossOps gives the graph's operation for each Loss.
var lossOps = [...]graph.Op{CrossEntropy: graph.CrossEntropy, NLL: graph.NLL, MSE: graph.MSE}

// Training compiles a plan that computes gradients, unless it would not fit in memory. Close it to end its threads.
func (n *Net) Training(c TrainingConfig) (*Training, error) {
	g, err := n.oneRow()
	if err != nil {
		return nil, err
	}
	if err := n.checkLoss(c.Loss, c.LabelSmoothing); err != nil {
		return nil, err
	}
	frozen, err := n.frozenParams(c.Freeze)
	if err != nil {
		return nil, err
	}

	t := &Training{net: n, loss: c.Loss, outputSize: graph.Size(n.Output())}
	for _, p := range n.graph.Params {
		if !frozen[p] && p.Role != graph.Running {
			t.trained = append(t.trained, p)
		}
	}
	if len(t.trained) == 0 {
		return nil, errors.New("there is nothing to train: the model has no weights, or all are frozen")
	}

	program, err := passes.Training(g, lossOps[c.Loss], c.LabelSmoothing, frozen)
	if blocked, ok := errors.AsType[*graph.NoGradientError](err); ok {
		return nil, fmt.Errorf("%w: freeze %s", err, strings.Join(n.partsHolding(blocked.Before), ","))
	}
	if err != nil {
		return nil, err
	}
	for _, node := range program.Nodes {
		if node.Op != graph.BatchNorm || node.Attr.(graph.Norm).Fixed {
			continue
		}
		if name, ok := counterName(node.In[3].Param()); ok {
			t.counters = append(t.counters, name)
		}
	}

	config := executor.Config{Ranks: c.Ranks, SyncNorm: c.SyncBatchNorm && c.Ranks != nil}
	t.plan, err = n.compile(program, c.PlanConfig, config)
	if err != nil {
		return nil, err
	}
	t.keys = make([]uint64, t.maxBatch)
	return t, nil
}

// checkLoss returns an error unless a loss suits the Net's output and the label smoothing.
func (n *Net) checkLoss(loss Loss, smoothing float64) error {
	switch {
	case loss > MSE:
		return fmt.Errorf("there is no loss %d", loss)
	case loss != MSE && len(n.Output()) != 1:
		return fmt.Errorf("the loss expects a vector of scores from each row, found shape %v", n.Output())
	case !(smoothing >= 0 && smoothing <= 1) || smoothing > 0 && loss != CrossEntropy:
		return fmt.Errorf("label smoothing is for cross-entropy, and from 0 to 1: found %v", smoothing)
	}
	return nil
}

// A Batch is this process's share of the rows of one step, or of a part of one.
type Batch struct {
	Input   []float32
	Labels  []int     // the class of each row
	Targets []float32 // for MSE, in place of Labels: the output that each row should have
	Total   int       // the rows of the step, on all ranks; 0 means that these are all

	// Keys fix each row's dropout. Nil means that the Net's seed and the count of rows so far do.
	Keys []uint64
	// More says that another part of this step follows, whose gradients will be added to these.
	More bool
	// Next, if not nil, is the Input of the next call, which a GPU uploads while this one runs.
	// Its values must not change until that call returns.
	Next []float32
}

// A Score describes a whole step, on all ranks, once its last part has run.
type Score struct {
	Loss    float64 // the mean
	Correct int     // rows whose label had the greatest score
}

// Backward runs a batch forward and backward, and keeps the gradients in place of the last step's.
func (p *Training) Backward(b Batch) (Score, error) {
	rows, err := p.rows(b.Input)
	if err != nil {
		return Score{}, err
	}
	if err := p.checkBatch(b, rows); err != nil {
		return Score{}, err
	}

	if b.Keys == nil {
		b.Keys = p.keys[:rows]
		for row := range rows {
			b.Keys[row] = mix.Key(p.net.seed, uint64(p.rowsSeen+row))
		}
	}
	p.rowsSeen += rows
	for _, name := range p.counters {
		p.net.batches[name]++
	}

	total := cmp.Or(b.Total, rows)
	totals, err := p.compiled.Run(executor.Batch{
		Rows: rows, Inputs: p.feed(b.Input), Labels: b.Labels, Targets: b.Targets, Keys: b.Keys,
		Total: total, More: b.More, Next: b.Next,
	})
	return Score{Loss: totals.Loss / float64(max(total, 1)), Correct: totals.Correct}, err
}

// checkBatch returns an error unless the rest of a batch agrees with its rows of input.
func (p *Training) checkBatch(b Batch, rows int) error {
	switch {
	case cmp.Or(b.Total, rows) < rows || b.More && b.Total == 0:
		return fmt.Errorf("the batch has %d rows, and its step a total of %d", rows, b.Total)
	case b.Keys != nil && len(b.Keys) != rows:
		return fmt.Errorf("the batch has %d rows, but %d keys", rows, len(b.Keys))
	case p.loss == MSE && len(b.Targets) != rows*p.outputSize:
		return fmt.Errorf("%d rows need %d target values, found %d", rows, rows*p.outputSize, len(b.Targets))
	case p.loss == MSE:
		return nil
	case len(b.Labels) != rows:
		return fmt.Errorf("the batch has %d rows, but %d labels", rows, len(b.Labels))
	}
	for row, label := range b.Labels {
		if label < 0 || label >= p.outputSize {
			return fmt.Errorf("row %d has label %d, and the model has %d classes", row, label, p.outputSize)
		}
	}
	return nil
}

// Update changes the Net's weights by the gradients of the last step. The optimizer comes from package optim.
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
	if p.steps > 0 && rule.Adam != p.adam {
		return errors.New("a plan cannot change between SGD and AdamW, since it holds the optimizer's state")
	}
	p.steps++
	p.adam = rule.Adam
	return p.compiled.Update(rule)
}

// Gradients returns a copy of the gradients of the last step, named and laid out as the weights that it trains.
func (p *Training) Gradients() (map[string]tensor.Tensor, error) {
	if p.compiled == nil {
		return nil, errClosed
	}
	return readTensors(p.trained, p.compiled.Gradient)
}

// Close ends the plan's threads, and frees its memory.
func (p *Training) Close() { p.close() }
