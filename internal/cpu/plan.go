package cpu

import (
	"cmp"

	"github.com/gaggle-ml/gaggle/internal/executor"
	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/update"
)

type plan struct {
	*cpu
	executor.Config
	team  *team
	steps []*step
	batch executor.Batch // of the current run

	// Only a plan for training has these.
	grads      []float32
	buckets    [][]float32
	losses     []float64 // a row each
	correct    []bool
	totals     [2]float64
	updateStep *step
	rule       update.Rule
}

func (p *plan) Run(b executor.Batch) (executor.Totals, error) {
	p.batch = b
	err := p.replay()
	p.batch = executor.Batch{}
	if p.grads == nil {
		return executor.Totals{}, err
	}

	p.totals = [2]float64{}
	for row, loss := range p.losses[:b.Rows] {
		p.totals[0] += loss
		if p.correct[row] {
			p.totals[1]++
		}
	}
	if p.Ranks != nil {
		if err = cmp.Or(err, p.Ranks.Wait()); err == nil {
			err = p.Ranks.Sum(p.totals[:])
		}
	}
	return executor.Totals{Loss: p.totals[0], Correct: int(p.totals[1])}, err
}

func (p *plan) replay() error {
	if p.batch.Rows == 0 {
		clear(p.grads)
	}
	sent := 0
	for _, s := range p.steps {
		if p.batch.Rows > 0 {
			p.team.run(s, p.batch.Rows)
		}
		for ; p.Ranks != nil && sent < s.buckets; sent++ {
			if err := p.Ranks.SumGradients(p.buckets[sent]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *plan) Gradient(param *graph.Param, dst []float32) error {
	p.slots[param].read(dst, p.grads)
	return nil
}

func (p *plan) Update(r update.Rule) error {
	p.rule = r
	p.team.run(p.updateStep, 0)
	return nil
}

func (p *plan) Close() { p.team.close() }
