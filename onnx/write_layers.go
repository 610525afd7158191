package onnx

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// layerOp spells n and returns true, if it is a layer.
func (e *exporter) layerOp(n *graph.Node, in []string) bool {
	switch n.Op {
	case graph.Linear:
		e.linear(len(n.Shape), in)
	case graph.Conv, graph.ConvTranspose:
		w := n.Attr.(graph.Window)
		e.op(string(n.Op), in...).withWindow(w).with("group", w.Groups).with("output_padding", w.Extra)
	case graph.MaxPool:
		e.op("MaxPool", in...).withWindow(n.Attr.(graph.Window)).with("ceil_mode", needsCeil(n))
	case graph.AvgPool:
		e.averagePool(n, in[0])
	case graph.AdaptiveAvgPool:
		e.adaptivePool(n, in[0])
	case graph.Resize:
		e.resize(n, in)
	case graph.BatchNorm:
		norm := n.Attr.(graph.Norm)
		e.op("BatchNormalization", in...).with("epsilon", norm.Eps).with("momentum", 1-norm.Momentum)
	case graph.LayerNorm:
		norm := n.Attr.(graph.Norm)
		e.op("LayerNormalization", in...).with("epsilon", norm.Eps).with("axis", norm.Axis)
	case graph.Attention:
		e.attention(n, in)
	default:
		return false
	}
	return true
}

// linear spells a Linear. Gemm takes only matrices.
func (e *exporter) linear(rank int, in []string) {
	if rank == 2 {
		e.op("Gemm", in...).with("transB", true)
		return
	}
	product := e.op("MatMul", in[0], e.swap(in[1], 2, 0)).out()
	if len(in) > 2 {
		e.op("Add", product, in[2])
	}
}

// swap exchanges an axis of x with the last.
func (e *exporter) swap(x string, rank, axis int) string {
	if axis == rank-1 {
		return x
	}
	perm := make([]int, rank)
	for i := range perm {
		perm[i] = i
	}
	perm[axis], perm[rank-1] = rank-1, axis
	return e.op("Transpose", x).with("perm", perm).out()
}

// withWindow adds the attributes that convolutions and pools share.
func (n addedNode) withWindow(w graph.Window) addedNode {
	n.with("kernel_shape", w.Size).with("strides", w.Stride).with("dilations", w.Dilation)
	if w.Same != "" {
		return n.with("auto_pad", "SAME_"+strings.ToUpper(w.Same))
	}
	return n.with("pads", slices.Concat(w.Before, w.After))
}

// averagePool spells an AvgPool. ONNX Runtime 1.24 miscounts padding that is not the same on every side, so such
// padding is added beforehand, by a Pad with axes, which it does not fold back into the pool.
func (e *exporter) averagePool(n *graph.Node, x string) {
	w, ceil := n.Attr.(graph.Window), needsCeil(n)
	if w.CountPad && !ceil && len(slices.Compact(slices.Concat(w.Before, w.After))) > 1 {
		pads := e.constant(tensor.Of(int64s(slices.Concat(w.Before, w.After))))
		axes := e.constant(tensor.Of(int64s(span(2, len(n.Shape)))))
		x = e.op("Pad", x, pads, "", axes).out()
		w.Before, w.After, w.CountPad = nil, nil, false
	}
	if n.In[0].Op == graph.Dequantize && slices.Max(w.Dilation) == 1 {
		w.Dilation = nil // ONNX Runtime would hand it on to its integer pool, which refuses it
	}
	e.op("AveragePool", x).withWindow(w).with("ceil_mode", ceil).with("count_include_pad", w.CountPad)
}

// needsCeil reports whether a pool may have a last window that overhangs. Before opset 22, the standard's inference of
// shapes counts one even if it would start in the padding, so the setting is left out where it changes nothing.
func needsCeil(n *graph.Node) bool {
	w := n.Attr.(graph.Window)
	if !w.Ceil || !graph.Known(n.In[0].Shape[2:]) {
		return w.Ceil
	}
	w.Ceil = false
	floor := graph.Node{Op: n.Op, Attr: w, In: n.In}
	return floor.Infer() != nil || !slices.Equal(floor.Shape[2:], n.Shape[2:])
}

// adaptivePool spells an AdaptiveAvgPool as a plain pool if its windows are all alike, and else as a product with a
// matrix along each axis.
func (e *exporter) adaptivePool(n *graph.Node, x string) {
	from, to := n.In[0].Shape[2:], n.Shape[2:]
	if graph.Size(to) == 1 {
		e.op("GlobalAveragePool", x)
		return
	}
	if !graph.Known(from) {
		e.err = errors.New("ONNX cannot pool an image of free size to a given one")
		return
	}
	window := make([]int, len(to))
	even := true
	for i := range to {
		window[i] = from[i] / to[i]
		even = even && from[i]%to[i] == 0
	}
	if even {
		e.op("AveragePool", x).with("kernel_shape", window).with("strides", window)
		return
	}
	rank := len(n.Shape)
	for i := range to {
		matrix := e.floats(n.DType, []int{from[i], to[i]}, averaging(from[i], to[i])...)
		x = e.swap(e.op("MatMul", e.swap(x, rank, 2+i), matrix).out(), rank, 2+i)
	}
}

// averaging returns the from × to matrix whose columns take the means of an adaptive pool's windows.
func averaging(from, to int) []float64 {
	matrix := make([]float64, from*to)
	for column := range to {
		start, end := column*from/to, ((column+1)*from+to-1)/to
		for row := start; row < end; row++ {
			matrix[row*to+column] = 1 / float64(end-start)
		}
	}
	return matrix
}

func (e *exporter) resize(n *graph.Node, in []string) {
	roi := ""
	if len(in) > 2 {
		roi = in[2]
	}
	inputs := []string{in[0], roi, in[1]}
	if n.In[1].DType == tensor.I64 {
		inputs = []string{in[0], roi, "", in[1]}
	}
	s := n.Attr.(graph.Sampling)
	added := e.op("Resize", inputs...).with("cubic_coeff_a", s.CubicA).with("extrapolation_value", s.Outside)
	added.with("axes", s.Axes).with("antialias", s.Antialias).with("exclude_outside", s.ExcludeOutside)
	added.with("mode", s.Mode).with("coordinate_transformation_mode", s.Coordinates)
	// The defaults are spelt out, as they are once they have been read, so a graph is written the same every time.
	added.with("nearest_mode", cmp.Or(s.Rounding, "round_prefer_floor"))
	added.with("keep_aspect_ratio_policy", cmp.Or(s.Aspect, "stretch"))
}

// attention spells an Attention, which ONNX has only from opset 23.
func (e *exporter) attention(n *graph.Node, in []string) {
	rank := len(n.Shape)
	scores := e.op("MatMul", in[0], e.swap(in[1], rank, rank-2)).out()
	scores = e.op("Mul", scores, e.floats(n.DType, nil, n.Attr.(float64))).out()
	if len(in) > 3 {
		scores = e.op("Add", scores, in[3]).out()
	}
	weights := e.op("Softmax", scores).with("axis", -1).out()
	if len(in) > 3 { // a query from which the mask hides every key gives zeros
		weights = e.op("Where", e.op("IsNaN", weights).out(), e.floats(n.DType, nil, 0), weights).out()
	}
	e.op("MatMul", weights, in[2])
}
