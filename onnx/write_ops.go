package onnx

import (
	"errors"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// sameInONNX has the operations that ONNX has under the same name, with the same operands and no attributes.
var sameInONNX = []graph.Op{
	graph.Neg, graph.Abs, graph.Sign, graph.Floor, graph.Ceil, graph.Round, graph.Sqrt, graph.Exp, graph.Log, graph.Erf,
	graph.Sin, graph.Cos, graph.Tan, graph.Asin, graph.Acos, graph.Atan,
	graph.Sinh, graph.Cosh, graph.Tanh, graph.Asinh, graph.Acosh, graph.Atanh,
	graph.Softplus, graph.Sigmoid, graph.HardSwish,
	graph.Add, graph.Sub, graph.Mul, graph.Div, graph.Pow, graph.Min, graph.Max, graph.Equal, graph.Less,
	graph.Shape, graph.Range, graph.Slice, graph.Expand, graph.Tile, graph.MatMul,
}

// spell adds the nodes that compute an operation of the values named in.
func (e *exporter) spell(n *graph.Node, in []string) {
	if slices.Contains(sameInONNX, n.Op) {
		e.op(string(n.Op), in...)
		return
	}
	if !e.elementwise(n, in) && !e.movement(n, in) && !e.alongAxes(n, in) && !e.layerOp(n, in) {
		e.err = errors.New("ONNX has no such operation")
	}
}

// elementwise spells n and returns true, if it works on each element.
func (e *exporter) elementwise(n *graph.Node, in []string) bool {
	switch n.Op {
	case graph.ReLU:
		e.op("Relu", in...)
	case graph.SiLU:
		e.op("Mul", in[0], e.op("Sigmoid", in...).out())
	case graph.GELU:
		e.op("Gelu", in...)
	case graph.GELUTanh:
		e.op("Gelu", in...).with("approximate", "tanh")
	case graph.HardSigmoid:
		e.op("HardSigmoid", in...).with("alpha", 1.0/6).with("beta", 0.5)
	case graph.Clip:
		b := n.Attr.(graph.Bounds)
		e.op("Clip", in[0], e.floats(n.DType, nil, b.Min), e.floats(n.DType, nil, b.Max))
	case graph.Dropout:
		e.op("Identity", in...)
	case graph.Cast:
		e.cast(in[0], n.DType)
	case graph.Quantize, graph.Dequantize:
		e.quantize(n, in)
	case graph.Not, graph.And, graph.Or, graph.Xor:
		if n.DType == tensor.Bool {
			e.op(string(n.Op), in...)
		} else {
			e.op("Bitwise"+string(n.Op), in...)
		}
	case graph.ShiftLeft:
		e.op("BitShift", in...).with("direction", "LEFT")
	case graph.ShiftRight:
		e.op("BitShift", in...).with("direction", "RIGHT")
	case graph.LessEqual:
		e.op("LessOrEqual", in...)
	case graph.FMod:
		e.op("Mod", in...).with("fmod", true)
	case graph.Mod:
		e.mod(n.DType, in[0], in[1])
	case graph.Where:
		e.where(n.DType, in[0], in[1], in[2])
	default:
		return false
	}
	return true
}

func (e *exporter) cast(x string, to tensor.DType) string {
	return e.op("Cast", x).with("to", int(proto.DataTypeOf(to))).out()
}

// mod spells the remainder with the sign of y, which ONNX has only for integers.
func (e *exporter) mod(dtype tensor.DType, x, y string) {
	if dtype != tensor.F32 && dtype != tensor.F64 {
		e.op("Mod", x, y)
		return
	}
	rest := e.op("Mod", x, y).with("fmod", true).out()
	signs := e.op("Mul", rest, e.op("Sign", y).out()).out()
	opposed := e.op("Less", signs, e.floats(dtype, nil, 0)).out()
	e.op("Where", opposed, e.op("Add", rest, y).out(), rest)
}

// where chooses bools as bytes, since ONNX Runtime has no Where of bools.
func (e *exporter) where(dtype tensor.DType, condition, x, y string) {
	if dtype != tensor.Bool {
		e.op("Where", condition, x, y)
		return
	}
	e.cast(e.op("Where", condition, e.cast(x, tensor.U8), e.cast(y, tensor.U8)).out(), tensor.Bool)
}

// movement spells n and returns true, if it only moves elements.
func (e *exporter) movement(n *graph.Node, in []string) bool {
	name := string(n.Op)
	switch n.Op {
	case graph.Reshape:
		e.op(name, in...).with("allowzero", n.Attr)
	case graph.Squeeze, graph.Unsqueeze:
		if len(n.Shape) == len(n.In[0].Shape) { // to ONNX Runtime, no axes mean all that can go
			e.op("Identity", in[0])
		} else {
			e.op(name, in...)
		}
	case graph.Transpose:
		perm := slices.Clone(n.Attr.([]int))
		for i, axis := range perm {
			perm[i] = (axis + len(perm)) % len(perm)
		}
		e.op(name, in...).with("perm", perm)
	case graph.Pad:
		e.op(name, in...).with("mode", n.Attr)
	case graph.Concat, graph.Gather, graph.GatherElements:
		e.op(name, in...).with("axis", n.Attr)
	case graph.GatherND:
		e.op(name, in...).with("batch_dims", n.Attr)
	case graph.ScatterElements, graph.ScatterND:
		s := n.Attr.(graph.Scatter)
		added := e.op(name, in...)
		if n.Op == graph.ScatterElements {
			added.with("axis", s.Axis)
		}
		if s.Combine != "" {
			added.with("reduction", strings.ToLower(string(s.Combine)))
		}
	default:
		return false
	}
	return true
}

// alongAxes spells n and returns true, if it reduces, orders or normalises along axes.
func (e *exporter) alongAxes(n *graph.Node, in []string) bool {
	name := string(n.Op)
	switch n.Op {
	case graph.ReduceSum, graph.ReduceMean, graph.ReduceProd, graph.ReduceMin, graph.ReduceMax:
		if slices.Equal(n.In[1].Shape, []int{0}) {
			e.op("Identity", in[0])
		} else {
			e.op(name, in...).with("keepdims", n.Attr).with("noop_with_empty_axes", true)
		}
	case graph.ArgMin, graph.ArgMax:
		a := n.Attr.(graph.Arg)
		e.op(name, in...).with("axis", a.Axis).with("keepdims", a.Keep).with("select_last_index", a.Last)
	case graph.TopK:
		top := n.Attr.(graph.Top)
		added := e.op(name, in...).with("axis", top.Axis).with("largest", !top.Smallest)
		added.Outputs = append(added.Outputs, e.newName()) // the indices follow the values
	case graph.CumSum:
		s := n.Attr.(graph.Scan)
		e.op(name, in...).with("exclusive", s.Exclusive).with("reverse", s.Reverse)
	case graph.Softmax, graph.LogSoftmax:
		e.op(name, in...).with("axis", n.Attr)
	default:
		return false
	}
	return true
}
