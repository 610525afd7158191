package passes

import (
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// rounded quantizes x to int8, and dequantizes it.
func (d *draft) rounded(x node, scale float32) node {
	s, zero := d.Const(tensor.Scalar(scale)), d.Const(tensor.Scalar[int8](-3))
	return d.op(graph.Dequantize, d.op(graph.Quantize, x, s, zero), s, zero)
}

func (d *draft) integerWeight(shape ...int) node {
	bytes := d.Const(tensor.Of(make([]int8, graph.Size(shape)), shape...))
	return d.op(graph.Dequantize, bytes, d.Const(tensor.Scalar[float32](1)), d.Const(tensor.Scalar[int8](0)))
}

func TestActivationsStayInEightBits(t *testing.T) {
	d := newDraft(1)
	conv := func(x node) node { return d.Add(graph.Conv, tiling(1, 1), x, d.integerWeight(8, 8, 1, 1)) }
	x := d.rounded(d.input(1, 8, 4, 4), 1)
	x = d.rounded(d.Add(graph.MaxPool, tiling(2, 2), d.op(graph.ReLU, conv(x))), 2)
	x = d.rounded(d.op(graph.ReLU, d.add(conv(x), x)), 3)
	x = d.rounded(d.transpose(x, 0, 2, 3, 1), 3)
	x = d.op(graph.MatMul, d.Add(graph.Reshape, true, x, d.Ints(1, 32)), d.integerWeight(32, 5))
	want := "Quantize Conv+activation:uint8 MaxPool Conv+addend+activation:uint8 Transpose Reshape Linear:float32"
	wantStages(t, Must(Inference(d.finished(x))), want)
}

func TestDepthwiseLayerTakesAScaleForEachChannel(t *testing.T) {
	const channels = 300
	d, window := newDraft(1), tiling(3, 1)
	window.Groups = channels
	scale := d.Const(tensor.Of(slices.Repeat([]float32{1, 2}, channels/2), channels, 1, 1))
	zero := d.Const(tensor.Of(make([]int8, channels), channels, 1, 1))
	x := d.op(graph.Dequantize, d.op(graph.Quantize, d.input(1, channels, 4, 4), scale, zero), scale, zero)
	y := d.Add(graph.Conv, window, x, d.integerWeight(channels, 1, 3, 3))
	wantStages(t, Must(Inference(d.finished(y))), "Div Add Sub Quantize Conv:float32")
}

func TestNoRoundingIsDropped(t *testing.T) {
	d := newDraft(1)
	x := d.rounded(d.input(1, 8), 1)
	y := d.rounded(d.op(graph.Linear, x, d.integerWeight(8, 8)), 2)
	g := d.finished(d.rounded(d.add(y, x), 3))
	wantStages(t, Must(Inference(g)), "Quantize Dequantize Linear:uint8 Dequantize Add Quantize Dequantize")
}

func TestSumThatCouldOverflowStaysInFloat(t *testing.T) {
	for depth, want := range map[int]string{
		graph.MaxIntegerDepth:     "Quantize Linear:float32",
		graph.MaxIntegerDepth + 1: "Quantize Dequantize Linear",
	} {
		d := newDraft(1)
		y := d.op(graph.Linear, d.rounded(d.input(1, depth), 1), d.integerWeight(1, depth))
		wantStages(t, Must(Inference(d.finished(y))), want)
	}
}
