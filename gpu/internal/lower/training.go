package lower

import (
	"slices"

	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A training is a plan that computes gradients. They, the weights and the optimizer's state stay on the device.
type training struct {
	*model
	executor.Config
	pass    program        // forward and backward
	trained []*graph.Param // those with a gradient
	grads   arrays

	feed
	losses, correct *array     // for each row, its loss, and 1 if its label had the greatest score
	badIndex        *array     // the lowering's, or nil if the program has no indices
	hostScores      []float32  // room to download any of these
	totals          [2]float64 // the sums of the first two over the step so far

	exchange
	optimizer
}

func (m *model) compileTraining(g *graph.Graph, c executor.Config) (*training, error) {
	t := &training{
		model:      m,
		Config:     c,
		grads:      m.arraysLike(m.params),
		feed:       m.newFeed(g, c.MaxRows),
		losses:     m.array(dtypes.Float32, c.MaxRows),
		correct:    m.array(dtypes.Float32, c.MaxRows),
		hostScores: make([]float32, c.MaxRows),
		exchange:   exchange{held: m.arraysLike(m.params)},
		optimizer:  m.newOptimizer(),
	}
	pass, err := m.build(func(b *builder) {
		inputs := map[*graph.Node]*array{}
		for i, p := range g.Inputs {
			inputs[p.Node] = t.inputs[i]
		}
		l := &lowering{builder: b, weights: m.weights, inputs: inputs, maxRows: c.MaxRows, plan: t}
		l.lowerAll(g.Nodes)
		if l.badIndex != nil {
			t.badIndex = m.array(dtypes.Float32, c.MaxRows)
			b.write(t.badIndex, l.badIndex)
		}
		t.trained = slices.DeleteFunc(slices.Clone(m.params), func(p *graph.Param) bool { return l.grads[p] == nil })
	})
	if err != nil {
		return nil, err
	}
	t.pass = pass
	return t, nil
}

func (t *training) Run(b executor.Batch) (executor.Totals, error) {
	if !t.accumulating {
		t.totals = [2]float64{}
	}
	err := t.runPart(b)
	t.accumulating = b.More && err == nil

	if t.Ranks != nil {
		if err != nil {
			_ = t.Ranks.Wait() // Ranks expects this after a pass that failed, whose error is the one to report
		} else if !b.More {
			err = t.sumOverRanks()
		}
	}
	return executor.Totals{Loss: t.totals[0], Correct: int(t.totals[1])}, err
}

// runPart adds a batch to the gradients and the totals of its step.
func (t *training) runPart(b executor.Batch) error {
	if err := t.load(b); err != nil {
		return err
	}
	waitForPrefetch := t.prefetch(b.Next)
	defer waitForPrefetch()

	if err := t.accumulate(t.pass.run); err != nil {
		return err
	}
	if err := t.checkIndices(b.Rows); err != nil {
		return err
	}
	if err := t.losses.download(t.hostScores); err != nil {
		return err
	}
	for row, loss := range t.hostScores[:b.Rows] {
		t.totals[0] += float64(loss) * float64(b.Weight(row))
	}
	if err := t.correct.download(t.hostScores); err != nil {
		return err
	}
	for _, correct := range t.hostScores[:b.Rows] {
		t.totals[1] += float64(correct)
	}
	return nil
}

// checkIndices returns an error if any of the rows that were just run had an index out of range.
func (t *training) checkIndices(rows int) error {
	if t.badIndex == nil {
		return nil
	}
	if err := t.badIndex.download(t.hostScores); err != nil {
		return err
	}
	if slices.ContainsFunc(t.hostScores[:rows], func(count float32) bool { return count > 0 }) {
		return graph.ErrIndex
	}
	return nil
}

func (t *training) Gradient(p *graph.Param, dst []float32) error { return t.grads[p].download(dst) }

func (t *training) Profile() []executor.Timing { return nil }

func (t *training) Bytes() int { return 4 * cap(t.host) }

func (t *training) Close() {
	t.pass.close()
	t.addHeld.close()
	for _, p := range t.updates {
		p.close()
	}
	for _, all := range []arrays{t.grads, t.held, t.state[0], t.state[1]} {
		all.free()
	}
	singles := []*array{
		t.next, t.labels, t.targets, t.keys, t.rows, t.shares,
		t.losses, t.correct, t.badIndex, t.coefficients,
	}
	for _, a := range append(singles, t.inputs...) {
		if a != nil {
			a.free()
		}
	}
}
