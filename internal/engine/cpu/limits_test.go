package cpu_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/cpu"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// imageGraph returns a graph with one input, a square image of one channel, and the outputs that build makes of it.
func imageGraph(side int, build func(b *graph.Builder, x *graph.Node) []*graph.Node) *graph.Graph {
	var b graph.Builder
	for i, y := range build(&b, b.Input("x", tensor.F32, []int{1, 1, side, side}, nil)) {
		b.Output(string(rune('a'+i)), y, nil)
	}
	OK(b.Err)
	return Must(passes.Inference(Must(passes.Specialize(&b.Graph, nil, nil))))
}

func compile(program *graph.Graph, rows, bytes int) (executor.Plan, error) {
	e := Must(cpu.New(Must(kernel.Select()), program.Params))
	return e.Compile(program, executor.Config{MaxRows: rows, MaxBytes: bytes, Threads: 2})
}

func twos(b *graph.Builder, shape ...int) *graph.Node {
	return b.Const(tensor.Of(slices.Repeat([]float32{2}, graph.Size(shape)), shape...))
}

func square(size, stride, padding int) graph.Window {
	both := func(v int) []int { return []int{v, v} }
	return graph.Window{
		Size: both(size), Stride: both(stride), Dilation: both(1), Before: both(padding), After: both(padding),
		Groups: 1,
	}
}

func TestSmallGraphsThatNeedTooMuchAreRefused(t *testing.T) {
	padded := func(channels, padding int) *graph.Graph {
		return imageGraph(2, func(b *graph.Builder, x *graph.Node) []*graph.Node {
			return []*graph.Node{b.Add(graph.Conv, square(1, padding, padding), x, twos(b, channels, 1, 1, 1))}
		})
	}
	for name, program := range map[string]*graph.Graph{
		"padding, narrow":            padded(1, 10_000),
		"padding that wraps, narrow": padded(1, graph.MaxElements-1),
		"padding, wide":              padded(8, 10_000),
		"padding that wraps, wide":   padded(8, graph.MaxElements-1),
		"values between weights and their use": imageGraph(2, func(b *graph.Builder, x *graph.Node) []*graph.Node {
			large := b.Add(graph.Expand, nil, b.Param(&graph.Param{Shape: []int{2}}), b.Ints(1<<27, 2))
			sum := b.Add(graph.ReduceSum, false, b.Add(graph.Sin, nil, large), b.Ints(0))
			return []*graph.Node{b.Add(graph.Add, nil, x, sum)}
		}),
	} {
		if _, err := compile(program, 1, 1<<20); !errors.Is(err, memory.ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// The kernels' tables for these would be far larger than the images.
func TestVastWindowsFallBack(t *testing.T) {
	for _, program := range []*graph.Graph{
		imageGraph(150, func(b *graph.Builder, x *graph.Node) []*graph.Node {
			return []*graph.Node{b.Add(graph.MaxPool, square(150, 1, 149), x)}
		}),
		imageGraph(1, func(b *graph.Builder, x *graph.Node) []*graph.Node {
			w := square(1, 1, 0)
			w.Stride[1], w.Extra = 1<<20, []int{0, 1<<20 - 1}
			return []*graph.Node{b.Add(graph.ConvTranspose, w, x, twos(b, 1, 1, 1, 1))}
		}),
	} {
		e := Must(cpu.New(Must(kernel.Select()), nil))
		plan := Must(e.Compile(program, executor.Config{MaxRows: 1, Threads: 1, Profile: true}))
		if !slices.ContainsFunc(plan.Profile(), func(t executor.Timing) bool { return t.Plain }) {
			t.Errorf("this was lowered to kernels:%s", listing(program))
		}
		plan.Close()
	}
}

func TestAnEmptyWeightIsCopied(t *testing.T) {
	p := &graph.Param{Shape: []int{0, 2, 3}, Role: graph.Matrix}
	e := Must(cpu.New(Must(kernel.Select()), []*graph.Param{p}))
	if err := errors.Join(e.Write(p, nil), e.Read(p, nil)); err != nil {
		t.Error(err)
	}
}
