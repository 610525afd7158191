package nn_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type weights = map[string][]float64

func widen(tensors map[string]tensor.Tensor) weights {
	w := weights{}
	for name, t := range tensors {
		values, _ := tensor.Values[float32](t) // but for counts
		for _, v := range values {
			w[name] = append(w[name], float64(v))
		}
	}
	return w
}

// A chain is a random model, built both for a plan and for the reference.
type chain struct {
	Layers    []nn.Module
	input     []int
	classes   int
	traced    []func(nn.Value) nn.Value
	reference []func(array, weights) array
}

func (m *chain) Forward(x nn.Value) nn.Value {
	for _, f := range m.traced {
		x = f(x)
	}
	return x
}

func (m *chain) then(traced func(nn.Value) nn.Value, reference func(array, weights) array) {
	m.traced, m.reference = append(m.traced, traced), append(m.reference, reference)
}

func (m *chain) layer(l nn.Module) func(array, weights) array {
	name := fmt.Sprintf("layers.%d.", len(m.Layers))
	m.Layers = append(m.Layers, l)
	return func(a array, w weights) array {
		if conv, ok := l.(*nn.Conv2d); ok {
			return a.conv(conv, w[name+"weight"], w[name+"bias"])
		}
		return a.linear(w[name+"weight"], w[name+"bias"])
	}
}

// residual adds x + l(relu(l(x))), which uses a value and a layer twice.
func (m *chain) residual(l nn.Module) {
	f := m.layer(l)
	m.then(func(x nn.Value) nn.Value { return x.Add(l.Forward(l.Forward(x).ReLU())) },
		func(a array, w weights) array { return a.add(f(f(a, w).relu(), w)) })
}

func randomChain(r *rand.Rand, scale int) *chain {
	widths := [][]int{{1, 2, 3, 5, 7}, {3, 8 * scale, 11 * scale, 16 * scale, 19 * scale}}[r.IntN(2)] // narrow models have their own layout
	width := func() int { return widths[r.IntN(len(widths))] }
	c, h, w := 1+r.IntN(3), (3+r.IntN(8))*scale, (3+r.IntN(8))*scale
	m := &chain{input: []int{c, h, w}, classes: 2 + r.IntN(10)}
	relu := func() { m.then(nn.Value.ReLU, func(a array, _ weights) array { return a.relu() }) }
	for range r.IntN(6) {
		switch r.IntN(6) {
		case 0, 1:
			size := 1 + r.IntN(min(h, w, 3))
			m.then(func(x nn.Value) nn.Value { return x.MaxPool2d(size) }, func(a array, _ weights) array { return a.pool(size) })
			h, w = h/size, w/size
		case 2:
			[]func(){relu, func() { m.residual(&nn.Conv2d{In: c, Out: c, Kernel: 3, Stride: 1, Padding: 1}) }}[r.IntN(2)]()
		default:
			l := &nn.Conv2d{In: c, Out: width(), Stride: 1 + r.IntN(2), Padding: r.IntN(2), NoBias: r.IntN(4) == 0}
			l.Kernel = 1 + r.IntN(min(min(h, w)+2*l.Padding, 4))
			m.then(l.Forward, m.layer(l))
			c, h, w = l.Out, (h+2*l.Padding-l.Kernel)/l.Stride+1, (w+2*l.Padding-l.Kernel)/l.Stride+1
		}
	}
	m.then(nn.Value.Flatten, func(a array, _ weights) array { return array{len(a.v), 1, 1, a.v} })
	logSoftmax := func() { m.then(nn.Value.LogSoftmax, func(a array, _ weights) array { return a.logSoftmax() }) }
	hidden := &nn.Linear{In: c * h * w, Out: 3 * width(), NoBias: r.IntN(4) == 0}
	m.then(hidden.Forward, m.layer(hidden))
	[]func(){relu, logSoftmax, func() { m.residual(&nn.Linear{In: hidden.Out, Out: hidden.Out}) }}[r.IntN(3)]()
	last := &nn.Linear{In: hidden.Out, Out: m.classes}
	m.then(last.Forward, m.layer(last))
	if r.IntN(2) == 0 {
		logSoftmax()
	}
	return m
}

func (m *chain) rowSize() int { return m.input[0] * m.input[1] * m.input[2] }

func (m *chain) batch(r *rand.Rand, rows int) nn.Batch {
	var b nn.Batch
	for range rows {
		b.Labels = append(b.Labels, r.IntN(m.classes))
		for range m.rowSize() {
			b.Input = append(b.Input, float32(r.NormFloat64()))
		}
	}
	return b
}

// run is the reference's outputs and mean loss.
func (m *chain) run(b nn.Batch, w weights) (outputs []float64, loss float64) {
	for row, label := range b.Labels {
		a := array{m.input[0], m.input[1], m.input[2], nil}
		for _, v := range b.Input[row*m.rowSize():][:m.rowSize()] {
			a.v = append(a.v, float64(v))
		}
		for _, f := range m.reference {
			a = f(a, w)
		}
		outputs, loss = append(outputs, a.v...), loss-a.logSoftmax().v[label]/float64(len(b.Labels))
	}
	return outputs, loss
}

func near(got, want, tolerance float64) bool {
	return math.Abs(got-want) <= tolerance*(1+math.Abs(want))
}

// The seeds are fixed, since a ReLU whose input rounds to the other side of zero would spoil the comparison.
func TestPlansMatchTheReference(t *testing.T) {
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 1))
		m := randomChain(r, 1)
		net := must(nn.New(m, nn.Config{Input: m.input, Seed: seed}))
		config := nn.PlanConfig{MaxBatch: 1 + r.IntN(20), Threads: 1}
		inference, training := must(net.Inference(config)), must(net.Training(nn.TrainingConfig{PlanConfig: config}))
		must(training.Backward(m.batch(r, config.MaxBatch))) // what this leaves in memory must not matter

		b, w := m.batch(r, 1+r.IntN(config.MaxBatch)), widen(must(net.Weights()))
		want, loss := m.run(b, w)
		got := make([]float32, len(want))
		must(0, inference.Run(got, b.Input))
		if !slices.EqualFunc(got, want, func(g float32, w float64) bool { return near(float64(g), w, 1e-5) }) {
			t.Fatalf("seed %d: outputs are %v, want %v", seed, got, want)
		}
		if score := must(training.Backward(b)); !near(score.Loss, loss, 1e-5) {
			t.Fatalf("seed %d: loss is %v, want %v", seed, score.Loss, loss)
		}

		// Each gradient must give the slope of the reference's loss in a random direction.
		const step = 1e-8
		grads := widen(must(training.Gradients()))
		for _, name := range slices.Sorted(maps.Keys(w)) {
			moved, slope := maps.Clone(w), 0.0
			moved[name] = slices.Clone(w[name])
			for i, g := range grads[name] {
				d := r.NormFloat64()
				moved[name][i] += step * d
				slope += g * d
			}
			if _, after := m.run(b, moved); !near(slope, (after-loss)/step, 2e-5) {
				t.Fatalf("seed %d: the slope along %s is %v, want %v", seed, name, slope, (after-loss)/step)
			}
		}
	}
}

func TestThreadsNeverChangeTheWeights(t *testing.T) {
	for seed := range uint64(12) {
		var first map[string]tensor.Tensor
		for _, threads := range []int{1, 2, 5} {
			r := rand.New(rand.NewPCG(seed, 2))
			m := randomChain(r, 3) // large enough that steps are shared
			net := must(nn.New(m, nn.Config{Input: m.input}))
			plan := must(net.Training(nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 37, Threads: threads}}))
			for _, rows := range []int{37, 0, 11} {
				must(plan.Backward(m.batch(r, rows)))
				must(0, plan.Update(optim.SGD{Momentum: 0.9, WeightDecay: 0.01}))
			}
			plan.Close()
			if got := must(net.Weights()); first == nil {
				first = got
			} else if !reflect.DeepEqual(got, first) {
				t.Fatalf("seed %d: %d threads gave other weights than 1", seed, threads)
			}
		}
	}
}

func TestARowDoesNotDependOnItsNeighbours(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 3))
		m := randomChain(r, 1)
		net := must(nn.New(m, nn.Config{Input: m.input}))
		plan, single := must(net.Inference(nn.PlanConfig{MaxBatch: 20})), must(net.Inference(nn.PlanConfig{Threads: 1}))
		defer plan.Close()
		rows := 1 + r.IntN(20)
		b, all, one := m.batch(r, rows), make([]float32, rows*m.classes), make([]float32, m.classes)
		b.Input[0] = float32(math.NaN())
		must(0, plan.Run(all, b.Input))
		for row := 1; row < rows; row++ {
			must(0, []*nn.Inference{plan, single}[row%2].Run(one, b.Input[row*m.rowSize():][:m.rowSize()]))
			if want := all[row*m.classes:][:m.classes]; !slices.Equal(one, want) {
				t.Fatalf("row %d alone gives %v, and among %d gives %v", row, one, rows, want)
			}
		}
	})
}

func TestPlansDoNotAllocate(t *testing.T) {
	for seed := range uint64(8) {
		r := rand.New(rand.NewPCG(seed, 4))
		m := randomChain(r, 2)
		net, config := must(nn.New(m, nn.Config{Input: m.input})), nn.PlanConfig{MaxBatch: 32, Threads: 1 + int(seed%2)}
		inference, training := must(net.Inference(config)), must(net.Training(nn.TrainingConfig{PlanConfig: config}))
		b, out := m.batch(r, 32), make([]float32, 32*m.classes)
		var sgd optim.Optimizer = optim.SGD{Momentum: 0.9}
		if n := testing.AllocsPerRun(5, func() {
			must(training.Backward(b))
			must(0, training.Update(sgd))
			must(0, inference.Run(out, b.Input))
		}); n != 0 {
			t.Errorf("seed %d: a step makes %v allocations", seed, n)
		}
		inference.Close()
		training.Close()
	}
}

// doubler acts as a second rank with the same rows, and records the calls.
type doubler struct{ calls []int }

func (d *doubler) SumGradients(bucket []float32) error {
	d.calls = append(d.calls, len(bucket))
	for i := range bucket {
		bucket[i] *= 2
	}
	return nil
}

func (d *doubler) Sum(x []float64) error {
	d.calls = append(d.calls, -len(x))
	for i := range x {
		x[i] *= 2
	}
	return nil
}

func (d *doubler) Wait() error { return nil }

func TestRanksGetEachFinishedGradientOnce(t *testing.T) {
	m := &chain{input: []int{600, 1, 1}, classes: 600}
	m.then(nn.Value.Flatten, nil)
	for range 3 {
		l := &nn.Linear{In: 600, Out: 600}
		m.then(l.Forward, m.layer(l))
	}
	net, ranks, config := must(nn.New(m, nn.Config{Input: m.input})), &doubler{}, nn.PlanConfig{MaxBatch: 4, Threads: 1}
	alone := must(net.Training(nn.TrainingConfig{PlanConfig: config}))
	shared := must(net.Training(nn.TrainingConfig{PlanConfig: config, Ranks: ranks}))

	b := m.batch(rand.New(rand.NewPCG(1, 5)), 4)
	want := must(alone.Backward(b))
	b.Total = 8
	if got := must(shared.Backward(b)); got.Loss != want.Loss || !reflect.DeepEqual(must(shared.Gradients()), must(alone.Gradients())) {
		t.Errorf("two ranks with the same rows differ from one: loss %v, want %v", got.Loss, want.Loss)
	}
	withRows := ranks.calls
	ranks.calls = nil
	must(shared.Backward(nn.Batch{Total: 4}))
	if len(withRows) != 4 || !slices.Equal(ranks.calls, withRows) {
		t.Errorf("calls with rows are %v and without are %v: want three buckets and a sum in both", withRows, ranks.calls)
	}
	for name, grad := range widen(must(shared.Gradients())) {
		if slices.Max(grad) != 0 || slices.Min(grad) != 0 {
			t.Errorf("a rank with no rows has a gradient for %s", name)
		}
	}
}
