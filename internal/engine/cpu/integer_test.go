package cpu_test

import (
	"bytes"
	"fmt"
	"math"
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

// An integerDrawing is a random graph of quantized layers. Its scales are powers of two, so floats compute it exactly.
type integerDrawing struct {
	graph.Builder
	r *rand.Rand
}

func (d *integerDrawing) bytes(dtype tensor.DType, shape ...int) tensor.Tensor {
	data := make([]byte, graph.Size(shape))
	for i := range data {
		data[i] = byte(d.r.Uint32())
	}
	return Must(tensor.FromBytes(dtype, shape, data))
}

func (d *integerDrawing) scale(exponent int) *graph.Node {
	return d.Const(tensor.Scalar(float32(math.Ldexp(1, exponent))))
}

func (d *integerDrawing) rounded(x *graph.Node) *graph.Node {
	scale, zero := d.scale(-3), d.Const(d.bytes(tensor.U8))
	return d.Add(graph.Dequantize, nil, d.Add(graph.Quantize, nil, x, scale, zero), scale, zero)
}

// layer adds a Conv or a Linear whose weights span all 8 bits, and may have a zero point.
func (d *integerDrawing) layer(op graph.Op, attr any, x *graph.Node, shape ...int) *graph.Node {
	weight, zero := d.bytes(tensor.I8, shape...), tensor.Scalar(int8(0))
	if d.r.IntN(4) == 0 {
		weight, zero = d.bytes(tensor.U8, shape...), d.bytes(tensor.U8)
	}
	bias := make([]float32, shape[0])
	for i := range bias {
		bias[i] = float32(d.r.IntN(17) - 8)
	}
	weights := d.Add(graph.Dequantize, nil, d.Const(weight), d.scale(-10), d.Const(zero))
	return d.Add(op, attr, x, weights, d.Const(tensor.Of(bias)))
}

func (d *integerDrawing) conv(x *graph.Node, out int, keepsSize bool) *graph.Node {
	w, in := graph.Window{Groups: 1}, x.Shape[1]
	for _, groups := range []int{2, 3, in} {
		if in%groups == 0 && out%groups == 0 && d.r.IntN(3) == 0 {
			w.Groups = groups
		}
	}
	for _, length := range x.Shape[2:] {
		size, stride, dilation := 1+d.r.IntN(3), 1+d.r.IntN(2), 1+d.r.IntN(2)
		before := d.r.IntN((size-1)*dilation + 1)
		after := max((size-1)*dilation+1-before-length, d.r.IntN(2))
		if keepsSize {
			stride, after = 1, (size-1)*dilation-before
		}
		w.Size, w.Stride, w.Dilation = append(w.Size, size), append(w.Stride, stride), append(w.Dilation, dilation)
		w.Before, w.After = append(w.Before, before), append(w.After, after)
	}
	return d.layer(graph.Conv, w, x, append([]int{out, in / w.Groups}, w.Size...)...)
}

// drawIntegers draws a convolution, a residual one, and a linear layer on their pixels.
func drawIntegers(seed uint64) *integerDrawing {
	d := &integerDrawing{r: rand.New(rand.NewPCG(seed, 8))}
	channels := func() int { return []int{1, 3, 6, 8, 18, 24, 72}[d.r.IntN(7)] }
	shape := []int{1 + d.r.IntN(6)/5, channels(), 1 + d.r.IntN(13), 1 + d.r.IntN(13)}[:3+d.r.IntN(2)]
	x := d.Input("x", tensor.U8, shape, nil)
	x = d.Add(graph.Dequantize, nil, x, d.scale(-3), d.Const(d.bytes(tensor.U8)))
	addend := d.conv(x, channels(), false)
	x = d.rounded(addend)
	if d.r.IntN(2) == 0 {
		addend = x
	}
	x = d.Add(graph.Add, nil, d.conv(x, x.Shape[1], true), addend)
	if d.r.IntN(2) == 0 {
		x = d.Add(graph.ReLU, nil, x)
	}
	if d.r.IntN(2) == 0 {
		factors := make([]float32, x.Shape[1])
		for i := range factors {
			factors[i] = float32(1+d.r.IntN(8)) / 4
		}
		x = d.Add(graph.Mul, nil, x, d.Const(tensor.Of(factors, []int{len(factors), 1, 1}[:len(shape)-1]...)))
	}
	x = d.rounded(x)
	if d.r.IntN(2) == 0 {
		x = d.Add(graph.Transpose, slices.Concat([]int{0}, []int{2, 3}[:len(shape)-2], []int{1}), x)
	}
	d.Output("y", d.layer(graph.Linear, nil, x, channels(), x.Shape[len(shape)-1]), nil)
	return d
}

func TestIntegerLayersAreExact(t *testing.T) {
	t.Parallel()
	const rows = 3
	for seed := range uint64(120) {
		d := drawIntegers(seed)
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			program := Must(passes.Inference(Must(passes.Specialize(&d.Graph, nil, nil))))
			shape := d.Inputs[0].Node.Shape
			input := d.bytes(tensor.U8, append([]int{rows}, shape...)...).Bytes()
			last := Must(tensor.FromBytes(tensor.U8, shape, rowOf(input, rows-1, rows)))
			want := Must(d.Run(map[string]tensor.Tensor{"x": last}, nil))["y"].Bytes()
			for _, set := range kernel.Offered() {
				config := executor.Config{MaxRows: rows + 1, Threads: 1 + int(seed%3), Profile: true}
				plan := Must(Must(cpu.New(set, nil)).Compile(program, config))
				defer plan.Close()
				got := rowOf(run(plan, program, rows, input)[0], rows-1, rows)
				if !bytes.Equal(got, want) {
					t.Log(listing(program))
					t.Fatalf("%v gives %v, want %v", set, executor.Floats(got), executor.Floats(want))
				}
				for _, stage := range plan.Profile() {
					if n := stage.Node; n.Op == graph.Quantize && n.In[0].Op == graph.Mul && n.Shape[1] >= kernel.Lanes {
						t.Fatalf("the channels' factors are not fused: %s", listing(program))
					}
					isProduct := stage.Node.Op == graph.Conv || stage.Node.Op == graph.Linear
					if isProduct && (stage.Plain || stage.Node.Integer == nil) {
						t.Fatalf("a layer does not run on the integer kernels: %s", listing(program))
					}
				}
			}
		})
	}
}
