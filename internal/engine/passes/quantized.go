package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// keepQuantized brings a quantized graph into the form in which [makeIntegerLayers] finds its layers, and keeps values
// in 8 bits while they are only moved. It drops no rounding that the graph asks for, so the answers are the same.
func keepQuantized(g *graph.Graph) (*graph.Graph, error) {
	return applyInTurn(g, [][]rule{
		{unsignedActivations(), transposeWeight, gatherQuantized},
		{sharing()},
		{quantizeBeforePool, roundInFloat, scaleInFloat, scaleDepthwise, splitZeroPoint, moveQuantized},
		{sharing()},
	})
}

// moves are the operations that give the same whether they come before or after a Dequantize with a positive scale.
var moves = []graph.Op{graph.Reshape, graph.Transpose, graph.Slice, graph.MaxPool}

// moved returns a move of another value.
func (r *rewriter) moved(move, x *graph.Node) *graph.Node {
	return r.Add(move.Op, move.Attr, slices.Concat([]*graph.Node{x}, move.In[1:])...)
}

// unsignedActivations returns a rule that dequantizes uint8s in place of int8s, so that kernels need only one type.
// Both the values and their zero point are greater by 128.
func unsignedActivations() rule {
	made := map[*graph.Node]*graph.Node{}
	var unsigned func(r *rewriter, x *graph.Node) *graph.Node
	unsigned = func(r *rewriter, x *graph.Node) *graph.Node {
		switch {
		case made[x] != nil:
		case x.Op == graph.Constant:
			made[x] = r.Const(plus128(x))
		case x.Op == graph.Quantize:
			made[x] = r.Add(graph.Quantize, nil, x.In[0], x.In[1], unsigned(r, x.In[2]))
		case slices.Contains(moves, x.Op):
			made[x] = r.moved(x, unsigned(r, x.In[0]))
		default:
			made[x] = r.Add(graph.Xor, nil, r.Add(graph.Cast, tensor.U8, x), r.Const(tensor.Scalar[uint8](128)))
		}
		return made[x]
	}
	return func(r *rewriter, n *graph.Node) *graph.Node {
		if n.Op != graph.Dequantize || n.In[0].DType != tensor.I8 || n.In[0].Shared {
			return nil
		}
		return r.Add(graph.Dequantize, nil, unsigned(r, n.In[0]), n.In[1], unsigned(r, n.In[2]))
	}
}

// plus128 returns the uint8s that are 128 more than a Constant's int8s.
func plus128(n *graph.Node) tensor.Tensor {
	t, _ := n.Const()
	data := slices.Clone(t.Bytes())
	for i := range data {
		data[i] += 128
	}
	t, _ = tensor.FromBytes(tensor.U8, n.Shape, data)
	return t
}

// transposeWeight transposes a matrix of weights before it is dequantized.
func transposeWeight(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Transpose || len(n.Shape) != 2 || n.In[0].Op != graph.Dequantize || !n.In[0].Shared {
		return nil
	}
	weight := n.In[0]
	shape := map[int][]int{0: {n.Shape[1]}, 1: {n.Shape[0], 1}}[weight.ScaleAxis()]
	scale, zero := r.reshape(weight.In[1], shape...), r.reshape(weight.In[2], shape...)
	return r.Add(graph.Dequantize, nil, r.transpose(weight.In[0], n.Attr.([]int)), scale, zero)
}

// gatherQuantized dequantizes only those rows of a table that are looked up, so that the table stays small.
func gatherQuantized(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Gather || n.In[0].Op != graph.Dequantize || !n.In[0].Shared {
		return nil
	}
	table, axis := n.In[0], n.Attr.(int)
	rows, scale, zero := r.moved(n, table.In[0]), table.In[1], table.In[2]
	switch along := table.ScaleAxis(); {
	case along < 0:
		return r.Add(graph.Dequantize, nil, rows, r.reshape(scale), r.reshape(zero))
	case along > axis:
		return r.Add(graph.Dequantize, nil, rows, scale, zero)
	case along == axis: // each row has its own
		scale, zero = r.Add(graph.Gather, 0, scale, n.In[1]), r.Add(graph.Gather, 0, zero, n.In[1])
		centred := r.Add(graph.Sub, nil, r.Add(graph.Cast, tensor.F32, rows), r.Add(graph.Cast, tensor.F32, zero))
		return r.Add(graph.Mul, nil, centred, scale)
	}
	return nil
}

// quantizeBeforePool quantizes ahead of a max pool, where the layer before can do it.
func quantizeBeforePool(r *rewriter, n *graph.Node) *graph.Node {
	if _, ok := n.Quantization(); !ok || n.Op != graph.Quantize {
		return nil
	}
	pool := n.In[0]
	if pool.Op != graph.MaxPool || !r.private(pool) || !r.private(pool.In[0]) || source(pool).Op == graph.Dequantize {
		return nil
	}
	return r.moved(pool, r.Add(graph.Quantize, nil, pool.In[0], n.In[1], n.In[2]))
}

// moveQuantized moves bytes in place of floats on the way from a Dequantize to a Quantize or a layer.
// A Quantize that would only undo the Dequantize is dropped.
func moveQuantized(r *rewriter, n *graph.Node) *graph.Node {
	to, isConstant := n.Quantization()
	quantizes := n.Op == graph.Quantize && isConstant
	if !quantizes && !hasIntegerWeight(n) {
		return nil
	}
	first := source(n.In[0])
	from, ok := dequantization(first)
	if !ok {
		return nil
	}
	x := r.movedBytes(n.In[0])
	if quantizes && from == to {
		return x
	}
	if n.In[0] != first {
		n.In[0] = r.Add(graph.Dequantize, nil, x, r.reshape(first.In[1]), r.reshape(first.In[2]))
	}
	return r.Append(*n)
}

// source returns the value from which x comes by moves alone.
func source(x *graph.Node) *graph.Node {
	for slices.Contains(moves, x.Op) {
		x = x.In[0]
	}
	return x
}

// movedBytes returns the bytes that x stands for. Its source is a Dequantize.
func (r *rewriter) movedBytes(x *graph.Node) *graph.Node {
	if x.Op == graph.Dequantize {
		return x.In[0]
	}
	return r.moved(x, r.movedBytes(x.In[0]))
}
