package nn_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

func TestARunnerStaysWithinMaxBytes(t *testing.T) {
	// For a row of length n, the plan holds n×n products, and the output is the n greatest.
	var b graph.Builder
	x := b.Input("x", tensor.F32, []int{graph.Unknown, graph.Unknown, 1}, nil)
	products := b.Add(graph.Mul, nil, x, b.Add(graph.Transpose, []int{0, 2, 1}, x))
	b.Output("y", b.Add(graph.ReduceMax, false, products, b.Ints(2)), nil)
	net := testkit.Must(link.NewNet(&b.Graph, nil)).(*nn.Net)
	runner := testkit.Must(net.Runner(nn.PlanConfig{MaxBatch: 64, MaxBytes: 1 << 20}))
	defer runner.Close()

	for _, c := range []struct {
		rows, length int
		refusal      string
	}{
		{64, 200, ""}, // a few rows at a time
		{1, 1000, "a batch of 1 needs"},
		{1, 100_000, "elements"},
		{100_000, 4, "the result needs"},
		{64, 200, ""},
	} {
		twos := tensor.Of(slices.Repeat([]float32{2}, c.rows*c.length), c.rows, c.length, 1)
		outputs, err := runner.Run(map[string]tensor.Tensor{"x": twos})
		if c.refusal != "" {
			testkit.WantError(t, err, c.refusal)
			if !errors.Is(err, nn.ErrTooLarge) || !errors.Is(err, nn.ErrInput) {
				t.Errorf("%+v: %v lacks a cause", c, err)
			}
			continue
		}
		testkit.OK(err)
		if y := testkit.Must(tensor.Values[float32](outputs["y"])); !slices.Equal(y, slices.Repeat([]float32{4}, twos.Len())) {
			t.Errorf("%+v: got %v", c, y[:8])
		}
	}
}
