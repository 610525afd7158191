package cpu_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/cpu"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// These are just large enough for products to be packed.
func TestTransformersMatchFiniteDifferences(t *testing.T) {
	t.Parallel()
	sets := kernel.Offered()
	for seed, size := range []struct{ tokens, width, hidden int }{
		{13, 32, 40}, {17, 34, 105}, {25, 36, 33}, {33, 32, 48}, {41, 40, 35},
	} {
		d, x := drawEncoder(seed, size.tokens, size.width, size.hidden)
		if seed%2 == 1 {
			x = d.Add(graph.Slice, nil, x, d.Ints(0), d.Ints(1), d.Ints(1), d.Ints(1))
		}
		d.Output("y", x, nil)
		OK(d.Err)
		t.Run(fmt.Sprint(size), func(t *testing.T) { d.checkGradients(t, sets[(seed/2+1)%len(sets)], 1) })
	}
}

// The largest batch decides whether products are packed, and how the sums for a weight's gradient are cut.
func TestTheLargestBatchOnlyRoundsGradients(t *testing.T) {
	t.Parallel()
	for i, hidden := range []int{43, 2100} { // the second is too wide for a formula
		const tokens, width = 11, 34
		rows := []int{75, 22}[i]
		d, y := drawEncoder(i, tokens, width, hidden)
		d.Output("y", y, nil)
		program := Must(passes.Training(Must(passes.Specialize(&d.Graph, nil, nil)), graph.MSE, 0, nil))
		e := Must(cpu.New(Must(kernel.Select()), d.Params))
		for _, p := range d.Params {
			OK(e.Write(p, executor.Floats(d.weights[p.Name].Bytes())))
		}
		x := d.random(-1, 1, []int{rows, tokens, width}).Bytes()
		gradients := func(maxRows, threads int) (all []float32) {
			plan := Must(e.Compile(program, executor.Config{MaxRows: maxRows, Threads: threads}))
			defer plan.Close()
			for lo := 0; lo < rows; lo += maxRows {
				part := x[lo*len(x)/rows:]
				Must(plan.Run(executor.Batch{
					Rows: min(maxRows, rows-lo), Total: 1, More: lo+maxRows < rows,
					Inputs: [][]byte{part}, Targets: executor.Floats(part),
				}))
			}
			for _, p := range d.Params {
				grad := make([]float32, graph.Size(p.Shape))
				OK(plan.Gradient(p, grad))
				all = append(all, grad...)
			}
			return all
		}
		want := gradients(1, 1)
		for _, maxRows := range []int{rows, 600} {
			got := gradients(maxRows, 1)
			wantNear(t, got, want)
			if !slices.Equal(got, gradients(maxRows, 7)) {
				t.Errorf("with at most %d rows, the threads change a gradient", maxRows)
			}
		}
	}
}

func drawEncoder(seed, tokens, width, hidden int) (*drawing, *graph.Node) {
	d := &drawing{r: rand.New(rand.NewPCG(uint64(seed), 3)), weights: map[string]tensor.Tensor{}}
	x := d.Input("x", tensor.F32, []int{1, tokens, width}, nil)
	return d, d.encoderBlock(d.Add(graph.Add, nil, x, d.param(graph.Vector, -1, 1, x.Shape...)), hidden)
}

// encoderBlock has two heads, a packed q, k and v, a layer scale, and a layer that is used twice.
func (d *drawing) encoderBlock(x *graph.Node, hidden int) *graph.Node {
	tokens, width := x.Shape[1], x.Shape[2]
	vector := func(size int) *graph.Node { return d.param(graph.Vector, 0.5, 1.5, size) }
	norm := func(x *graph.Node) *graph.Node {
		return d.Add(graph.LayerNorm, graph.Norm{Eps: 0.1, Axis: 2}, x, vector(width), vector(width))
	}
	linear := func(x *graph.Node, out int) *graph.Node {
		return d.Add(graph.Linear, nil, x, d.matrix(out, x.Shape[2]), vector(out))
	}
	swapHeads := func(x *graph.Node) *graph.Node { return d.Add(graph.Transpose, []int{0, 2, 1, 3}, x) }

	packed := linear(norm(x), 3*width)
	var qkv []*graph.Node
	for i := range 3 {
		part := d.Add(graph.Slice, nil, packed, d.Ints(i*width), d.Ints((i+1)*width), d.Ints(2), d.Ints(1))
		qkv = append(qkv, swapHeads(d.Add(graph.Reshape, true, part, d.Ints(1, tokens, 2, width/2))))
	}
	heads := swapHeads(d.Add(graph.Attention, 0.5, qkv...))
	once := linear(d.Add(graph.Reshape, true, heads, d.Ints(1, tokens, width)), width)
	x = d.Add(graph.Add, nil, x, d.Add(graph.Linear, nil, once, once.In[1], once.In[2]))

	y := linear(d.Add(graph.GELU, nil, linear(norm(x), hidden)), width)
	return d.Add(graph.Add, nil, x, d.Add(graph.Mul, nil, y, vector(width)))
}
