package gpu

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
)

func outputs(net *nn.Net, maxBatch int, x []float32) []float32 {
	plan := Must(net.Inference(nn.PlanConfig{MaxBatch: maxBatch}))
	defer plan.Close()
	y := make([]float32, len(x)/graph.Size(net.Input())*graph.Size(net.Output()))
	OK(plan.Run(y, x))
	return y
}

func training(t *testing.T, net *nn.Net, c nn.TrainingConfig) *nn.Training {
	plan := Must(net.Training(c))
	t.Cleanup(plan.Close)
	return plan
}

// steps trains a net on the CPU and its twin on the device, and compares all that they compute.
func (g *gauge) steps(where string, net func() *nn.Net, c nn.TrainingConfig, o optim.Optimizer, batches ...nn.Batch) {
	g.Helper()
	cpu, gpu := net(), moved(net(), device())
	want, got := training(g.T, cpu, c), training(g.T, gpu, c)
	g.values("outputs", where, outputs(gpu, c.MaxBatch, batches[0].Input), outputs(cpu, c.MaxBatch, batches[0].Input), 0)
	for i, b := range batches {
		where := fmt.Sprint(where, ", batch ", i)
		if i+1 < len(batches) {
			b.Next = batches[i+1].Input
		}
		if g.score(where, Must(got.Backward(b)), Must(want.Backward(b))); !b.More {
			g.tensors("gradients", where, Must(got.Gradients()), Must(want.Gradients()))
			OK(got.Update(o))
			OK(want.Update(o))
		}
	}
	g.tensors("weights", where, Must(gpu.Weights()), Must(cpu.Weights()))
	g.tensors("optimizer's arrays", where, Must(got.State()), Must(want.State()))
	last := batches[len(batches)-1].Input
	g.values("outputs", where+", trained", outputs(gpu, c.MaxBatch, last), outputs(cpu, c.MaxBatch, last), 0)
}

var sgd = optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 0.01}

// The parts hold every layer, with random windows, groups and losses. The last batch leaves rows of the plan empty.
func TestEveryLayerMatchesTheCPU(t *testing.T) {
	g := newGauge(t)
	for _, part := range randnet.Names() {
		for seed := range uint64(6) {
			m := randnet.New(seed, part)
			g.steps(fmt.Sprint(part, " ", seed), m.Net, m.Config(4, 1), sgd, m.Batch(0, 4), m.Batch(4, 8), m.Batch(8, 11))
		}
	}
}

func TestFrozenLayersMatchTheCPU(t *testing.T) {
	g := newGauge(t)
	for seed := range uint64(8) {
		m := randnet.New(seed, []string{"batchnorm", "residual", "twice", "layernorm"}[seed%4], "batchnorm")
		m.Freeze(2, []string{"BatchNorm", ""}[seed/4])
		g.steps(fmt.Sprint("seed ", seed), m.Net, m.Config(4, 1), sgd, m.Batch(0, 4), m.Batch(4, 7))
	}
}

func TestOptimizersMatchTheCPU(t *testing.T) {
	g, m := newGauge(t), randnet.New(1, "layernorm")
	groups := &optim.Groups{LR: map[string]float64{"layers.0": 0.03}, DecayMatricesOnly: true}
	for _, o := range []optim.Optimizer{
		optim.SGD{LR: 0.1, Momentum: 0.8, WeightDecay: 0.5, Nesterov: true, Groups: groups},
		optim.AdamW{LR: 0.01, WeightDecay: 2, Eps: 1e-4, Clip: 0.01, Groups: groups},
		optim.SGD{LR: 0.1},
		optim.SGD{LR: 0.1, Momentum: 0.8, WeightDecay: 0.1, Nesterov: true},
		optim.SGD{LR: 0.1, Momentum: 0.9, Clip: 0.01, Schedule: optim.Cosine{Steps: 4}},
		optim.AdamW{LR: 0.01, WeightDecay: 0.1, Eps: 1e-4},
		optim.AdamW{LR: 0.01, Eps: 1e-4, Clip: 0.01},
	} {
		g.steps(fmt.Sprintf("%#v", o), m.Net, m.Config(4, 1), o, m.Batch(0, 4), m.Batch(4, 8), m.Batch(8, 12), m.Batch(12, 16))
	}
}

// One row gives a batch norm of vectors too little for statistics, and a part may have none.
func TestStepsInPartsMatchTheCPU(t *testing.T) {
	g := newGauge(t)
	for seed := range uint64(4) {
		m := randnet.New(seed, "batchnorm", "dropout", "linear")
		var batches []nn.Batch
		for _, edges := range [][]int{{0, 6, 7, 7, 12}, {12, 12, 18}} {
			for i := 1; i < len(edges); i++ {
				b := m.Batch(edges[i-1], edges[i])
				b.Total, b.More = edges[len(edges)-1]-edges[0], i+1 < len(edges)
				batches = append(batches, b)
			}
		}
		g.steps(fmt.Sprint("seed ", seed), m.Net, m.Config(6, 1), sgd, batches...)
	}
}

func TestDropoutOfEverythingMatchesTheCPU(t *testing.T) {
	net := func() *nn.Net {
		drop := nn.Func(func(x nn.Value) nn.Value { return x.Dropout(1) })
		return Must(nn.New(nn.Sequential{&nn.Linear{In: 3, Out: 5}, drop, &nn.Linear{In: 5, Out: 10}}, nn.Config{Input: []int{3}}))
	}
	newGauge(t).steps("dropout", net, nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 2}}, sgd, noise(net(), 0, 2))
}

func TestTheNextBatchIsOnlyAHint(t *testing.T) {
	g, m := newGauge(t), randnet.New(0, "conv")
	want, got := training(t, m.Net(), m.Config(4, 1)), training(t, moved(m.Net(), device()), m.Config(4, 1))
	promised := m.Batch(8, 12)
	for i, next := range [][]float32{promised.Input, m.Batch(0, 9).Input, nil} {
		b := m.Batch(i, i+4)
		b.Next = next
		g.score(fmt.Sprint("batch ", i), Must(got.Backward(b)), Must(want.Backward(b)))
	}
	clear(promised.Input) // its upload must be forgotten by now
	g.score("the changed batch", Must(got.Backward(promised)), Must(want.Backward(promised)))
}

func TestPlansRunAtOnce(t *testing.T) {
	m := randnet.New(2, "residual")
	net := moved(m.Net(), device())
	var all sync.WaitGroup
	for i := range 4 {
		x := m.Batch(i, 2*i).Input
		want := outputs(net, 3, x)
		all.Go(func() {
			for range 10 {
				if !slices.Equal(outputs(net, 3, x), want) {
					t.Errorf("plan %d gave other outputs beside the rest than alone", i)
				}
			}
		})
	}
	all.Wait()
}

func TestANetMovesBackUnchanged(t *testing.T) {
	m := randnet.New(0, "residual")
	net := moved(m.Net(), device())
	WantError(t, Err(net.Inference(nn.PlanConfig{Profile: true})), "only the CPU can time each layer")
	if net.Device() != device() || moved(net, nil).Device() != nil {
		t.Error("the net does not say where it is")
	}
	if !reflect.DeepEqual(Must(net.Weights()), Must(m.Net().Weights())) {
		t.Error("the weights changed")
	}
}
