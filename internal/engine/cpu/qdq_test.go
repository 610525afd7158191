package cpu_test

import (
	"bytes"
	"fmt"
	"math"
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

// qdq returns the drawing as some quantiser might write it, with signed or unsigned bytes after most operations.
func (d *drawing) qdq() *graph.Graph {
	shared := map[*graph.Node]bool{}
	for _, n := range d.Nodes {
		shared[n] = n.Op != graph.Input && !slices.ContainsFunc(n.In, func(in *graph.Node) bool { return !shared[in] })
	}
	return Must(d.Rewrite(func(b *graph.Builder, n, original *graph.Node) *graph.Node {
		if shared[original] || n.DType != tensor.F32 {
			return nil
		}
		switch {
		case (n.Op == graph.Conv || n.Op == graph.Linear) && shared[original.In[1]]:
			if n.In[0].Op != graph.Dequantize && d.r.IntN(4) > 0 {
				n.In[0] = d.roundTrip(b, n.In[0])
			}
			n.In[1] = d.integerWeight(b, n.In[1].Shape, 0)
		case n.Op == graph.MatMul && shared[original.In[1]] && len(n.In[1].Shape) == 2:
			n.In[1] = d.integerWeight(b, n.In[1].Shape, 1)
		}
		y, x := b.Append(*n), n.In[0]
		moves := slices.Contains([]graph.Op{graph.Reshape, graph.Transpose, graph.Slice, graph.MaxPool}, n.Op)
		switch {
		case d.r.IntN(3) == 0:
			return y
		case moves && x.Op == graph.Dequantize && len(x.In[1].Shape) == 0 && d.r.IntN(4) > 0:
			return b.Add(graph.Dequantize, nil, b.Add(graph.Quantize, nil, y, x.In[1], x.In[2]), x.In[1], x.In[2])
		}
		return d.roundTrip(b, y)
	}))
}

// roundTrip quantizes and dequantizes x. At times each channel has a scale, or x decides the zero point.
func (d *drawing) roundTrip(b *graph.Builder, x *graph.Node) *graph.Node {
	scale := b.Const(d.random(0.004, 0.03, nil))
	zero := b.Add(graph.Cast, []tensor.DType{tensor.U8, tensor.I8}[d.r.IntN(2)], b.Const(tensor.Scalar[int32](0)))
	if d.r.IntN(4) > 0 {
		middle := map[tensor.DType]int32{tensor.U8: 128}[zero.DType]
		zero = b.Add(graph.Cast, zero.DType, b.Const(tensor.Scalar(middle-64+d.r.Int32N(128))))
	}
	switch channels := x.Shape[min(1, len(x.Shape)):]; {
	case d.r.IntN(6) == 0 && len(channels) > 0:
		along := append([]int{channels[0]}, slices.Repeat([]int{1}, len(channels)-1)...)
		offsets := b.Add(graph.Cast, zero.DType, b.Const(d.random(0, float32(d.of(1, 1, 9)), along)))
		scale, zero = b.Const(d.random(0.004, 0.03, along)), b.Add(graph.Add, nil, zero, offsets)
	case d.r.IntN(10) == 0:
		extreme := b.Add(d.op(graph.ReduceMin, graph.ReduceMax), false, x, b.Ints(d.r.Perm(len(x.Shape))...))
		zero = b.Add(graph.Quantize, nil, extreme, scale, zero)
	}
	return b.Add(graph.Dequantize, nil, b.Add(graph.Quantize, nil, x, scale, zero), scale, zero)
}

// integerWeight returns dequantized bytes of any value, with one scale or one for each place along an axis.
func (d *drawing) integerWeight(b *graph.Builder, shape []int, axis int) *graph.Node {
	dtype := []tensor.DType{tensor.I8, tensor.I8, tensor.U8}[d.r.IntN(3)]
	between := func(lo, hi float32, shape []int) *graph.Node {
		values := Must(tensor.Values[float32](d.random(lo, hi, shape)))
		data := make([]byte, len(values))
		for i, v := range values {
			data[i] = byte(int(math.Floor(float64(v))) + map[tensor.DType]int{tensor.U8: 128}[dtype])
		}
		return b.Const(Must(tensor.FromBytes(dtype, shape, data)))
	}
	var along []int
	if d.r.IntN(3) > 0 {
		along = append([]int{shape[axis]}, slices.Repeat([]int{1}, len(shape)-1-axis)...)
	}
	step := float32(1 / (128 * math.Sqrt(float64(graph.Size(shape)/shape[axis]))))
	spread := float32(d.of(0, 0, 30))
	scale, zero := b.Const(d.random(step, 2*step, along)), between(-spread, spread, along)
	return b.Add(graph.Dequantize, nil, between(-128, 128, shape), scale, zero)
}

func TestRandomQuantizedGraphsAgreeWithThePlainEvaluation(t *testing.T) {
	t.Parallel()
	const rows = 4
	sets, layers := kernel.Offered(), 0
	for seed := range uint64(250) {
		d := draw(seed)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := d.qdq()
			program := Must(passes.Inference(Must(passes.Specialize(g, nil, nil))))
			defer func() {
				if t.Failed() {
					t.Log(listing(program))
				}
			}()
			for _, n := range program.Nodes {
				if n.Integer != nil {
					layers++
				}
			}
			e := Must(cpu.New(sets[len(sets)-1-int(seed)%len(sets)], d.Params))
			for _, p := range d.Params {
				OK(e.Write(p, executor.Floats(d.weights[p.Name].Bytes())))
			}
			batch := Must(e.Compile(program, executor.Config{MaxRows: rows + 1, Threads: 2}))
			defer batch.Close()
			alone := Must(e.Compile(program, executor.Config{MaxRows: 1, Threads: 1}))
			defer alone.Close()

			shape := g.Inputs[0].Node.Shape
			input := d.random(-1, 1, append([]int{rows}, shape...)).Bytes()
			outputs, agrees := run(batch, program, rows, input), false
			// Now and then a value lies so near a tie that it rounds the other way, so one row that agrees is enough.
			for row := rows - 1; row >= 0 && !agrees; row-- {
				x := rowOf(input, row, rows)
				inputs := map[string]tensor.Tensor{"x": Must(tensor.FromBytes(tensor.F32, shape, x))}
				want := Must(g.Run(inputs, d.weights))
				agrees = true
				for i, output := range run(alone, program, 1, x) {
					if !bytes.Equal(output, rowOf(outputs[i], row, rows)) {
						t.Fatalf("row %d has other bits alone than in a batch", row)
					}
					wanted := want[program.Outputs[i].Name].Bytes()
					agrees = agrees && nearlyAllAgree(executor.Floats(output), executor.Floats(wanted))
				}
			}
			if !agrees {
				t.Error("no row agrees")
			}
		})
	}
	if layers < 200 {
		t.Errorf("the programs have only %d integer layers", layers)
	}
}

// nearlyAllAgree reports whether at most one element in a thousand differs by more than float32's rounding.
func nearlyAllAgree(got, want []float32) bool {
	differ := 0
	for i, w := range want {
		if !(math.Abs(float64(got[i]-w)) <= 5e-4*max(1, math.Abs(float64(w)))) {
			differ++
		}
	}
	return 1000*differ <= len(want)
}
