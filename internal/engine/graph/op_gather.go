package graph

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(Gather, gathering(indexing{slicesShape, locateSlices}))
	define(GatherElements, gathering(indexing{elementsShape, locateElements}))
	define(GatherND, gathering(indexing{tuplesShape, locateTuples}))
	define(ScatterElements, scattering(indexing{elementsShape, locateElements}))
	define(ScatterND, scattering(indexing{tuplesShape, locateTuples}))
}

// An indexing is a way in which indices pick from x. A gather reads what they pick, and a scatter writes it.
// Both functions take the shapes of x and the indices, and the axis or the number of shared axes.
type indexing struct {
	// shape returns that of what is picked.
	shape func(x, indices []int, axis int) ([]int, error)
	// locate visits each run of elements that is picked, in order.
	locate func(x, indices []int, axis int, values []int64, visit func(at, size int)) error
}

func gathering(ix indexing) Def {
	infer := func(n *Node) error {
		if err := checkOperands(n, 2, 2, allTypes); err != nil {
			return err
		}
		axis, err := attrOf[int](n)
		if err != nil {
			return err
		}
		if err := indexTypes.check(n.In[1]); err != nil {
			return err
		}
		n.DType = n.In[0].DType
		n.Shape, err = ix.shape(n.In[0].Shape, n.In[1].Shape, axis)
		return err
	}
	eval := func(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
		x, y, width := in[0].Bytes(), out.Bytes(), n.DType.Size()
		return ix.locate(n.In[0].Shape, n.In[1].Shape, n.Attr.(int), elements[int64](in[1]), func(at, size int) {
			y = y[copy(y, x[at*width:][:size*width]):]
		})
	}
	return Def{Infer: infer, Eval: eval}
}

func scattering(ix indexing) Def {
	infer := func(n *Node) error {
		if err := checkOperands(n, 3, 3, plainTypes); err != nil {
			return err
		}
		s, err := attrOf[Scatter](n)
		if err != nil {
			return err
		}
		if !slices.Contains([]Op{"", Add, Mul, Min, Max}, s.Combine) {
			return fmt.Errorf("cannot combine updates by %s", s.Combine)
		}
		if n.Op == ScatterND && s.Axis != 0 {
			return fmt.Errorf("expected no axis, found %d", s.Axis)
		}
		x, indices, updates := n.In[0], n.In[1], n.In[2]
		if err := indexTypes.check(indices); err != nil {
			return err
		}
		picked, err := ix.shape(x.Shape, indices.Shape, s.Axis)
		if err != nil {
			return err
		}
		if !fits(updates.Shape, picked) {
			return fmt.Errorf("its updates have shape %v: expected %v", updates.Shape, picked)
		}
		n.DType, n.Shape = x.DType, x.Shape
		return plainTypes.check(x, updates)
	}
	eval := byNumber(scatter[float32](ix), scatter[float64](ix), scatter[int64](ix), scatter[uint64](ix))
	return Def{Infer: infer, Eval: eval}
}

func scatter[T number](ix indexing) evalFunc {
	return func(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
		s, y, updates := n.Attr.(Scatter), elements[T](out), elements[T](in[2])
		copy(y, elements[T](in[0]))
		return ix.locate(n.Shape, n.In[1].Shape, s.Axis, elements[int64](in[1]), func(at, size int) {
			if s.Combine == "" {
				copy(y[at:], updates[:size])
			} else {
				combine(s.Combine, y[at:], 1, updates[:size])
			}
			updates = updates[size:]
		})
	}
}

// position returns an index as counted from the start of an axis.
func position(index int64, size int) (int, error) {
	switch {
	case index < -int64(size) || index >= int64(size):
		return 0, fmt.Errorf("%w: found %d, for an axis of size %d", ErrIndex, index, size)
	case index < 0:
		return int(index) + size, nil
	}
	return int(index), nil
}

// Gather's indices each pick a slice across the axis.

func slicesShape(x, indices []int, axis int) ([]int, error) {
	axis, err := normalAxis(axis, len(x))
	if err != nil {
		return nil, err
	}
	return slices.Concat(x[:axis], indices, x[axis+1:]), nil
}

func locateSlices(x, _ []int, axis int, values []int64, visit func(at, size int)) error {
	outer, size, inner := around(x, axis)
	for o := range outer {
		for _, index := range values {
			i, err := position(index, size)
			if err != nil {
				return err
			}
			visit((o*size+i)*inner, inner)
		}
	}
	return nil
}

// GatherElements' indices each pick the element that is at their own place, but for the axis.

func elementsShape(x, indices []int, axis int) ([]int, error) {
	axis, err := normalAxis(axis, len(x))
	if err != nil {
		return nil, err
	}
	ok := len(x) == len(indices)
	for i := 0; ok && i < len(x); i++ {
		ok = i == axis || x[i] == Unknown || indices[i] <= x[i]
	}
	if !ok {
		return nil, fmt.Errorf("indices of shape %v do not fit shape %v", indices, x)
	}
	return indices, nil
}

func locateElements(x, indices []int, axis int, values []int64, visit func(at, size int)) error {
	_, size, inner := around(x, axis)
	for _, index := range values {
		if _, err := position(index, size); err != nil {
			return err
		}
	}
	strides := stridesOf(x)
	strides[(axis+len(x))%len(x)] = 0
	walk(indices, [][]int{strides}, func(k int, at []int) {
		i, _ := position(values[k], size)
		visit(at[0]+i*inner, 1)
	})
	return nil
}

// GatherND's indices are tuples along their last axis. Each picks by the axes that follow the shared ones.

func tuplesShape(x, indices []int, shared int) ([]int, error) {
	last := len(indices) - 1
	if shared < 0 || shared > last || indices[last] < 1 || shared+indices[last] > len(x) ||
		!fits(x[:shared], indices[:shared]) {
		return nil, fmt.Errorf("indices of shape %v do not fit shape %v, with %d axes shared", indices, x, shared)
	}
	return slices.Concat(indices[:last], x[shared+indices[last]:]), nil
}

func locateTuples(x, indices []int, shared int, values []int64, visit func(at, size int)) error {
	last := len(indices) - 1
	length, tuples := indices[last], Size(indices[shared:last])
	inner := Size(x[shared+length:])
	for t := range len(values) / length {
		at := t / tuples
		for k, size := range x[shared:][:length] {
			i, err := position(values[t*length+k], size)
			if err != nil {
				return err
			}
			at = at*size + i
		}
		visit(at*inner, inner)
	}
	return nil
}
