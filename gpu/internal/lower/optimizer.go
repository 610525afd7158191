package lower

import (
	"math"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
)

// An optimizer applies a rule to the parameters that have a gradient. A rule's coefficients are an input of its
// program, so a change of learning rate needs no new compilation.
type optimizer struct {
	state        [2]arrays              // SGD's velocity or AdamW's first moment, and AdamW's second
	coefficients *array                 // a row for each trained parameter
	hostRows     []float32              // room to make them in
	updates      map[updateKind]program // compiled on first use
}

// An updateKind holds the settings of a rule that change its program.
type updateKind struct{ adam, clips bool }

// The indices of a rule's coefficients. Both methods begin with:
//
//	g = clipped grad + decay × weight
//	first = beta1 × first + oneMinusBeta1 × g
//
// For SGD, oneMinusBeta1 is 1, and it goes on:
//
//	weight -= stepSize × first + gradientRate × g
//
// For AdamW, decay is 0, and it goes on:
//
//	second = beta2 × second + oneMinusBeta2 × g²
//	weight = weightScale × weight − stepSize × first / (rootScale × √second + eps)
const (
	clip = iota
	decay
	beta1
	oneMinusBeta1
	stepSize
	gradientRate
	beta2
	oneMinusBeta2
	weightScale
	rootScale
	eps
	numCoefficients
)

// coefficientsOf returns a rule's coefficients, by the indices above.
func coefficientsOf(r update.Rule) [numCoefficients]float64 {
	c := [numCoefficients]float64{
		clip: r.Clip, decay: r.WeightDecay, beta1: r.Momentum, oneMinusBeta1: 1, stepSize: r.LR,
	}
	switch {
	case r.Adam:
		c[decay] = 0
		c[weightScale] = 1 - r.LR*r.WeightDecay
		c[oneMinusBeta1] = 1 - r.Momentum
		c[beta2] = r.Beta2
		c[oneMinusBeta2] = 1 - r.Beta2
		c[eps] = r.Eps

		// These correct the moments' bias towards their start at zero.
		steps := float64(r.Step + 1)
		c[stepSize] = r.LR / (1 - math.Pow(r.Momentum, steps))
		c[rootScale] = 1 / math.Sqrt(1-math.Pow(r.Beta2, steps))
	case r.Nesterov:
		c[stepSize] = r.LR * r.Momentum
		c[gradientRate] = r.LR
	}
	return c
}

func (m *model) newOptimizer() optimizer {
	return optimizer{
		state:        [2]arrays{m.arraysLike(m.params), m.arraysLike(m.params)},
		coefficients: m.array(dtypes.Float32, numCoefficients*len(m.params)),
		hostRows:     make([]float32, numCoefficients*len(m.params)),
		updates:      map[updateKind]program{},
	}
}

func (t *training) Update(r update.Rule) error {
	if len(t.trained) == 0 {
		return nil
	}

	kind := updateKind{adam: r.Adam, clips: r.Clip > 0}
	if t.updates[kind] == nil {
		compiled, err := t.build(func(b *builder) { t.lowerUpdate(b, kind) })
		if err != nil {
			return err
		}
		t.updates[kind] = compiled
	}

	for i, p := range t.trained {
		row := coefficientsOf(r.For(p))
		convert(t.hostRows[i*numCoefficients:], row[:])
	}
	if err := t.coefficients.upload(t.hostRows); err != nil {
		return err
	}
	return t.updates[kind].run()
}

// lowerUpdate records the update of every trained parameter.
func (t *training) lowerUpdate(b *builder, kind updateKind) {
	coefficient := func(row, index int) *value {
		return b.read(t.coefficients).slice([]int{row*numCoefficients + index}, []int{1}).reshape()
	}
	var c [numCoefficients]*value // scalars
	for i := range c {
		c[i] = coefficient(0, i)
	}

	scale := b.scalar(1)
	if kind.clips {
		squares := b.scalar(0)
		for _, p := range t.trained {
			squares = squares.add(b.read(t.grads[p]).square().sum())
		}
		scale = scale.binary(compute.Function.Min, c[clip].div(squares.sqrt().plus(1e-6))) // as clip_grad_norm_
	}

	for row, p := range t.trained {
		for _, i := range []int{decay, stepSize, gradientRate, weightScale} { // the rest are the same in each row
			c[i] = coefficient(row, i)
		}
		weight := b.read(t.weights[p])
		g := b.read(t.grads[p]).mul(scale).add(weight.mul(c[decay]))
		first := b.read(t.state[0][p]).mul(c[beta1]).add(g.mul(c[oneMinusBeta1]))
		b.write(t.state[0][p], first)
		if !kind.adam {
			b.write(t.weights[p], weight.sub(first.mul(c[stepSize])).sub(g.mul(c[gradientRate])))
			continue
		}

		second := b.read(t.state[1][p]).mul(c[beta2]).add(g.square().mul(c[oneMinusBeta2]))
		b.write(t.state[1][p], second)
		divisor := second.sqrt().mul(c[rootScale]).add(c[eps])
		step := first.div(divisor).mul(c[stepSize])
		b.write(t.weights[p], weight.mul(c[weightScale]).sub(step))
	}
}

func (t *training) State(p *graph.Param, array int, dst []float32) error {
	return t.state[array][p].download(dst)
}

func (t *training) SetState(p *graph.Param, array int, src []float32) error {
	return t.state[array][p].upload(src)
}
