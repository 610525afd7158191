package nn

import (
	"cmp"
	"errors"
	"fmt"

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

// TrainingConfig says how a plan for training will be run.
type TrainingConfig struct {
	PlanConfig
	Loss           Loss
	LabelSmoothing float64  // of CrossEntropy, from 0 to 1
	Freeze         []string // more layers to freeze, or parts of the model that hold them, such as "layer1"
	Ranks          Ranks    // nil if this process has each whole batch
	SyncBatchNorm  bool     // take batch norm's statistics from the rows of all ranks

	// Inputs has the shape of one row of each input that has free sizes, by name.
	Inputs map[string][]int
}

// A Training fits a Net, and holds its gradients and its optimizer's state. One goroutine uses it at a time.
type Training struct {
	plan
	net        *Net
	loss       Loss
	input      inputFeed
	trained    []*graph.Param // those that have a gradient
	counters   []string       // of the batch norms that are not frozen, once for each time that Forward applies one
	outputSize int            // of a row
	keys       []uint64       // room for the keys of a Batch that has none

	steps    int  // of the optimizer
	rowsSeen int  // by Backward, from which the default keys of dropout come
	adam     bool // whether the optimizer's state is AdamW's
}

// Training compiles a plan that computes gradients, unless it would not fit in memory. Close it to end its threads.
// The loss is of the Net's first output.
func (n *Net) Training(c TrainingConfig) (*Training, error) {
	if n.graph.IsQuantized() {
		return nil, errors.New("a quantized model cannot be trained: train the float model that it came from")
	}
	g, err := n.trainingRow(c.Inputs)
	if err != nil {
		return nil, err
	}
	output := rowShape(g.Outputs)
	if err := checkLoss(c.Loss, c.LabelSmoothing, output); err != nil {
		return nil, err
	}
	frozen, err := n.frozenParams(c.Freeze)
	if err != nil {
		return nil, err
	}

	t := &Training{net: n, loss: c.Loss, outputSize: graph.Size(output)}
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
		return nil, n.advise(blocked, t.trained)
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
	t.input = newInputFeed(program)
	t.rowSize = graph.Size(program.Inputs[0].Node.Shape)
	t.keys = make([]uint64, t.maxBatch)
	return t, nil
}

// A Batch is this process's share of the rows of one step, or of a part of one.
type Batch struct {
	Input   []float32
	Inputs  map[string]tensor.Tensor // in place of Input, of any type; the first axis of each counts rows
	Labels  []int                    // the class of each row
	Targets []float32                // for MSE and BCE, in place of Labels: the output that each row should have
	Total   int                      // the rows of the step, on all ranks; 0 means that these are all

	// Weights, if not nil, multiply each row's loss. The sum is still divided by Total.
	Weights []float32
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
	Correct int     // rows whose label had the greatest score, or for BCE, whose logits all had the right sign
}

// Backward runs a batch forward and backward, and keeps the gradients in place of the last step's.
func (p *Training) Backward(b Batch) (Score, error) {
	rows, err := p.takeInputs(b)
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
		Rows: rows, Inputs: p.input.arrays, Labels: b.Labels, Targets: b.Targets, Weights: b.Weights,
		Keys: b.Keys, Total: total, More: b.More, Next: b.Next,
	})
	return Score{Loss: totals.Loss / float64(max(total, 1)), Correct: totals.Correct}, err
}

// takeInputs gives the feed a batch's inputs, and returns their number of rows.
func (p *Training) takeInputs(b Batch) (int, error) {
	switch {
	case b.Inputs == nil && p.input.takesFloats():
		p.input.arrays[0] = executor.Bytes(b.Input)
		return p.rows(b.Input)
	case b.Inputs == nil:
		return 0, errors.New("the network has not one input of float32, so the batch needs Inputs")
	case b.Input != nil || b.Next != nil:
		return 0, errors.New("a batch with Inputs cannot have Input or Next too")
	}
	rows, err := p.input.named(b.Inputs)
	if err != nil {
		return 0, badInput(err)
	}
	return rows, p.checkRows(rows)
}

// checkBatch returns an error unless the rest of a batch agrees with its rows of input.
func (p *Training) checkBatch(b Batch, rows int) error {
	switch {
	case cmp.Or(b.Total, rows) < rows || b.More && b.Total == 0:
		return fmt.Errorf("the batch has %d rows, and its step a total of %d", rows, b.Total)
	case b.Keys != nil && len(b.Keys) != rows:
		return fmt.Errorf("the batch has %d rows, but %d keys", rows, len(b.Keys))
	case b.Weights != nil && len(b.Weights) != rows:
		return fmt.Errorf("the batch has %d rows, but %d weights", rows, len(b.Weights))
	case !p.loss.TakesLabels() && len(b.Targets) != rows*p.outputSize:
		return fmt.Errorf("%d rows need %d target values, found %d", rows, rows*p.outputSize, len(b.Targets))
	case p.loss == BCE:
		return checkProbabilities(b.Targets, p.outputSize)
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
	if err := p.net.checkGroups(rule.Groups); err != nil {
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
