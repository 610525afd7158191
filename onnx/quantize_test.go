package onnx

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

const quantizedWidth = 128

// quantizedNet returns a Linear on tokens, whose weights have a scale for each output.
func quantizedNet() *nn.Net {
	const width = quantizedWidth
	rng := rand.New(rand.NewPCG(1, 0))
	bytes, scales := make([]int8, width*width), make([]float32, width)
	for i := range bytes {
		bytes[i], scales[i%width] = int8(rng.Int()), rng.Float32()
	}
	var b graph.Builder
	x := b.Input("x", tensor.F32, []int{graph.Unknown, 2, width}, []string{"batch", "", ""})
	scale, zero := b.Const(tensor.Scalar[float32](0.1)), b.Const(tensor.Scalar[uint8](9))
	x = b.Add(graph.Dequantize, nil, b.Add(graph.Quantize, nil, x, scale, zero), scale, zero)
	scale, zero = b.Const(tensor.Of(scales, width, 1)), b.Const(tensor.Of(make([]int8, width), width, 1))
	weight := b.Add(graph.Dequantize, nil, b.Const(tensor.Of(bytes, width, width)), scale, zero)
	b.Output("y", b.Add(graph.Linear, nil, x, weight), []string{"batch", "", ""})
	return testkit.Must(link.NewNet(&b.Graph, nil)).(*nn.Net)
}

func TestQuantizedWeightsStaySmall(t *testing.T) {
	net := quantizedNet()
	inputs := map[string]tensor.Tensor{
		"x": tensor.Of(slices.Repeat([]float32{1, -2, 0.33}, 2*quantizedWidth), 3, 2, quantizedWidth),
	}
	stored := testkit.Must(decodeStored(testkit.Must(encodeStored(link.Graph(net), "weights", nil)), nil))
	for name, again := range map[string]*nn.Net{
		"exported": rewritten(t, &Model{Net: net}).Net,
		"stored":   testkit.Must(link.NewNet(stored, nil)).(*nn.Net),
	} {
		if !again.Signature().Batched || !reflect.DeepEqual(runNet(again, inputs), runNet(net, inputs)) {
			t.Errorf("the %s model is not batched, or gives other answers", name)
		}
		size := len(testkit.Must(encodeStored(link.Graph(again), "weights", nil)))
		if len(link.Graph(again).Params) > 0 || size > quantizedWidth*quantizedWidth+2000 {
			t.Errorf("the %s model has parameters, or its %d bytes are too many", name, size)
		}
	}
}

func TestQuantizedModelIsNotTrained(t *testing.T) {
	_, err := quantizedNet().Training(nn.TrainingConfig{})
	testkit.WantError(t, err, "quantized model cannot be trained")
}
