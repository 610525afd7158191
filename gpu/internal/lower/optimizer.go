package lower

import (
	"math"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/update"
)

// An optimizer applies a rule to the parameters that have a gradient. A rule's numbers are an input of its program,
// so a schedule compiles nothing.
type optimizer struct {
	state   [2]arrays
	numbers *array
	updates map[method]program // made on first use
}

type method struct{ adam, clips bool }

// The places of a rule's numbers. Both methods are:
//
//	g = clipped grad + decay × weight
//	first = beta1 × first + rest1 × g
//
// and then SGD takes ofFirst × first + ofGradient × g from the weight, and AdamW does:
//
//	second = beta2 × second + rest2 × g²
//	weight = keep × weight − ofFirst × first / (root × √second + eps)
const (
	clip = iota
	decay
	beta1
	rest1
	ofFirst
	ofGradient
	beta2
	rest2
	keep
	root
	eps
	ruleSize
)

func numbersOf(r update.Rule) []float32 {
	n := [ruleSize]float64{clip: r.Clip, decay: r.WeightDecay, beta1: r.Momentum, rest1: 1, ofFirst: r.LR}
	if steps := float64(r.Step + 1); r.Adam {
		n[decay], n[keep], n[eps] = 0, 1-r.LR*r.WeightDecay, r.Eps
		n[rest1], n[beta2], n[rest2] = 1-r.Momentum, r.Beta2, 1-r.Beta2
		n[ofFirst], n[root] = r.LR/(1-math.Pow(r.Momentum, steps)), 1/math.Sqrt(1-math.Pow(r.Beta2, steps))
	} else if r.Nesterov {
		n[ofFirst], n[ofGradient] = r.LR*r.Momentum, r.LR
	}
	numbers := make([]float32, ruleSize)
	convert(numbers, n[:])
	return numbers
}

func (m *model) newOptimizer() optimizer {
	return optimizer{[2]arrays{m.arraysLike(m.params), m.arraysLike(m.params)}, m.array(dtypes.Float32, ruleSize), map[method]program{}}
}

func (t *training) Update(r update.Rule) (err error) {
	m := method{r.Adam, r.Clip > 0}
	if len(t.trained) == 0 {
		return nil
	}
	if t.updates[m] == nil {
		if t.updates[m], err = t.build(func(b *builder) { t.lowerUpdate(b, m) }); err != nil {
			return err
		}
	}
	if err := t.numbers.upload(numbersOf(r)); err != nil {
		return err
	}
	return t.updates[m].run()
}

func (t *training) lowerUpdate(b *builder, m method) {
	var n [ruleSize]*value
	for i := range n {
		n[i] = b.read(t.numbers).slice([]int{i}, []int{1}).reshape()
	}
	scale := b.number(1)
	if m.clips {
		squares := b.number(0)
		for _, p := range t.trained {
			squares = squares.add(b.read(t.grads[p]).square().sum())
		}
		scale = scale.pair(compute.Function.Min, n[clip].div(squares.sqrt().plus(1e-6)))
	}
	for _, p := range t.trained {
		weight := b.read(t.weights[p])
		g := b.read(t.grads[p]).mul(scale).add(weight.mul(n[decay]))
		first := b.read(t.state[0][p]).mul(n[beta1]).add(g.mul(n[rest1]))
		if b.write(t.state[0][p], first); !m.adam {
			b.write(t.weights[p], weight.sub(first.mul(n[ofFirst])).sub(g.mul(n[ofGradient])))
			continue
		}
		second := b.read(t.state[1][p]).mul(n[beta2]).add(g.square().mul(n[rest2]))
		b.write(t.state[1][p], second)
		b.write(t.weights[p], weight.mul(n[keep]).sub(first.div(second.sqrt().mul(n[root]).add(n[eps])).mul(n[ofFirst])))
	}
}

func (t *training) State(p *graph.Param, array int, dst []float32) error {
	return t.state[array][p].download(dst)
}

func (t *training) SetState(p *graph.Param, array int, src []float32) error {
	return t.state[array][p].upload(src)
}
