package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	eval := byNumber(reduce[float32, float64], reduce[float64, float64], reduce[int64, int64], reduce[uint64, uint64])
	for op, types := range map[Op]typeSet{
		ReduceSum: numberTypes, ReduceMean: numberTypes, ReduceProd: numberTypes,
		ReduceMin: plainTypes, ReduceMax: plainTypes,
	} {
		define(op, Def{Infer: inferReduce(types), Eval: eval, Static: []int{1}})
	}
}

func inferReduce(types typeSet) func(*Node) error {
	return func(n *Node) error {
		if err := checkOperands(n, 2, 2, types); err != nil {
			return err
		}
		keep, err := attrOf[bool](n)
		if err != nil {
			return err
		}
		count, err := listLen(n.In[1])
		if err != nil {
			return err
		}
		x := n.In[0].Shape
		n.DType = n.In[0].DType
		axes, known := n.In[1].Ints()
		switch {
		case known || count == 0:
			axes, err = normalAxes(axes, len(x))
			n.Shape = reduced(x, axes, keep)
		case keep:
			n.Shape = unknownShape(len(x))
		case count == Unknown:
			return errors.New("the number of its axes depends on the inputs")
		case count > len(x):
			return fmt.Errorf("shape %v has fewer than %d axes", x, count)
		default:
			n.Shape = unknownShape(len(x) - count)
		}
		return err
	}
}

// reduced returns a shape without some axes, or with them kept at size 1.
func reduced(shape, axes []int, keep bool) []int {
	result := []int{}
	for axis, size := range shape {
		if !slices.Contains(axes, axis) {
			result = append(result, size)
		} else if keep {
			result = append(result, 1)
		}
	}
	return result
}

// extremes returns the least and the greatest value of a type whose arithmetic is done in T.
func extremes[T number](dtype tensor.DType) (least, greatest T) {
	all := uint64(math.MaxUint64) >> (64 - 8*dtype.Size())
	switch dtype {
	case tensor.F32, tensor.F64:
		return T(math.Inf(-1)), T(math.Inf(1))
	case tensor.I8, tensor.I16, tensor.I32, tensor.I64:
		return -T(all/2) - 1, T(all / 2)
	}
	return 0, T(all)
}

// reduce evaluates a reduction of Ts, whose totals are Ws.
func reduce[T, W number](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	shape, x := n.In[0].Shape, elements[T](in[0])
	axes, err := normalAxes(intsOf(in[1]), len(shape))
	if err != nil {
		return err
	}
	least, greatest := extremes[W](n.DType)
	start := map[Op]W{ReduceProd: 1, ReduceMin: greatest, ReduceMax: least}[n.Op]
	totals := slices.Repeat([]W{start}, out.Len())
	op := map[Op]Op{ReduceSum: Add, ReduceMean: Add, ReduceProd: Mul, ReduceMin: Min, ReduceMax: Max}[n.Op]
	strides := broadcastStrides(reduced(shape, axes, true), len(shape))
	walkRuns(shape, [][]int{strides}, func(i, size int, at, steps []int) {
		combine(op, totals[at[0]:], steps[0], x[i:][:size])
	})
	divisor := W(1)
	if n.Op == ReduceMean && (len(x) > 0 || floatTypes.check(n) == nil) { // the mean of no integers is 0
		divisor = W(len(x) / len(totals))
	}
	fill(elements[T](out), totals, func(total W) T { return T(total / divisor) })
	return nil
}

// combine applies Add, Mul, Min or Max to each element of x and its total. The totals are a step apart, which may be 0.
func combine[W, T number](op Op, totals []W, step int, x []T) {
	switch op {
	case Add:
		for i, v := range x {
			totals[i*step] += W(v)
		}
	case Mul:
		for i, v := range x {
			totals[i*step] *= W(v)
		}
	case Min:
		for i, v := range x {
			totals[i*step] = min(totals[i*step], W(v))
		}
	case Max:
		for i, v := range x {
			totals[i*step] = max(totals[i*step], W(v))
		}
	}
}
