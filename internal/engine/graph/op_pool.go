package graph

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	eval := byNumber(pool[float32], pool[float64], pool[int64], pool[uint64])
	define(MaxPool, Def{Infer: inferPool(numberTypes), Eval: eval})
	define(AvgPool, Def{Infer: inferPool(floatTypes), Eval: eval})
	define(AdaptiveAvgPool, Def{Infer: inferAdaptivePool, Eval: byFloat(adaptivePool[float32], adaptivePool[float64])})
}

// maxPoolReads bounds the elements that a pool reads along one axis. No operand's size does, as a weight's would.
const maxPoolReads = 1 << 33

func inferPool(types typeSet) func(*Node) error {
	return func(n *Node) error {
		if err := checkOperands(n, 1, 1, types); err != nil {
			return err
		}
		w, err := attrOf[Window](n)
		if err != nil {
			return err
		}
		x := n.In[0].Shape
		n.DType = n.In[0].DType
		n.Shape, err = w.slide(n.Op, x)
		if err != nil || !Known(x) {
			return err
		}
		for i, size := range w.Size {
			// The result of a pass along this axis is at most so large.
			results := max(Size(n.Shape), Size(x)/x[2+i]*min(x[2+i], n.Shape[2+i]))
			if results > maxPoolReads/min(size, x[2+i]) {
				return fmt.Errorf("a window of %v over shape %v reads more than %d elements", w.Size, x, maxPoolReads)
			}
		}
		return nil
	}
}

func pool[T number](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	shape := n.In[0].Shape
	w := n.Attr.(Window).Resolve(n.Op, shape[2:])
	least, _ := extremes[T](n.DType)
	filterAt := func(axis, place int) filter[T] {
		i := axis - 2
		start, step := place*w.Stride[i]-w.Before[i], w.Dilation[i]
		first, end := within(start, step, w.Size[i], shape[axis])
		divisor := end - first
		if w.CountPad { // but not what overhangs the padding
			_, divisor = within(start+w.Before[i], step, w.Size[i], w.Before[i]+shape[axis]+w.After[i])
		}
		return filter[T]{
			first: start + first*step, step: step, count: end - first,
			constant: least, divisor: T(max(divisor, 1)),
		}
	}
	apply := average[T]
	if n.Op == MaxPool {
		apply = largest[T]
	}
	filterAxes(elements[T](out), elements[T](in[0]), shape, n.Shape, axesFrom(2, len(shape)), filterAt, apply)
	return nil
}

func inferAdaptivePool(n *Node) error {
	if err := checkFloats(n, 1, 1); err != nil {
		return err
	}
	sizes, err := attrOf[[]int](n)
	if err != nil {
		return err
	}
	x := n.In[0].Shape
	if err := checkImage(x); err != nil {
		return err
	}
	if len(sizes) != len(x)-2 || slices.Min(sizes) < 1 || slices.Contains(x[2:], 0) {
		return fmt.Errorf("cannot pool shape %v to sizes %v", x, sizes)
	}
	n.Shape = slices.Concat(x[:2], sizes)
	return nil
}

func adaptivePool[T float](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	from, to := n.In[0].Shape, n.Shape
	filterAt := func(axis, place int) filter[T] {
		first := place * from[axis] / to[axis]
		count := ceilDiv((place+1)*from[axis], to[axis]) - first
		return filter[T]{first: first, step: 1, count: count, divisor: T(count)}
	}
	filterAxes(elements[T](out), elements[T](in[0]), from, to, axesFrom(2, len(from)), filterAt, average[T])
	return nil
}
