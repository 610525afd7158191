package graph

import "github.com/gaggle-ml/gaggle/tensor"

// Integer describes a Conv or a Linear of a program for inference that multiplies 8-bit integers.
//
// Its first operand holds uint8s. The second is a Constant of int8s or uint8s, or for a Linear the Transpose of one.
// Any bias is a Shared float32. Output channel c sums (x − InputZero) × (w − WeightZeros[c]) exactly, where w is
// as [Node.IntegerWeight] gives it, and padding adds nothing. The sum times Scales[c], plus the bias, is a float32, to
// which all that is Fused applies. If the node's type is uint8, that is then multiplied by any Factors[c],
// and quantized.
type Integer struct {
	InputZero   uint8
	WeightZeros []int32   // nil if all are 0, as they usually are
	Scales      []float32 // the input's scale times each channel's weights'
	Factors     []float32 // positive; they even out the channels' ranges, and are usually nil

	Addend Quantization // of Fused.Addend, if that holds uint8s
	Output Quantization // of the result, if that does
}

// WeightZero returns the zero point of an output channel's weights.
func (l *Integer) WeightZero(channel int) int16 {
	if l.WeightZeros == nil {
		return 0
	}
	return int16(l.WeightZeros[channel])
}

// MaxIntegerDepth bounds the terms of an integer layer's sum, so that it always fits in an int32.
const MaxIntegerDepth = 1 << 15

// IntegerWeight returns a copy of an integer layer's weight, as [out][in][tap]. Uint8s have 128 taken from them.
func (n *Node) IntegerWeight() []int8 {
	weight, transposed := n.In[1], n.In[1].Op == Transpose
	if transposed {
		weight = weight.In[0]
	}
	t, _ := weight.Const()
	var flip int8
	if t.DType() == tensor.U8 {
		flip = -128
	}
	from, to := elements[int8](t), make([]int8, t.Len())
	if !transposed {
		return fill(to, from, func(w int8) int8 { return w ^ flip })
	}
	inputs, outputs := weight.Shape[0], weight.Shape[1]
	for i := range inputs {
		for o, w := range from[i*outputs:][:outputs] {
			to[o*inputs+i] = w ^ flip
		}
	}
	return to
}

// CentredWeight is [Node.IntegerWeight], less the zero points.
func (n *Node) CentredWeight() []int16 {
	weights, depth := n.IntegerWeight(), Size(n.In[1].Shape[1:])
	centred := make([]int16, len(weights))
	for i, w := range weights {
		centred[i] = int16(w) - n.Integer.WeightZero(i/depth)
	}
	return centred
}

// evalInteger is the plain evaluation of an integer layer. It has the values of all that n Reads, but ignores the
// weight's.
func evalInteger(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	y, err := integerSums(n, in[0])
	if err != nil {
		return err
	}
	// then applies an operation of the table to y.
	then := func(op Op, attr any, others ...tensor.Tensor) {
		if err == nil {
			y, err = (&Node{Op: op, Attr: attr}).evalOn(append([]tensor.Tensor{y}, others...)...)
		}
	}
	// perChannel shapes a value for each channel so that it broadcasts.
	perChannel := func(t tensor.Tensor) tensor.Tensor {
		shape := []int{t.Len()}
		for range n.Shape[n.ChannelAxis()+1:] {
			shape = append(shape, 1)
		}
		t, _ = tensor.FromBytes(tensor.F32, shape, t.Bytes())
		return t
	}

	then(Cast, tensor.F32)
	then(Mul, nil, perChannel(tensor.Of(n.Integer.Scales)))
	if len(n.In) > 2 {
		then(Add, nil, perChannel(in[2]))
	}
	fused := in[len(n.In):]
	if n.Fused.Norm != nil {
		then(BatchNorm, n.Fused.Norm.Attr, fused[:4]...)
		fused = fused[4:]
	}
	if n.Fused.Scale != nil {
		then(Mul, nil, perChannel(fused[0]))
		fused = fused[1:]
	}
	if n.Fused.Addend != nil {
		then(Add, nil, n.Integer.Addend.floats(fused[0]))
	}
	if n.Fused.Activation != nil {
		then(n.Fused.Activation.Op, n.Fused.Activation.Attr)
	}
	if n.Integer.Factors != nil {
		then(Mul, nil, perChannel(tensor.Of(n.Integer.Factors)))
	}
	if n.DType == tensor.U8 {
		then(Quantize, nil, tensor.Scalar(n.Integer.Output.Scale), tensor.Scalar(n.Integer.Output.Zero))
	}
	copy(out.Bytes(), y.Bytes())
	return err
}

// integerSums returns an integer layer's sums. They are made in float64, which holds every int32 exactly.
func integerSums(n *Node, input tensor.Tensor) (tensor.Tensor, error) {
	x, weight := zeros(tensor.F64, n.In[0].Shape), zeros(tensor.F64, n.In[1].Shape)
	zero := float64(n.Integer.InputZero)
	fill(elements[float64](x), input.Bytes(), func(q uint8) float64 { return float64(q) - zero })
	fill(elements[float64](weight), n.CentredWeight(), func(w int16) float64 { return float64(w) })
	product := Node{Op: n.Op, Attr: n.Attr, In: n.In[:2], DType: tensor.F64, Shape: n.Shape}
	return product.Eval([]tensor.Tensor{x, weight})
}

// floats returns what a tensor of uint8s stands for, or a tensor of float32s as it is.
func (q Quantization) floats(t tensor.Tensor) tensor.Tensor {
	if t.DType() != tensor.U8 {
		return t
	}
	out := zeros(tensor.F32, t.Shape())
	fill(elements[float32](out), t.Bytes(), func(v uint8) float32 { return (float32(v) - float32(q.Zero)) * q.Scale })
	return out
}
