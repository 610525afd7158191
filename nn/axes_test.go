package nn_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

func TestErrorsOfAxesAndProducts(t *testing.T) {
	for want, forward := range map[string]nn.Func{
		"Permute: expected each axis":            func(x nn.Value) nn.Value { return x.Permute(1, 0) },
		"Permute: expected distinct axes":        func(x nn.Value) nn.Value { return x.Permute(2, 0, -1) },
		"Transpose: expected distinct axes":      func(x nn.Value) nn.Value { return x.Transpose(0, -4) },
		"has no elements from 2 up to 5":         func(x nn.Value) nn.Value { return x.Slice(1, 2, 5) },
		"has no index -1":                        func(x nn.Value) nn.Value { return x.Select(1, -1) },
		"does not divide into 3 equal parts":     func(x nn.Value) nn.Value { return x.Chunk(3, 1)[2] },
		"Chunk: expected from 1":                 func(x nn.Value) nn.Value { return x.Chunk(0, 1)[0] },
		"Mean: expected distinct axes":           func(x nn.Value) nn.Value { return x.Mean(3) },
		`found "area"`:                           func(x nn.Value) nn.Value { return x.Interpolate(2, 2, "area") },
		"cannot take the size 0×2":               func(x nn.Value) nn.Value { return x.Interpolate(0, 2, "nearest") },
		"MatMul: expected matrices":              func(x nn.Value) nn.Value { return x.MatMul(x.Slice(1, 0, 3)) },
		"Attention: expected queries":            func(x nn.Value) nn.Value { return x.Attention(x, x.Flatten()) },
		"do not fit":                             func(x nn.Value) nn.Value { return x.Attention(x, x.Slice(1, 0, 3)) },
		"Parameter: the layer is nil, or is not": new(nn.Parameter).Value,
	} {
		_, err := nn.New(forward, image)
		wantError(t, err, want)
	}
	_, err := nn.New(&nn.Conv2d{In: 1, Out: 1, Kernel: 3, Padding: 1, SamePadding: true}, image)
	wantError(t, err, "either a Padding or SamePadding")
}

// scrambled applies operations with random arguments, many of them wrong, to the input and a parameter.
type scrambled struct {
	Linear *nn.Linear
	P      *nn.Parameter
	r      *rand.Rand
}

func (s *scrambled) Forward(x nn.Value) nn.Value {
	values := []nn.Value{s.Linear.Forward(x), s.P.Value(x)}
	value := func() nn.Value { return values[s.r.IntN(len(values))] }
	number := func() int { return s.r.IntN(4) - 1 }
	operations := []nn.Func{
		func(x nn.Value) nn.Value { return x.Transpose(number(), number()) },
		func(x nn.Value) nn.Value { return x.Slice(number(), number(), 2) },
		func(x nn.Value) nn.Value { return x.Select(number(), number()) },
		func(x nn.Value) nn.Value { return x.Chunk(2, number())[1] },
		func(x nn.Value) nn.Value { return x.Mean(number()).HardSwish() },
		func(x nn.Value) nn.Value { return x.Interpolate(2, 4, "bicubic") },
		func(x nn.Value) nn.Value { return x.Add(value()) },
		func(x nn.Value) nn.Value { return x.Mul(value()).Scale(0.5) },
		func(x nn.Value) nn.Value { return x.Concat(value()) },
		func(x nn.Value) nn.Value { return x.MatMul(value()) },
		func(x nn.Value) nn.Value { return x.Attention(value(), value()) },
	}
	for range 3 {
		values = append(values, operations[s.r.IntN(len(operations))](value()))
	}
	return values[len(values)-1]
}

// scramble returns a random network, and three rows of input.
func scramble(seed uint64) (*nn.Net, []float32, error) {
	r := rand.New(rand.NewPCG(seed, 0))
	input := make([]float32, 3*64)
	for i := range input {
		input[i] = r.Float32()
	}
	p := &nn.Parameter{Shape: []int{4, 4, 4}[seed%3:], Std: 1, Frozen: seed%4 > 0}
	net, err := nn.New(&scrambled{&nn.Linear{In: 4, Out: 4}, p, r}, nn.Config{Input: []int{4, 4, 4}})
	return net, input, err
}

func TestAnyNetworkThatTracesTrainsRightly(t *testing.T) {
	trained := 0
	for seed := range uint64(2000) {
		net, input, err := scramble(seed)
		if err != nil {
			continue
		}
		plan, err := net.Training(nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 3, Threads: 1}, Loss: nn.MSE})
		if err != nil {
			wantError(t, err, "does not depend on the input")
			continue
		}
		trained++
		batch := nn.Batch{Input: input, Targets: make([]float32, 3*graph.Size(net.Output()))}
		weights := Must(net.Weights())
		lossAfter := func(step float32) float64 {
			Must(tensor.Values[float32](weights["linear.weight"]))[1] += step
			OK(net.SetWeights(weights))
			return Must(plan.Backward(batch)).Loss
		}
		const step = 0.01
		want := (lossAfter(step) - lossAfter(-2*step)) / (2 * step)
		lossAfter(step)
		got := float64(Must(tensor.Values[float32](Must(plan.Gradients())["linear.weight"]))[1])
		if math.Abs(got-want) > 2e-3*(1+math.Abs(want)) {
			t.Errorf("with seed %d, a gradient is %v, and the loss changes by %v", seed, got, want)
		}
		plan.Close()
	}
	if trained < 50 {
		t.Errorf("only %d networks trained", trained)
	}
}

func TestAnyNetworkThatTracesKeepsItsRowsApart(t *testing.T) {
	traced := 0
	for seed := range uint64(600) {
		net, input, err := scramble(seed)
		if err != nil {
			continue
		}
		traced++
		runner := Must(net.Runner(nn.PlanConfig{MaxBatch: 3, Threads: 1}))
		run := func(rows []float32) []float32 {
			outputs := Must(runner.Run(map[string]tensor.Tensor{"input": tensor.Of(rows, len(rows)/64, 4, 4, 4)}))
			return Must(tensor.Values[float32](outputs["output"]))
		}
		if all, last := run(input), run(input[128:]); len(all) != 3*len(last) || !slices.Equal(all[2*len(last):], last) {
			t.Errorf("with seed %d, a row gives %v alone, and the batch %v", seed, last, all)
		}
		runner.Close()
	}
	if traced < 100 {
		t.Errorf("only %d networks traced", traced)
	}
}

func TestAParameterIsNamedByItsFieldAndStartsAsAsked(t *testing.T) {
	module := &scrambled{P: &nn.Parameter{Shape: []int{100, 100}, Mean: 3, Std: 0.5}}
	net := Must(nn.New(&struct {
		nn.Func
		Inner *scrambled
	}{nn.Value.ReLU, module}, image))
	var sum, squares float64
	for _, v := range Must(tensor.Values[float32](Must(net.Weights())["inner.p"])) {
		sum += float64(v)
		squares += float64(v-3) * float64(v-3)
	}
	if mean, std := sum/1e4, math.Sqrt(squares/1e4); math.Abs(mean-3) > 0.02 || math.Abs(std-0.5) > 0.02 {
		t.Errorf("its elements have the mean %v and the deviation %v", mean, std)
	}
}
