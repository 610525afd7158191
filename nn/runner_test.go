package nn_test

import (
	"errors"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
)

type tensors = map[string]tensor.Tensor

// lookupNet sums the entries of a table that "ids" names, along an axis.
func lookupNet(batch, axis int) *nn.Net {
	var b graph.Builder
	ids := b.Input("ids", tensor.I64, []int{batch, graph.Unknown}, []string{"", "tokens"})
	entries := b.Add(graph.Gather, 0, b.Param(&graph.Param{Name: "table", Shape: []int{3}}), ids)
	b.Output("sum", b.Add(graph.ReduceSum, true, entries, b.Ints(axis)), nil)
	OK(b.Err)
	return Must(link.NewNet(&b.Graph, tensors{"table": tensor.Of([]float32{1, 10, 100})})).(*nn.Net)
}

func wantSums(t *testing.T, r *nn.Runner, ids tensor.Tensor, want tensor.Tensor) {
	t.Helper()
	if got := Must(r.Run(tensors{"ids": ids}))["sum"]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v %v, want %v %v", got, Must(tensor.Values[float32](got)), want, Must(tensor.Values[float32](want)))
	}
}

func TestRunnerTakesAnyRowsAndLengths(t *testing.T) {
	for _, batch := range []int{graph.Unknown, 1} {
		net := lookupNet(batch, 1)
		if s := net.Signature(); !s.Batched || !slices.Equal(s.Inputs[0].Shape, []int{-1, -1}) {
			t.Errorf("the signature is %+v", s)
		}
		r := Must(net.Runner(nn.PlanConfig{MaxBatch: 2}))
		wantSums(t, r, tensor.Of([]int64{0, 1}, 1, 2), tensor.Of([]float32{11}, 1, 1))
		wantSums(t, r, tensor.Of([]int64{0, 1, 2, 2, 1, 1}, 3, 2), tensor.Of([]float32{11, 200, 20}, 3, 1))
		for length := range 80 { // more shapes than it keeps plans for
			wantSums(t, r, tensor.Of(make([]int64, length), 1, length), tensor.Of([]float32{float32(length)}, 1, 1))
		}
		OK(net.SetWeights(tensors{"table": tensor.Of([]float32{2, 20, 200})}))
		wantSums(t, r, tensor.Of([]int64{0, 1}, 1, 2), tensor.Of([]float32{22}, 1, 1))
		r.Close()
	}
}

func TestRunnerKeepsDependentRowsTogether(t *testing.T) {
	net := lookupNet(graph.Unknown, 0)
	if net.Signature().Batched {
		t.Error("a sum over the batch is called batched")
	}
	r := Must(net.Runner(nn.PlanConfig{}))
	defer r.Close()
	wantSums(t, r, tensor.Of([]int64{0, 1, 2, 2, 1, 1}, 3, 2), tensor.Of([]float32{111, 120}, 1, 2))
}

func TestRunnerBlamesBadInputs(t *testing.T) {
	r := Must(lookupNet(graph.Unknown, 1).Runner(nn.PlanConfig{MaxBatch: 4}))
	defer r.Close()
	good := tensor.Of([]int64{0, 1}, 1, 2)
	for cause, inputs := range map[string]tensors{
		`input "ids" is missing`: {},
		`no input "mask"`:        {"ids": good, "mask": good},
		"must be int64":          {"ids": tensor.Of([]float32{0, 1}, 1, 2)},
		"found [3]":              {"ids": tensor.Of([]int64{0, 1, 2})},
		"index out of range":     {"ids": tensor.Of([]int64{0, 1, 2, 3}, 2, 2)},
	} {
		_, err := r.Run(inputs)
		WantError(t, err, cause)
		if !errors.Is(err, nn.ErrInput) {
			t.Errorf("%v is not an ErrInput", err)
		}
		wantSums(t, r, good, tensor.Of([]float32{11}, 1, 1))
	}
}

// Inference gives back the memory of weights that it has packed. Every other use must find them again.
func TestLargeWeightsOutlivePacking(t *testing.T) {
	const in, hidden = 300, 500
	build := func() *nn.Net {
		layers := nn.Sequential{&nn.Linear{In: in, Out: hidden}, &nn.Linear{In: hidden, Out: in}}
		return Must(nn.New(layers, nn.Config{Input: []int{in}}))
	}
	x := slices.Repeat([]float32{1, -2, 3}, in/3)
	infer := func(net *nn.Net) []float32 {
		plan, y := Must(net.Inference(nn.PlanConfig{})), make([]float32, in)
		defer plan.Close()
		OK(plan.Run(y, x))
		return y
	}
	step := func(net *nn.Net) {
		plan := Must(net.Training(nn.TrainingConfig{}))
		defer plan.Close()
		Must(plan.Backward(nn.Batch{Input: x, Labels: []int{1}}))
		OK(plan.Update(optim.SGD{LR: 0.1}))
	}

	packed, plain := build(), build()
	for _, change := range []func(*nn.Net){
		func(*nn.Net) {},
		func(net *nn.Net) { OK(net.SetWeights(Must(net.Weights()))) },
		step,
		step,
	} {
		infer(packed)
		change(packed)
		change(plain)
		fresh := build()
		OK(fresh.SetWeights(Must(plain.Weights())))
		if !slices.Equal(infer(packed), infer(fresh)) || !reflect.DeepEqual(Must(packed.Weights()), Must(plain.Weights())) {
			t.Fatal("a network that has run inference differs from one that has not")
		}
	}
}

// The first plans to run pack the weights, while others wait for them, or read them.
func TestLargeWeightsArePackedWhileInUse(t *testing.T) {
	const in, out = 300, 500
	build := func() *nn.Net { return Must(nn.New(&nn.Linear{In: in, Out: out}, nn.Config{Input: []int{in}})) }
	infer := func(net *nn.Net) tensors {
		r := Must(net.Runner(nn.PlanConfig{}))
		defer r.Close()
		return Must(r.Run(tensors{"input": tensor.Of(slices.Repeat([]float32{1, -2, 3}, in/3), 1, in)}))
	}
	net, outputs, weights := build(), infer(build()), Must(build().Weights())
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			if !reflect.DeepEqual(infer(net), outputs) || !reflect.DeepEqual(Must(net.Weights()), weights) {
				t.Error("a shared network differs from one that is used alone")
			}
		})
	}
	users.Wait()
}

func TestRunnerNamesSizesThatDisagree(t *testing.T) {
	var b graph.Builder
	input := func(name string) *graph.Node {
		return b.Input(name, tensor.F32, []int{1, graph.Unknown}, []string{"", "tokens"})
	}
	b.Output("sum", b.Add(graph.Add, nil, input("x"), input("y")), nil)
	r := Must(Must(link.NewNet(&b.Graph, nil)).(*nn.Net).Runner(nn.PlanConfig{}))
	defer r.Close()
	_, err := r.Run(tensors{"x": tensor.Of(make([]float32, 3), 1, 3), "y": tensor.Of(make([]float32, 2), 1, 2)})
	WantError(t, err, `tokens is 3 in "x" and 2 in "y"`)
}
