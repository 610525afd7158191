package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(Transpose, Def{Infer: inferTranspose, Eval: evalTranspose})
	define(Concat, Def{Infer: inferConcat, Eval: evalConcat})
	define(Expand, Def{Infer: inferExpand, Eval: evalExpand, Static: []int{1}})
	define(Tile, Def{Infer: inferTile, Eval: evalTile, Static: []int{1}})
}

// A view picks elements of a tensor: the one at offset, and those at multiples of the strides from it.
type view struct {
	tensor.Tensor
	offset  int
	strides []int
}

// dense returns the view of t's elements in order, as an array of the shape.
func dense(t tensor.Tensor, shape []int) view { return view{t, 0, stridesOf(shape)} }

// copyView copies between two views of a shape.
func copyView(to, from view, shape []int) {
	copies := [...]func(to, from view, shape []int){
		1: copyWords[uint8], 2: copyWords[uint16], 4: copyWords[uint32], 8: copyWords[uint64],
	}
	copies[to.DType().Size()](to, from, shape)
}

func copyWords[T word](to, from view, shape []int) {
	y, x := elements[T](to.Tensor), elements[T](from.Tensor)
	walkRuns(shape, [][]int{to.strides, from.strides}, func(_, size int, offsets, steps []int) {
		i, j, toStep, fromStep := to.offset+offsets[0], from.offset+offsets[1], steps[0], steps[1]
		if toStep == 1 && fromStep == 1 {
			copy(y[i:i+size], x[j:])
			return
		}
		for range size {
			y[i] = x[j]
			i, j = i+toStep, j+fromStep
		}
	})
}

// permuted returns the elements of s at each of the places.
func permuted(s, places []int) []int {
	return fill(make([]int, len(places)), places, func(i int) int { return s[(i+len(s))%len(s)] })
}

func inferTranspose(n *Node) error {
	if err := checkOperands(n, 1, 1, allTypes); err != nil {
		return err
	}
	order, err := attrOf[[]int](n)
	if err != nil {
		return err
	}
	x := n.In[0]
	if len(order) != len(x.Shape) {
		return fmt.Errorf("expected an order of %d axes, found one of %d", len(x.Shape), len(order))
	}
	if _, err := normalAxes(order, len(x.Shape)); err != nil {
		return err
	}
	n.DType, n.Shape = x.DType, permuted(x.Shape, order)
	return nil
}

func evalTranspose(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	strides := permuted(stridesOf(in[0].Shape()), n.Attr.([]int))
	copyView(dense(out, n.Shape), view{in[0], 0, strides}, n.Shape)
	return nil
}

func inferConcat(n *Node) error {
	if err := checkOperands(n, 1, math.MaxInt32, allTypes); err != nil {
		return err
	}
	if err := allTypes.check(n.In...); err != nil {
		return err
	}
	axis, err := attrOf[int](n)
	if err != nil {
		return err
	}
	first := n.In[0]
	axis, err = normalAxis(axis, len(first.Shape))
	if err != nil {
		return err
	}
	n.DType, n.Shape = first.DType, slices.Clone(first.Shape)
	for _, in := range n.In[1:] {
		fits := len(in.Shape) == len(n.Shape)
		for i := 0; fits && i < len(n.Shape); i++ {
			switch d := in.Shape[i]; {
			case i != axis:
				n.Shape[i], fits = sameSize(n.Shape[i], d)
			case d == Unknown:
				n.Shape[i] = Unknown
			case n.Shape[i] != Unknown:
				n.Shape[i] += d
			}
		}
		if !fits {
			return fmt.Errorf("shapes %v and %v cannot be joined along axis %d", first.Shape, in.Shape, axis)
		}
	}
	return nil
}

func evalConcat(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	to := dense(out, n.Shape)
	for _, x := range in {
		shape := x.Shape()
		copyView(to, dense(x, shape), shape)
		_, size, inner := around(shape, n.Attr.(int))
		to.offset += size * inner
	}
	return nil
}

func inferExpand(n *Node) error {
	list, err := listOperand(n)
	if err != nil {
		return err
	}
	shape, err := sizesOf(list)
	if err != nil {
		return err
	}
	n.Shape, err = broadcast(n.In[0].Shape, shape)
	return err
}

func evalExpand(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	copyView(dense(out, n.Shape), view{in[0], 0, broadcastStrides(in[0].Shape(), len(n.Shape))}, n.Shape)
	return nil
}

func inferTile(n *Node) error {
	repeats, err := listOperand(n)
	if err != nil {
		return err
	}
	x := n.In[0].Shape
	if len(repeats) != len(x) {
		return fmt.Errorf("expected %d repeats, found %d", len(x), len(repeats))
	}
	n.Shape, err = sizesOf(repeats)
	if err != nil {
		return err
	}
	for i, d := range x {
		if d == Unknown {
			n.Shape[i] = Unknown
		} else if n.Shape[i] != Unknown {
			n.Shape[i] *= d
		}
	}
	return nil
}

// evalTile puts an axis of repeats before each of x's.
func evalTile(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	x := in[0].Shape()
	var shape, strides []int
	for i, stride := range stridesOf(x) {
		shape = append(shape, n.Shape[i]/x[i], x[i])
		strides = append(strides, 0, stride)
	}
	copyView(dense(out, shape), view{in[0], 0, strides}, shape)
	return nil
}
