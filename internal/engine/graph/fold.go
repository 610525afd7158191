package graph

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// eagerWork is the most work that a Builder spends on folding a node. It covers arithmetic on shapes, and keeps time
// and memory in proportion to the number of nodes.
const eagerWork = 256

// Fold returns n's value, if Constants and shapes decide it, and else the zero Tensor.
// It takes the work, in elements and products, from a budget, and does nothing that the budget does not cover.
func (n *Node) Fold(budget *int) (tensor.Tensor, error) {
	if n.DType == tensor.I64 && Known(n.Shape) && Size(n.Shape) <= 2*MaxRank && n.Op != Constant {
		if list := sketch(n); len(list) > 0 && !slices.Contains(list, hole) {
			return listTensor(list, n.Shape), nil
		}
	}
	if n.Op == Shape && len(n.In[0].Shape) == 0 {
		return zeros(n.DType, n.Shape), nil
	}
	in := make([]tensor.Tensor, len(n.In))
	for i, operand := range n.In {
		t, ok := operand.Const()
		if !ok {
			return t, nil
		}
		in[i] = t
	}
	if n.Op == Reshape || n.Op == Squeeze || n.Op == Unsqueeze {
		return tensor.FromBytes(n.DType, n.Shape, in[0].Bytes())
	}
	work := n.work()
	if work > *budget {
		return tensor.Tensor{}, nil
	}
	*budget -= work
	return n.Eval(in)
}

// work estimates the cost of folding n. Layers are left to an executor, but for products.
func (n *Node) work() int {
	work := Size(n.Shape)
	switch n.Op {
	case Dropout, Conv, ConvTranspose, MaxPool, AvgPool, AdaptiveAvgPool, Resize, BatchNorm, Attention:
		return math.MaxInt
	case Dequantize: // weights stay small, and integer layers read them as they are
		return math.MaxInt
	case Slice, Gather, GatherElements, GatherND: // these read no more than they write
		return work
	case MatMul, Linear:
		x := n.In[0].Shape
		work *= max(x[len(x)-1], 1)
	}
	for _, in := range n.In {
		work += Size(in.Shape)
	}
	return work
}

// hole stands in a list for an element that depends on the inputs. No real size, axis or step is near it.
const hole = math.MinInt64 / 3

// sketch returns the elements of a short array of int64s, whose sizes are known, with holes for those that are not.
// It looks through the operations with which exporters assemble one shape from others.
func sketch(n *Node) []int {
	visits := 4 * MaxRank
	return sketchWithin(n, &visits)
}

func sketchWithin(n *Node, visits *int) []int {
	if list, ok := n.Ints(); ok {
		return list
	}
	list := slices.Repeat([]int{hole}, Size(n.Shape))
	switch n.Op {
	case Shape:
		for i, d := range n.In[0].Shape {
			if d != Unknown {
				list[i] = d
			}
		}
	case Gather, Slice, Concat, Reshape, Squeeze, Unsqueeze, Cast:
		in := make([]tensor.Tensor, len(n.In))
		for i, x := range n.In {
			*visits--
			short := x.DType == tensor.I64 && Known(x.Shape) && Size(x.Shape) <= 2*MaxRank
			moved := i == 0 || n.Op == Concat
			if *visits < 0 || !short || !moved && x.Op != Constant {
				return list
			}
			in[i] = listTensor(sketchWithin(x, visits), x.Shape)
		}
		if t, err := n.Eval(in); err == nil {
			return intsOf(t)
		}
	}
	return list
}

func listTensor(list, shape []int) tensor.Tensor {
	t := zeros(tensor.I64, shape)
	fill(elements[int64](t), list, func(v int) int64 { return int64(v) })
	return t
}
