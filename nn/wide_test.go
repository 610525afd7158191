package nn_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
)

// eachModel runs a test on models that between them have every kind of layer.
func eachModel(t *testing.T, test func(t *testing.T, m *randnet.Model)) {
	for i, name := range randnet.Names() {
		t.Run(name, func(t *testing.T) { test(t, randnet.New(1, name)) })
		t.Run(fmt.Sprint("mixed", i), func(t *testing.T) { test(t, randnet.Mixed(uint64(i), "broad")) })
	}
}

func training(t *testing.T, net *nn.Net, c nn.TrainingConfig) *nn.Training {
	plan := must(net.Training(c))
	t.Cleanup(plan.Close)
	return plan
}

func inference(t *testing.T, net *nn.Net, maxBatch, threads int) *nn.Inference {
	plan := must(net.Inference(nn.PlanConfig{MaxBatch: maxBatch, Threads: threads}))
	t.Cleanup(plan.Close)
	return plan
}

func outputs(plan *nn.Inference, b nn.Batch) []float32 {
	out := make([]float32, len(b.Targets))
	must(0, plan.Run(out, b.Input))
	return out
}

func poisoned(b nn.Batch) nn.Batch {
	b.Input = slices.Repeat([]float32{float32(math.NaN())}, len(b.Input))
	return b
}

// wantClose compares arrays all together, by relative L2 distance.
func wantClose(t *testing.T, what string, got, want map[string]tensor.Tensor, tolerance float64) {
	t.Helper()
	var apart, whole float64
	for name, w := range want {
		g, _ := tensor.Values[float32](got[name])
		values, _ := tensor.Values[float32](w)
		for i, v := range values {
			apart, whole = apart+float64(g[i]-v)*float64(g[i]-v), whole+float64(v)*float64(v)
		}
	}
	if !(math.Sqrt(apart) <= tolerance*math.Sqrt(whole)) {
		t.Errorf("%s differ by %.2g, want at most %g", what, math.Sqrt(apart/whole), tolerance)
	}
}

func TestThreadsNeverChangeWideModels(t *testing.T) {
	eachModel(t, func(t *testing.T, m *randnet.Model) {
		var results [2][]any
		for i, threads := range []int{1, 3} {
			net := m.Net()
			plan := training(t, net, m.Config(17, threads))
			for _, rows := range []int{17, 0, 5} {
				must(plan.Backward(m.Batch(0, rows)))
				must(0, plan.Update(optim.AdamW{WeightDecay: 0.01, Clip: 0.1}))
			}
			results[i] = []any{must(net.Weights()), outputs(inference(t, net, 9, threads), m.Batch(0, 9))}
		}
		if !reflect.DeepEqual(results[0], results[1]) {
			t.Error("3 threads gave other weights or outputs than 1")
		}
	})
}

func TestAWideRowDependsOnNothingElse(t *testing.T) {
	eachModel(t, func(t *testing.T, m *randnet.Model) {
		net, b, size := m.Net(), m.Batch(0, 7), m.OutputSize()
		plan, single := inference(t, net, 11, 2), inference(t, m.Net(), 1, 1)
		outputs(plan, poisoned(m.Batch(0, 11)))
		copy(b.Input[3*len(b.Input)/7:], poisoned(m.Batch(3, 4)).Input)
		all := outputs(plan, b)
		for _, row := range []int{0, 2, 4, 6} {
			if !slices.Equal(outputs([]*nn.Inference{single, plan}[row/6], m.Batch(row, row+1)), all[row*size:][:size]) {
				t.Errorf("row %d alone gives another output than among others", row)
			}
		}
	})
}

func TestAnEarlierBatchLeavesNoTrace(t *testing.T) {
	eachModel(t, func(t *testing.T, m *randnet.Model) {
		net, b := m.Net(), m.Batch(0, 3)
		first, fresh, used := must(net.Weights()), training(t, m.Net(), m.Config(9, 1)), training(t, net, m.Config(9, 1))
		must(used.Backward(poisoned(m.Batch(0, 9))))
		must(0, net.SetWeights(first)) // for the running statistics
		if must(used.Backward(b)) != must(fresh.Backward(b)) || !reflect.DeepEqual(must(used.Gradients()), must(fresh.Gradients())) {
			t.Error("a batch of NaNs changed the loss or the gradients of the next")
		}
	})
}

func TestWidePlansDoNotAllocate(t *testing.T) {
	eachModel(t, func(t *testing.T, m *randnet.Model) {
		if slices.ContainsFunc(m.Steps, func(s randnet.Step) bool { return s.Op == "Bicubic" }) {
			t.Skip("a table of positions is interpolated by the plain evaluation, which allocates")
		}
		net, b := m.Net(), m.Batch(0, 4)
		train, infer, out := training(t, net, m.Config(16, 2)), inference(t, net, 4, 2), make([]float32, len(b.Targets))
		groups := &optim.Groups{LR: map[string]float64{"layers": 0.01}, NoDecay: []string{"layers.0"}, DecayMatricesOnly: true}
		var adam optim.Optimizer = optim.AdamW{Clip: 1, Schedule: optim.Cosine{Steps: 9}, Groups: groups}
		b.Keys, b.Total = nil, 8
		if n := testing.AllocsPerRun(3, func() {
			for _, b.More = range []bool{true, false} {
				must(train.Backward(b))
			}
			must(0, train.Update(adam))
			must(0, infer.Run(out, b.Input))
		}); n != 0 {
			t.Errorf("a step makes %v allocations", n)
		}
	})
}

func TestInferenceSeesChangedWeights(t *testing.T) {
	eachModel(t, func(t *testing.T, m *randnet.Model) {
		net, b := m.Net(), m.Batch(0, 3)
		first, train, infer := must(net.Weights()), training(t, net, m.Config(3, 1)), inference(t, net, 3, 1)
		outputs(infer, b)
		for i, change := range []func(){
			func() { must(train.Backward(b)) },
			func() { must(0, train.Update(optim.SGD{LR: 0.1})) },
			func() { must(0, net.SetWeights(first)) },
		} {
			change()
			outputs(infer, nn.Batch{})
			copied := must(nn.New(m, nn.Config{Input: m.Input, Weights: must(net.Weights())}))
			if !slices.Equal(outputs(infer, b), outputs(inference(t, copied, 3, 1), b)) {
				t.Errorf("after change %d, the outputs are not those of the weights", i)
			}
		}
	})
}

// Backward changes no weights once the batch norms are frozen, so it may run too.
func TestPlansRunAtOnce(t *testing.T) {
	eachModel(t, func(t *testing.T, m *randnet.Model) {
		net, b := m.Freeze(1, "BatchNorm").Net(), m.Batch(0, 2)
		want := outputs(inference(t, m.Net(), 2, 1), b)
		var all sync.WaitGroup
		for i := range 3 {
			all.Go(func() {
				train, infer := training(t, net, m.Config(2, 1)), inference(t, net, 2+i, 1+i%2)
				for range 2 {
					if must(train.Backward(b)); !slices.Equal(outputs(infer, b), want) {
						t.Errorf("plan %d gives other outputs than one alone", i)
					}
				}
			})
		}
		all.Wait()
	})
}
