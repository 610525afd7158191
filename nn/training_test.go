package nn_test

import (
	"maps"
	"math"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
)

func TestPartsAddUpToOneBatch(t *testing.T) {
	eachModel(t, func(t *testing.T, m *randnet.Model) {
		net := m.Freeze(1, "BatchNorm").Net()
		whole, parts := training(t, net, m.Config(9, 1)), training(t, net, m.Config(4, 1))
		want := must(whole.Backward(m.Batch(0, 9)))
		for _, edges := range [][]int{{0, 4, 4, 8, 9}, {0, 0, 3, 6, 9, 9}} {
			var got nn.Score
			for i := range len(edges) - 1 {
				b := m.Batch(edges[i], edges[i+1])
				b.Total, b.More = 9, i < len(edges)-2
				got = must(parts.Backward(b))
			}
			if !near(got.Loss, want.Loss, 1e-6) || got.Correct != want.Correct {
				t.Errorf("parts %v score %v, want %v", edges, got, want)
			}
			wantClose(t, "the gradients", must(parts.Gradients()), must(whole.Gradients()), 1e-5)
		}
	})
}

// A rank adds its arrays to those of other goroutines.
type rank struct {
	id    int
	links [][]chan []float64 // by sender and receiver
}

func newRanks(n int) (ranks []*rank) {
	links := make([][]chan []float64, n)
	for i := range links {
		for range n {
			links[i] = append(links[i], make(chan []float64, 2))
		}
		ranks = append(ranks, &rank{i, links})
	}
	return ranks
}

func (r *rank) Sum(x []float64) error {
	for _, link := range r.links[r.id] {
		link <- slices.Clone(x)
	}
	clear(x)
	for _, from := range r.links {
		for i, v := range <-from[r.id] {
			x[i] += v
		}
	}
	return nil
}

func (r *rank) SumGradients(bucket []float32) error {
	x := make([]float64, len(bucket))
	for i, v := range bucket {
		x[i] = float64(v)
	}
	err := r.Sum(x)
	for i, v := range x {
		bucket[i] = float32(v)
	}
	return err
}

func (*rank) Wait() error { return nil }

func TestSyncBatchNormEqualsOneProcess(t *testing.T) {
	for seed := range uint64(12) {
		m := randnet.New(seed, []string{"batchnorm", "residual", "twice", "linear"}[seed%4], "dropout", "batchnorm")
		if seed%3 == 2 {
			m.Freeze(3, "")
		}
		one, edges := m.Net(), []int{0, 5, 5, 6, 8}
		alone := training(t, one, m.Config(8, 1))
		want := must(alone.Backward(m.Batch(0, 8)))
		weights := make([]map[string]tensor.Tensor, len(edges)-1)
		var all sync.WaitGroup
		for i, r := range newRanks(len(weights)) {
			all.Go(func() {
				net, c, b := m.Net(), m.Config(5, 1), m.Batch(edges[i], edges[i+1])
				c.Ranks, c.SyncBatchNorm, b.Total = r, true, 8
				plan := training(t, net, c)
				if got := must(plan.Backward(b)); !near(got.Loss, want.Loss, 1e-6) || got.Correct != want.Correct {
					t.Errorf("seed %d: rank %d scores %v, want %v", seed, i, got, want)
				}
				weights[i] = must(net.Weights())
				wantClose(t, "the gradients", must(plan.Gradients()), must(alone.Gradients()), 5e-5)
				wantClose(t, "the statistics", weights[i], must(one.Weights()), 1e-6)
			})
		}
		all.Wait()
		if slices.ContainsFunc(weights, func(w map[string]tensor.Tensor) bool { return !reflect.DeepEqual(w, weights[0]) }) {
			t.Errorf("seed %d: the ranks' statistics differ", seed)
		}
	}
}

func TestOneValueAChannelUsesTheRunningStatistics(t *testing.T) {
	model := nn.Sequential{&nn.Linear{In: 3, Out: 9}, &nn.BatchNorm{Channels: 9}, &nn.Linear{In: 9, Out: 2}}
	net, b := must(nn.New(model, nn.Config{Input: []int{3}})), nn.Batch{Input: []float32{1, -2, 3}, Labels: []int{1}}
	plan := training(t, net, nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 2}})
	frozen := training(t, net, nn.TrainingConfig{Freeze: []string{"1"}})
	must(plan.Backward(nn.Batch{Input: []float32{4, 5, 6, 0, 1, 0}, Labels: []int{0, 1}}))
	before := must(net.Weights())
	if got, want := must(plan.Backward(b)), must(frozen.Backward(b)); got != want {
		t.Errorf("the score is %v, and with a frozen batch norm %v", got, want)
	}
	wantClose(t, "the gradients", must(plan.Gradients()), must(frozen.Gradients()), 0)
	wantClose(t, "the statistics", must(net.Weights()), before, 0)
}

func TestDropoutDependsOnlyOnTheKey(t *testing.T) {
	const size = 11 * 9 * 10
	drop := nn.Func(func(x nn.Value) nn.Value { return x.Dropout(0.25) })
	net := must(nn.New(nn.Sequential{&nn.LayerNorm{Shape: []int{11, 9, 10}}, drop}, nn.Config{Input: []int{11, 9, 10}}))
	// Outputs are zero, so only the one row with targets has a gradient, which is zero where it was dropped.
	mask := func(maxBatch, row int, keys ...uint64) (dropped []int) {
		plan := training(t, net, nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: maxBatch}, Loss: nn.MSE})
		b := nn.Batch{Input: make([]float32, len(keys)*size), Targets: make([]float32, len(keys)*size), Keys: keys}
		copy(b.Targets[row*size:], slices.Repeat([]float32{1}, size))
		must(plan.Backward(b))
		for i, g := range widen(must(plan.Gradients()))["0.bias"] {
			if g == 0 {
				dropped = append(dropped, i)
			}
		}
		return dropped
	}
	want := mask(1, 0, 7)
	if share := float64(len(want)) / size; math.Abs(share-0.25) > 0.05 {
		t.Errorf("%.2f of the elements were dropped, want 0.25", share)
	}
	if !slices.Equal(mask(20, 2, 1, 2, 7, 3), want) || slices.Equal(mask(1, 0, 8), want) {
		t.Error("the mask should change with the row's key, and with nothing else")
	}
}

func TestStateResumesToTheSameBits(t *testing.T) {
	m := randnet.New(1, "residual", "dropout")
	for _, o := range []optim.Optimizer{
		optim.SGD{Momentum: 0.9, Nesterov: true, Schedule: optim.Step{Every: 3}},
		optim.AdamW{WeightDecay: 0.1, Clip: 0.5, Schedule: optim.Cosine{Steps: 4, WarmUp: 1}},
	} {
		twoSteps := func(plan *nn.Training) {
			for step := range 2 {
				b := m.Batch(step, step+4)
				b.Keys = nil
				must(plan.Backward(b))
				must(0, plan.Update(o))
			}
		}
		net := m.Net()
		plan := training(t, net, m.Config(4, 1))
		twoSteps(plan)
		copied := must(nn.New(m, nn.Config{Input: m.Input, Weights: must(net.Weights())}))
		resumed, state := training(t, copied, m.Config(4, 2)), must(plan.State())
		must(0, resumed.SetState(state))
		twoSteps(plan)
		twoSteps(resumed)
		if !reflect.DeepEqual(must(copied.Weights()), must(net.Weights())) {
			t.Errorf("%T: the resumed plan reached other weights", o)
		}

		for name := range state {
			partial := maps.Clone(state)
			delete(partial, name)
			wantError(t, resumed.SetState(partial), name)
		}
		if !reflect.DeepEqual(must(resumed.State()), must(plan.State())) {
			t.Errorf("%T: a refused state changed the plan's", o)
		}
	}
}

func TestABatchTooLargeIsRefused(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is asked how much memory is left")
	}
	for _, channels := range []int{2, 64} {
		model := nn.Sequential{&nn.Conv2d{In: 3, Out: channels, Kernel: 3}, &nn.Conv2d{In: channels, Out: channels, Kernel: 3}}
		net, c := must(nn.New(model, nn.Config{Input: []int{3, 1000, 1000}})), nn.PlanConfig{MaxBatch: 1 << 20, Threads: 1}
		_, err := net.Training(nn.TrainingConfig{PlanConfig: c, Loss: nn.MSE})
		wantError(t, err, "a batch of 1048576 needs", "GB of memory", "smaller batch")
		plan, err := net.Inference(c)
		if channels == 2 {
			wantError(t, err, "a batch of 1048576 needs")
		} else {
			must(plan, err).Close() // it takes a row at a time
		}
	}
}

func TestErrorsNameTheNewLayers(t *testing.T) {
	op := func(f func(nn.Value) nn.Value) nn.Module { return nn.Func(f) }
	for want, second := range map[string]nn.Module{
		"1: expected 5 channels, found shape [6 4 4]":   &nn.BatchNorm{Channels: 5},
		"1: expected an Eps":                            &nn.BatchNorm{Channels: 6, Momentum: 2},
		"1: expected a shape that ends in [6 4]":        &nn.LayerNorm{Shape: []int{6, 4}},
		"1: 4 groups do not divide 6 and 8":             &nn.Conv2d{In: 6, Out: 8, Kernel: 1, Groups: 4},
		"1: a 3×3 kernel does not fit":                  &nn.Conv2d{In: 6, Out: 8, Kernel: 3, Dilation: 2},
		"AvgPool2d after 0: expected a stride":          op(nn.Pool{Size: 2, Padding: 2}.Average),
		"AdaptiveAvgPool2d after 0: expected":           op(func(x nn.Value) nn.Value { return x.AdaptiveAvgPool2d(0, 1) }),
		"Dropout after 0: expected a chance":            op(func(x nn.Value) nn.Value { return x.Dropout(1.5) }),
		"Reshape after 0: rows of shape [6 4 4] cannot": op(func(x nn.Value) nn.Value { return x.Reshape(5, -1) }),
		"Mul after 0: expected two values":              op(func(x nn.Value) nn.Value { return x.Mul(x.Flatten()) }),
		"Concat after 0: expected shapes":               op(func(x nn.Value) nn.Value { return x.Concat(x.MaxPool2d(2)) }),
	} {
		_, err := nn.New(nn.Sequential{&nn.Conv2d{In: 1, Out: 6, Kernel: 1}, second}, image)
		wantError(t, err, want)
	}
	_, err := must(nn.New(newCustom(whole), image)).Training(nn.TrainingConfig{Freeze: []string{"conv"}})
	wantError(t, err, `no layer "conv"`, "conv1, head")
}
