package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(Quantize, Def{Elementwise: true, Infer: inferQuantize, Eval: evalQuantize})
	define(Dequantize, Def{Elementwise: true, Infer: inferDequantize, Eval: evalDequantize})
}

var (
	float32Types   = typeSet{"float32", []tensor.DType{tensor.F32}}
	quantizedTypes = typeSet{"8- or 16-bit integers", []tensor.DType{tensor.I8, tensor.U8, tensor.I16, tensor.U16}}
	storedTypes    = typeSet{"8- or 16-bit integers, or int32", append(slices.Clip(quantizedTypes.types), tensor.I32)}
)

func inferQuantize(n *Node) error {
	if err := checkOperands(n, 3, 3, float32Types); err != nil {
		return err
	}
	if err := quantizedTypes.check(n.In[2]); err != nil {
		return err
	}
	n.DType, n.Shape = n.In[2].DType, n.In[0].Shape
	return checkScale(n)
}

func inferDequantize(n *Node) error {
	if err := checkOperands(n, 3, 3, storedTypes); err != nil {
		return err
	}
	if err := storedTypes.check(n.In[0], n.In[2]); err != nil {
		return err
	}
	n.DType, n.Shape = tensor.F32, n.In[0].Shape
	return checkScale(n)
}

// checkScale checks the scale and the zero point of a Quantize or a Dequantize.
func checkScale(n *Node) error {
	scale, zero := n.In[1], n.In[2]
	if err := float32Types.check(scale); err != nil {
		return err
	}
	if !fits(scale.Shape, zero.Shape) {
		return fmt.Errorf("its scale has shape %v, but its zero point has %v", scale.Shape, zero.Shape)
	}
	if len(scale.Shape) > 0 && slices.ContainsFunc(scale.Shape[1:], func(size int) bool { return size != 1 }) {
		return fmt.Errorf("its scale has shape %v: expected every size but the first to be 1", scale.Shape)
	}
	return checkStretch("scale", scale, n.Shape)
}

// ScaleAxis returns the axis of a Quantize's or a Dequantize's value along which its scale varies, or -1 if it has
// just one.
func (n *Node) ScaleAxis() int {
	scale := n.In[1].Shape
	if Size(scale) == 1 {
		return -1
	}
	return len(n.Shape) - len(scale)
}

// eachScale visits the runs of elements that share a scale and a zero point.
func eachScale(n *Node, in []tensor.Tensor, visit func(start, end int, scale, zero float32)) {
	scales, zeros := elements[float32](in[1]), elements[float32](converted(in[2], tensor.F32))
	run := Size(n.Shape[n.ScaleAxis()+1:])
	for i := range Size(n.Shape) / run {
		visit(i*run, (i+1)*run, scales[i%len(scales)], zeros[i%len(scales)])
	}
}

func evalQuantize(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	levels := float32(int(1) << (8 * n.DType.Size()))
	var least float32
	if n.DType == tensor.I8 || n.DType == tensor.I16 {
		least = -levels / 2
	}
	x, y := elements[float32](in[0]), make([]float32, out.Len())
	eachScale(n, in, func(start, end int, scale, zero float32) {
		for i := start; i < end; i++ {
			y[i] = least // for NaN too
			if v := float32(math.RoundToEven(float64(x[i]/scale))) + zero; v > least {
				y[i] = min(v, least+levels-1)
			}
		}
	})
	convertFrom(out, y)
	return nil
}

func evalDequantize(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	convert(out, in[0])
	y := elements[float32](out)
	eachScale(n, in, func(start, end int, scale, zero float32) {
		for i := start; i < end; i++ {
			y[i] = (y[i] - zero) * scale
		}
	})
	return nil
}

// A Quantization says what uint8s stand for: q is (q − Zero) × Scale.
type Quantization struct {
	Scale float32
	Zero  uint8
}

// Quantization returns the scale and the zero point of a Quantize or a Dequantize, if n is one, of uint8s, with one
// constant scale that is positive and finite.
func (n *Node) Quantization() (Quantization, bool) {
	if n.Op != Quantize && n.Op != Dequantize {
		return Quantization{}, false
	}
	scale, _ := n.In[1].Const()
	zero, _ := n.In[2].Const()
	if scale.DType() != tensor.F32 || zero.DType() != tensor.U8 || scale.Len() != 1 {
		return Quantization{}, false
	}
	q := Quantization{elements[float32](scale)[0], zero.Bytes()[0]}
	return q, q.Scale >= minScale && q.Scale <= math.MaxFloat32
}

// minScale is the least normal float32, whose reciprocal is finite.
const minScale = 0x1p-126

// IsQuantized reports whether g has any Quantize or Dequantize.
func (g *Graph) IsQuantized() bool {
	return slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n.Op == Quantize || n.Op == Dequantize })
}
