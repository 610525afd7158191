package nn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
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

// A Loss is what training lowers. Each is a mean, as its namesake in PyTorch is by default.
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
	Ranks          Ranks    // nil if each batch is all here
	SyncBatchNorm  bool     // take batch norm's statistics from the rows of all ranks
}

// A Training fits a Net, and holds its gradients and its optimizer's state. One goroutine uses it at a time.
type Training struct {
	plan
	net        *Net
	loss       Loss
	trained    []*graph.Param
	counted    []*layerParams // the batch norms that it changes
	outputSize int
	keys       []uint64

	steps, rowsSeen int
	adam            bool // whether the optimizer's state is AdamW's
}

// Training compiles a plan that computes gradients, unless it would not fit in memory. Close it to end its threads.
func (n *Net) Training(c TrainingConfig) (*Training, error) {
	switch {
	case c.Loss > MSE:
		return nil, fmt.Errorf("there is no loss %d", c.Loss)
	case c.Loss != MSE && len(n.Output()) != 1:
		return nil, fmt.Errorf("the loss expects a vector of scores from each row, found shape %v", n.Output())
	case !(c.LabelSmoothing >= 0 && c.LabelSmoothing <= 1) || c.LabelSmoothing > 0 && c.Loss != CrossEntropy:
		return nil, fmt.Errorf("label smoothing is for cross-entropy, and from 0 to 1: found %v", c.LabelSmoothing)
	}
	frozen, err := n.frozen(c.Freeze)
	if err != nil {
		return nil, err
	}
	t := &Training{net: n, loss: c.Loss, outputSize: graph.Size(n.Output())}
	program := n.graph.Training([]graph.Op{graph.CrossEntropy, graph.NLL, graph.MSE}[c.Loss], c.LabelSmoothing, frozen)
	t.trained = slices.DeleteFunc(slices.Clone(n.params), func(p *graph.Param) bool { return frozen[p] || p.Role == graph.Running })
	if len(t.trained) == 0 {
		return nil, errors.New("there is nothing to train: the model has no weights, or all are frozen")
	}
	for _, node := range program.Nodes {
		if node.Op == graph.BatchNorm && !node.Fixed {
			t.counted = append(t.counted, n.layers[slices.IndexFunc(n.layers, func(l *layerParams) bool { return l.param("running_mean") == node.Norm.Mean })])
		}
	}
	if t.plan, err = n.compile(program, c.PlanConfig, executor.Config{Ranks: c.Ranks, SyncNorm: c.SyncBatchNorm && c.Ranks != nil}); err != nil {
		return nil, err
	}
	t.keys = make([]uint64, t.maxBatch)
	return t, nil
}

func (n *Net) frozen(names []string) (map[*graph.Param]bool, error) {
	within := func(l *layerParams, name string) bool { return strings.HasPrefix(l.path+".", name+".") }
	for _, name := range names {
		if !slices.ContainsFunc(n.layers, func(l *layerParams) bool { return within(l, name) }) {
			var parts []string
			for _, l := range n.layers {
				part, _, _ := strings.Cut(l.path, ".")
				parts = append(parts, part)
			}
			return nil, fmt.Errorf("there is no layer %q to freeze: %s", name, strings.Join(list("the model has", slices.Compact(parts)), ""))
		}
	}
	frozen := map[*graph.Param]bool{}
	for _, l := range n.layers {
		for i := range l.weights {
			frozen[&l.weights[i].Param] = l.frozen || slices.ContainsFunc(names, func(name string) bool { return within(l, name) })
		}
	}
	return frozen, nil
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
	if err == nil {
		err = p.check(b, rows)
	}
	if err != nil {
		return Score{}, err
	}
	if b.Keys == nil {
		b.Keys = p.keys[:rows]
		for row := range rows {
			b.Keys[row] = mix.Key(p.net.seed, uint64(p.rowsSeen+row))
		}
	}
	p.rowsSeen += rows
	for _, l := range p.counted {
		l.batches++
	}
	total := cmp.Or(b.Total, rows)
	totals, err := p.compiled.Run(executor.Batch{
		Rows: rows, Input: b.Input, Labels: b.Labels, Targets: b.Targets, Keys: b.Keys, Total: total, More: b.More, Next: b.Next,
	})
	return Score{totals.Loss / float64(max(total, 1)), totals.Correct}, err
}

func (p *Training) check(b Batch, rows int) error {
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
	p.steps, p.adam = p.steps+1, rule.Adam
	return p.compiled.Update(rule)
}

// Gradients returns a copy of the gradients of the last step, named and laid out as the weights that it trains.
func (p *Training) Gradients() (map[string]tensor.Tensor, error) {
	if p.compiled == nil {
		return nil, errClosed
	}
	return copyOut(p.trained, p.compiled.Gradient)
}

// Close ends the plan's threads, and frees its memory.
func (p *Training) Close() { p.close() }
