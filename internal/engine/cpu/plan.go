package cpu

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
)

type plan struct {
	*cpu
	executor.Config
	block  *memory.Block
	team   *team
	tables []tables // for each worker
	stages []stage

	batch    executor.Batch // of the current run
	borrowed []borrowed
	failure  atomic.Pointer[error] // of a plain evaluation, such as an index out of range

	refreshes []func() error // compute what the plan keeps of the weights
	refreshed uint64         // the version of the weights that they last saw
	ownedSize int

	// Only a plan for training has these.
	grads   *buffer
	rooms   [][]float32 // for each worker's formulas
	losses  []float64   // a row each
	correct []bool
	totals  [2]float64
	exchange
	optimizer
}

// A stage is the work of one node.
type stage struct {
	executor.Timing
	steps   []*step
	buckets int  // how many gradient buckets are complete after it
	once    bool // it works on sums over the rows, as on a batch of one
}

func (p *plan) training() bool { return p.grads != nil }

func (p *plan) Run(b executor.Batch) (executor.Totals, error) {
	p.batch = b
	for _, b := range p.borrowed {
		b.data = executor.Floats(b.array())
	}
	err := p.replay()
	for _, b := range p.borrowed {
		b.data = nil
	}
	p.batch = executor.Batch{}
	if !p.training() {
		return executor.Totals{}, err
	}

	if !p.holding {
		p.totals = [2]float64{}
	}
	for row, loss := range p.losses[:b.Rows] {
		p.totals[0] += loss * float64(b.Weight(row))
		if p.correct[row] {
			p.totals[1]++
		}
	}
	p.holding = b.More && err == nil
	if p.Ranks != nil && !p.holding {
		waitErr := p.Ranks.Wait() // even after a failure, since the buckets must not stay in use
		err = cmp.Or(err, waitErr)
		if err == nil {
			err = p.Ranks.Sum(p.totals[:])
		}
	}
	return executor.Totals{Loss: p.totals[0], Correct: int(p.totals[1])}, err
}

func (p *plan) replay() error {
	if p.batch.Rows == 0 {
		clear(p.grads.values())
	}
	if version := p.version.Load(); version != p.refreshed {
		for _, refresh := range p.refreshes {
			if err := refresh(); err != nil {
				return err
			}
		}
		p.refreshed = version
	}

	finished := 0
	for i := range p.stages {
		s, start := &p.stages[i], p.clock()
		err := p.runStage(s)
		s.Time += p.clock() - start
		for ; finished < s.buckets && err == nil; finished++ {
			err = p.finish(finished)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) runStage(s *stage) error {
	rows := p.batch.Rows
	if s.once {
		p.batch.Rows = min(rows, 1)
	}
	err := p.run(s.steps)
	p.batch.Rows = rows
	return err
}

func (p *plan) run(steps []*step) error {
	for _, s := range steps {
		if s.lead != nil {
			if err := s.lead(); err != nil {
				return err
			}
		} else if p.batch.Rows > 0 {
			p.team.run(s, p.batch.Rows)
		}
		if p.failure.Load() != nil {
			return *p.failure.Swap(nil)
		}
	}
	return nil
}

var epoch = time.Now()

// clock stands still unless the plan keeps a profile.
func (p *plan) clock() time.Duration {
	if !p.Config.Profile {
		return 0
	}
	return time.Since(epoch)
}

func (p *plan) Profile() (timings []executor.Timing) {
	if !p.Config.Profile {
		return nil
	}
	for _, s := range p.stages {
		timings = append(timings, s.Timing)
	}
	if p.training() {
		timings = append(timings, executor.Timing{Time: p.updating})
	}
	return timings
}

func (p *plan) Bytes() int { return 4 * (len(p.block.Floats) + p.ownedSize) }

func (p *plan) Close() {
	p.team.close()
	p.block.Free()
}
