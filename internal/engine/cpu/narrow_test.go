package cpu_test

import (
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestNarrowProgramGivesAConstantImage(t *testing.T) {
	const rows = 5
	program := imageGraph(2, func(b *graph.Builder, x *graph.Node) []*graph.Node {
		return []*graph.Node{b.Add(graph.Conv, square(1, 1, 0), x, twos(b, 1, 1, 1, 1)), twos(b, 1, 1, 2, 2)}
	})
	plan := Must(compile(program, rows, 0))
	defer plan.Close()
	for _, output := range run(plan, program, rows, executor.Bytes(slices.Repeat([]float32{1}, 4*rows))) {
		wantNear(t, executor.Floats(output), slices.Repeat([]float32{2}, 4*rows))
	}
}

func TestADeferredConvolutionKeepsItsWeight(t *testing.T) {
	program := imageGraph(4, func(b *graph.Builder, x *graph.Node) []*graph.Node {
		y := b.Add(graph.Conv, square(3, 1, 1), x, twos(b, 1, 1, 3, 3))
		other := b.Add(graph.ReLU, nil, x) // its memory may be any that is free between the two
		return []*graph.Node{b.Add(graph.MaxPool, square(2, 2, 0), y), other}
	})
	plan := Must(compile(program, 1, 0))
	defer plan.Close()
	outputs := run(plan, program, 1, executor.Bytes(slices.Repeat([]float32{1}, 16)))
	wantNear(t, executor.Floats(outputs[0]), []float32{18, 18, 18, 18})
}
