package cpu

import (
	"math"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// An optimizer applies a rule to the parameters that have a gradient. As in PyTorch, the others do not even decay.
type optimizer struct {
	velocities *buffer
	squares    []float32 // AdamW's second array; made on first use
	norms      []float64 // the square of each span's

	measure, apply *step
	isAdam         bool
	learners       []learner
	updating       time.Duration
}

// A learner is a parameter that has a gradient, with the kernel's settings for it in this step.
type learner struct {
	param *graph.Param
	sgd   kernel.SGD
	adam  kernel.Adam
}

// updateChunk is the most values that a worker measures or updates at a time.
const updateChunk = 4 << 10

func (c *compiler) planUpdate() {
	c.velocities = c.lasting(len(c.weights))
	steps := c.apart(func() {
		c.addMeasure()
		c.addApply()
	})
	c.measure, c.apply = steps[0], steps[1]
}

// chunks cuts a span into those of a worker.
func chunks(s span) (spans []span) {
	for lo := s.lo; lo < s.hi; lo += updateChunk {
		spans = append(spans, span{lo, min(lo+updateChunk, s.hi)})
	}
	return spans
}

// addMeasure appends the step that finds the gradients' norms.
func (c *compiler) addMeasure() {
	var spans []span
	for _, b := range c.buckets {
		spans = append(spans, chunks(b)...)
	}
	c.optimizer.norms = make([]float64, len(spans))
	c.each(len(spans), moveCost*updateChunk, func(_, i int) {
		c.optimizer.norms[i] = sumSquares(c.set, c.grads.data[spans[i].lo:spans[i].hi])
	})
}

// addApply appends the step that changes the weights. Each of its spans lies in one parameter.
func (c *compiler) addApply() {
	var spans []span
	var owners []int // of the spans, among the learners
	total := 0
	for _, p := range c.params {
		if _, learns := c.lastGrad[p]; !learns {
			continue
		}
		s := c.slots[p]
		size := roundUp(s.size(), cacheLine)
		for _, chunk := range chunks(span{s.offset, s.offset + size}) {
			spans = append(spans, chunk)
			owners = append(owners, len(c.learners))
		}
		c.learners = append(c.learners, learner{param: p})
		total += size
	}
	c.each(len(spans), 3*moveCost*total/max(2*len(spans), 1), func(_, i int) {
		lo, hi, l := spans[i].lo, spans[i].hi, &c.learners[owners[i]]
		if c.isAdam {
			c.set.Adam(c.weights[lo:hi], c.velocities.data[lo:], c.squares[lo:], c.grads.data[lo:], &l.adam)
		} else {
			c.set.SGD(c.weights[lo:hi], c.velocities.data[lo:], c.grads.data[lo:], &l.sgd)
		}
	})
}

// sumSquares takes whole cache lines.
func sumSquares(set kernel.Set, x []float32) (sum float64) {
	var lanes [cacheLine]float32
	width := set.Width()
	set.GEMM(lanes[:], x, x, nil, &kernel.GEMM{
		Rows: oneRow, Cols: width, Taps: oneTap, Depth: len(x) / width, AStep: width, BStep: width, Interleave: width,
	})
	for _, lane := range lanes {
		sum += float64(lane)
	}
	return sum
}

func (p *plan) Update(r update.Rule) error {
	start, scale := p.clock(), float32(1)
	if r.Clip > 0 {
		p.team.run(p.measure, 0)
		sum := 0.0
		for _, norm := range p.norms {
			sum += norm
		}
		scale = float32(min(1, r.Clip/(math.Sqrt(sum)+1e-6)))
	}
	p.isAdam = r.Adam
	if r.Adam {
		p.squares = p.array(1)
	}
	for i := range p.learners {
		l := &p.learners[i]
		if r.Adam {
			l.adam = adamStep(r.For(l.param), scale)
		} else {
			l.sgd = sgdStep(r.For(l.param), scale)
		}
	}
	p.team.run(p.apply, 0)
	p.version.Add(1)
	p.updating += p.clock() - start
	return nil
}

// sgdStep returns the kernel's settings for a rule, with the gradients multiplied by scale.
func sgdStep(r update.Rule, scale float32) kernel.SGD {
	s := kernel.SGD{
		Scale: scale, Decay: float32(r.WeightDecay), Momentum: float32(r.Momentum), VelocityRate: float32(r.LR),
	}
	if r.Nesterov {
		s.VelocityRate, s.GradientRate = float32(r.LR*r.Momentum), float32(r.LR)
	}
	return s
}

// adamStep is like sgdStep, for AdamW.
func adamStep(r update.Rule, scale float32) kernel.Adam {
	steps := float64(r.Step + 1)
	return kernel.Adam{
		Scale: scale, Eps: float32(r.Eps),
		Beta1: float32(r.Momentum), OneMinusBeta1: float32(1 - r.Momentum),
		Beta2: float32(r.Beta2), OneMinusBeta2: float32(1 - r.Beta2),
		WeightScale: float32(1 - r.LR*r.WeightDecay),
		StepSize:    float32(r.LR / (1 - math.Pow(r.Momentum, steps))),
		RootScale:   float32(1 / math.Sqrt(1-math.Pow(r.Beta2, steps))),
	}
}

// array returns one of the optimizer's two arrays.
func (p *plan) array(i int) []float32 {
	if i == 0 {
		return p.velocities.data
	}
	if p.squares == nil {
		p.squares = aligned(len(p.weights))
	}
	return p.squares
}

func (p *plan) State(param *graph.Param, array int, dst []float32) error {
	p.slots[param].read(p.set, dst, p.array(array))
	return nil
}

func (p *plan) SetState(param *graph.Param, array int, src []float32) error {
	p.slots[param].write(p.set, p.array(array), src)
	return nil
}
