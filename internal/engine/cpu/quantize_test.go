package cpu_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// lastStep is the scale of the Quantize that ends a graph of drawBetweenBytes.
const lastStep = 0.0123

// rounded quantizes x, and dequantizes that.
func (d *drawing) rounded(x *graph.Node, step float32) *graph.Node {
	scale, zero := d.Const(tensor.Scalar(step)), d.Const(tensor.Scalar(uint8(d.of(0, 100, 128))))
	return d.Add(graph.Dequantize, nil, d.Add(graph.Quantize, nil, x, scale, zero), scale, zero)
}

// excite multiplies each channel of an image by a function of its mean.
func (d *drawing) excite(x *graph.Node) *graph.Node {
	if len(x.Shape) != 4 {
		return nil
	}
	mean := d.Add(graph.AdaptiveAvgPool, []int{1, 1}, x)
	operands := []*graph.Node{x, d.Add(graph.Sigmoid, nil, mean)}
	if d.r.IntN(2) == 0 {
		slices.Reverse(operands)
	}
	return d.Add(graph.Mul, nil, operands...)
}

// intDepthwise convolves each channel of x with weights that are bytes, and may be asymmetric.
func (d *drawing) intDepthwise(x *graph.Node) *graph.Node {
	if len(x.Shape) < 3 {
		return nil
	}
	w := d.window(len(x.Shape) - 2)
	w.Groups = x.Shape[1]
	shape := append([]int{w.Groups, 1}, w.Size...)
	weights := make([]uint8, graph.Size(shape))
	for i := range weights {
		weights[i] = uint8(d.r.Uint32())
	}
	scale, zero := d.Const(tensor.Scalar[float32](0.002)), d.Const(tensor.Scalar(uint8(d.of(128, 128, 90))))
	weight := d.Add(graph.Dequantize, nil, d.Const(tensor.Of(weights, shape...)), scale, zero)
	return d.Add(graph.Conv, w, []*graph.Node{x, weight, d.param(graph.Vector, -1, 1, w.Groups)}[:d.of(2, 3)]...)
}

// drawBetweenBytes draws a few operations from one 8-bit value to another, so that no rounding can build on another.
func drawBetweenBytes(seed uint64) *drawing {
	d := &drawing{r: rand.New(rand.NewPCG(seed, 2)), weights: map[string]tensor.Tensor{}}
	shape := []int{d.of(1, 1, 2), d.of(3, d.channels(), 72), d.of(1, 4, 7, 19), d.of(1, 3, 8, 17)}
	x := d.Input("x", tensor.F32, shape[:d.of(2, 3, 4, 4, 4)], nil)
	if len(x.Shape) > 2 && d.r.IntN(4) > 0 { // as a kernel leaves it, with the channels innermost
		x = d.Add(graph.MaxPool, unitWindow(len(x.Shape)-2), x)
		x = d.Add(graph.Max, nil, x, d.Const(tensor.Scalar[float32](-0.9)))
	}
	d.values = append(d.values, d.rounded(x, 0.008))
	steps := []func(x *graph.Node) *graph.Node{
		d.activation, d.pair, d.pair, d.norm, d.pool, d.excite, d.transpose, d.reshape, d.alongAxes,
	}
	for i := range d.of(1, 1, 2, 4) {
		step := steps[d.r.IntN(len(steps))]
		if i == 0 && d.r.IntN(3) == 0 {
			step = d.intDepthwise
		}
		y := step(d.values[len(d.values)-1])
		if d.Err == nil && y != nil && graph.Size(y.Shape) > 0 && graph.Size(y.Shape) < 100_000 {
			d.values = append(d.values, y)
		}
		d.Err = nil // the step did not fit
	}
	d.Output("last", d.rounded(d.values[len(d.values)-1], lastStep), nil)
	if d.r.IntN(4) == 0 {
		d.Output("other", d.values[d.r.IntN(len(d.values))], nil)
	}
	d.Prune()
	return d
}

func unitWindow(axes int) graph.Window {
	ones, zeros := slices.Repeat([]int{1}, axes), make([]int, axes)
	return graph.Window{Groups: 1, Size: ones, Stride: ones, Dilation: ones, Before: zeros, After: zeros}
}

func TestOperationsBetweenBytesAgreeWithThePlainEvaluation(t *testing.T) {
	t.Parallel()
	for seed := range uint64(600) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			timings := compareRows(t, drawBetweenBytes(seed), seed, 3, 3, func(name string, got, want []float32) {
				if name == "last" {
					wantSameLevels(t, got, want)
				} else {
					wantNear(t, got, want)
				}
			})
			for _, timing := range timings {
				n := timing.Node
				if timing.Plain && (n.Op == graph.Quantize || n.Op == graph.Dequantize || n.Integer != nil) {
					t.Errorf("a %s fell back to its plain evaluation", n.Op)
				}
			}
		})
	}
}

// wantSameLevels lets a few elements differ by one step, as those do that lie halfway between two.
func wantSameLevels(t *testing.T, got, want []float32) {
	t.Helper()
	differ := 0
	for i := range want {
		steps := math.Round(math.Abs(float64(got[i]-want[i])) / lastStep)
		if !(steps <= 1) {
			t.Fatalf("element %d is %v, want %v", i, got[i], want[i])
		}
		differ += int(steps)
	}
	if differ > 1+len(want)/50 {
		t.Fatalf("%d of %d elements differ by a step", differ, len(want))
	}
}
