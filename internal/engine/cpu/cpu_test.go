package cpu_test

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/cpu"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

func TestRandomGraphsAgreeWithThePlainEvaluation(t *testing.T) {
	t.Parallel()
	for seed := range uint64(1000) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			compareRows(t, draw(seed), seed, 5, 2, func(_ string, got, want []float32) { wantNear(t, got, want) })
		})
	}
}

// compareRows runs a graph on a batch, with kernels that the seed picks. The first row and the last must have the same
// bits alone, and compare is given each of their outputs beside the plain evaluation's. It returns their timings.
func compareRows(
	t *testing.T, d *drawing, seed uint64, rows, threads int, compare func(name string, got, want []float32),
) []executor.Timing {
	program := Must(passes.Inference(Must(passes.Specialize(&d.Graph, nil, nil))))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(listing(program))
		}
	})
	sets := kernel.Offered()
	e := Must(cpu.New(sets[len(sets)-1-int(seed)%len(sets)], d.Params))
	batch := Must(e.Compile(program, executor.Config{MaxRows: rows + 1, Threads: threads}))
	defer batch.Close()
	alone := Must(e.Compile(program, executor.Config{MaxRows: 1, Threads: 1, Profile: true}))
	defer alone.Close()

	for _, p := range d.Params { // after compiling, since plans must follow the weights
		OK(e.Write(p, executor.Floats(d.weights[p.Name].Bytes())))
	}
	shape := d.Inputs[0].Node.Shape
	input := d.random(-1, 1, append([]int{rows}, shape...)).Bytes()
	outputs := run(batch, program, rows, input)
	for _, row := range []int{0, rows - 1} {
		x := rowOf(input, row, rows)
		want := Must(d.Run(map[string]tensor.Tensor{"x": Must(tensor.FromBytes(tensor.F32, shape, x))}, d.weights))
		for i, output := range run(alone, program, 1, x) {
			name := program.Outputs[i].Name
			compare(name, executor.Floats(output), executor.Floats(want[name].Bytes()))
			if !bytes.Equal(output, rowOf(outputs[i], row, rows)) {
				t.Fatalf("row %d has other bits alone than in a batch", row)
			}
		}
	}
	return alone.Profile()
}

func rowOf(data []byte, row, rows int) []byte { return data[row*len(data)/rows:][:len(data)/rows] }

func run(plan executor.Plan, program *graph.Graph, rows int, input []byte) (outputs [][]byte) {
	for _, port := range program.Outputs {
		outputs = append(outputs, executor.Bytes(make([]float32, rows*graph.Size(port.Node.Shape))))
	}
	Must(plan.Run(executor.Batch{Rows: rows, Inputs: [][]byte{input}, Outputs: outputs}))
	return outputs
}

func wantNear(t *testing.T, got, want []float32) {
	t.Helper()
	largest := 1.0
	for _, v := range want {
		largest = max(largest, math.Abs(float64(v)))
	}
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= 2e-4*largest) {
			t.Fatalf("element %d is %v, want %v", i, got[i], want[i])
		}
	}
}

func listing(program *graph.Graph) string {
	var text strings.Builder
	number := map[*graph.Node]int{}
	for i, n := range program.Nodes {
		number[n] = i
		fmt.Fprintf(&text, "\n%d: %s %v %v of", i, n.Op, n.Attr, n.Shape)
		for _, in := range n.Reads() {
			fmt.Fprint(&text, " ", number[in])
		}
	}
	return text.String()
}

// Rows this costly are shared out whole, and those left over are run together.
func TestCostlyRowsGiveTheSameBitsInAnyBatch(t *testing.T) {
	t.Parallel()
	const rows, tokens, width = 13, 100, 416
	d := draw(0)
	d.Builder = graph.Builder{}
	ids := d.Input("ids", tensor.I64, []int{1, tokens}, nil)
	x := d.Add(graph.Gather, 0, d.param(graph.Vector, -1, 1, 10, width), ids)
	d.Output("y", d.Add(graph.Linear, nil, x, d.param(graph.Matrix, -1, 1, width, width)), nil)
	program := Must(passes.Inference(Must(passes.Specialize(&d.Graph, nil, nil))))
	e := Must(cpu.New(Must(kernel.Select()), d.Params))
	for _, p := range d.Params {
		OK(e.Write(p, executor.Floats(d.weights[p.Name].Bytes())))
	}
	batch := Must(e.Compile(program, executor.Config{MaxRows: 1000, Threads: 3}))
	defer batch.Close()
	alone := Must(e.Compile(program, executor.Config{MaxRows: 1, Threads: 1}))
	defer alone.Close()
	if batch.Bytes() > 20*alone.Bytes() {
		t.Errorf("a plan for 1,000 rows holds %d bytes, and one for a row %d", batch.Bytes(), alone.Bytes())
	}

	values := make([]int64, rows*tokens)
	for i := range values {
		values[i] = d.r.Int64N(10)
	}
	input := tensor.Of(values).Bytes()
	output := run(batch, program, rows, input)[0]
	for _, bad := range []int{3, len(values) - 1} {
		values[bad] += 10
		_, err := batch.Run(executor.Batch{Rows: rows, Inputs: [][]byte{input}, Outputs: [][]byte{bytes.Clone(output)}})
		WantError(t, err, "index out of range")
		values[bad] -= 10
	}
	output = run(batch, program, rows, input)[0]
	for row := range rows {
		if !bytes.Equal(run(alone, program, 1, rowOf(input, row, rows))[0], rowOf(output, row, rows)) {
			t.Errorf("row %d has other bits alone than in a batch", row)
		}
	}
}
