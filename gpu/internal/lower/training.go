package lower

import (
	"cmp"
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
	losses, correct *array // a row each
	scores          []float32
	totals          [2]float64

	exchange
	optimizer
}

func (m *model) compileTraining(g *graph.Graph, c executor.Config) (t *training, err error) {
	t = &training{
		model: m, Config: c, grads: m.arraysLike(m.params), feed: m.newFeed(g, c.MaxRows),
		losses: m.array(dtypes.Float32, c.MaxRows), correct: m.array(dtypes.Float32, c.MaxRows), scores: make([]float32, c.MaxRows),
		exchange: exchange{held: m.arraysLike(m.params)}, optimizer: m.newOptimizer(),
	}
	t.pass, err = m.build(func(b *builder) {
		l := &lowering{builder: b, weights: m.weights, input: t.input, maxRows: c.MaxRows, plan: t}
		l.lowerAll(g.Nodes)
		t.trained = slices.DeleteFunc(slices.Clone(m.params), func(p *graph.Param) bool { return l.grads[p] == nil })
	})
	return t, err
}

func (t *training) Run(b executor.Batch) (executor.Totals, error) {
	if !t.holding {
		t.totals = [2]float64{}
	}
	err := t.runPart(b)
	if t.holding = b.More && err == nil; t.Ranks != nil && !t.holding {
		if err == nil {
			err = t.sendGradients()
		}
		if err = cmp.Or(err, t.Ranks.Wait()); err == nil {
			err = cmp.Or(t.Ranks.Sum(t.totals[:]), t.takeGradients())
		}
	}
	return executor.Totals{Loss: t.totals[0], Correct: int(t.totals[1])}, err
}

// runPart adds a batch to the gradients and the totals of its step.
func (t *training) runPart(b executor.Batch) error {
	if err := t.load(b); err != nil {
		return err
	}
	defer t.prefetch(b.Next)()
	if err := t.accumulate(t.pass.run); err != nil {
		return err
	}
	for i, a := range []*array{t.losses, t.correct} {
		if err := a.download(t.scores); err != nil {
			return err
		}
		for _, x := range t.scores[:b.Rows] {
			t.totals[i] += float64(x)
		}
	}
	return nil
}

func (t *training) Gradient(p *graph.Param, dst []float32) error { return t.grads[p].download(dst) }

func (t *training) Profile() []executor.Timing { return nil }

func (t *training) Close() {
	t.pass.close()
	t.adding.close()
	for _, p := range t.updates {
		p.close()
	}
	for _, all := range []arrays{t.grads, t.held, t.state[0], t.state[1]} {
		all.free()
	}
	for _, a := range []*array{t.input, t.next, t.labels, t.targets, t.keys, t.rows, t.total, t.losses, t.correct, t.numbers} {
		if a != nil {
			a.free()
		}
	}
}
