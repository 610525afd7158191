package graph

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(Shape, Def{Infer: inferShape, Eval: evalShape})
	count := byNumber(evalRange[float32], evalRange[float64], evalRange[int64], nil)
	define(Range, Def{Infer: inferRange, Eval: count, Static: []int{0, 1, 2}})
	define(Reshape, Def{Infer: inferReshape, Eval: evalCopy, Static: []int{1}})
	define(Squeeze, Def{Infer: inferSqueeze, Eval: evalCopy, Static: []int{1}})
	define(Unsqueeze, Def{Infer: inferUnsqueeze, Eval: evalCopy, Static: []int{1}})
}

func inferShape(n *Node) error {
	if err := checkOperands(n, 1, 1, allTypes); err != nil {
		return err
	}
	n.DType, n.Shape = tensor.I64, []int{len(n.In[0].Shape)}
	return nil
}

func evalShape(n *Node, out tensor.Tensor, _ []tensor.Tensor) error {
	fill(elements[int64](out), n.In[0].Shape, func(d int) int64 { return int64(d) })
	return nil
}

var rangeTypes = typeSet{"int16, int32, int64, float32 or float64", []tensor.DType{
	tensor.I16, tensor.I32, tensor.I64, tensor.F32, tensor.F64,
}}

// checkScalar returns an error unless an operand has one element, or may have.
func checkScalar(in *Node) error {
	if slices.ContainsFunc(in.Shape, func(d int) bool { return d != 1 && d != Unknown }) {
		return fmt.Errorf("expected a scalar, found %v%v", in.DType, in.Shape)
	}
	return nil
}

func inferRange(n *Node) error {
	if err := checkOperands(n, 3, 3, rangeTypes); err != nil {
		return err
	}
	if err := rangeTypes.check(n.In...); err != nil {
		return err
	}
	var values []tensor.Tensor
	for _, in := range n.In {
		if err := checkScalar(in); err != nil {
			return err
		}
		if t, ok := in.Const(); ok {
			values = append(values, t)
		}
	}
	n.DType, n.Shape = n.In[0].DType, []int{Unknown}
	if len(values) < len(n.In) {
		return nil
	}
	count := rangeLen(values[0], values[1], values[2])
	if math.IsNaN(count) || math.IsInf(count, 0) || count > MaxElements {
		return fmt.Errorf("expected a step that reaches the limit within %d elements", MaxElements)
	}
	n.Shape[0] = int(max(count, 0))
	return nil
}

func scalarOf[T number](t tensor.Tensor) T { return elements[T](converted(t, tensor.DTypeOf[T]()))[0] }

// rangeLen returns the number of steps from start to limit, rounded up. It is not finite if the step is zero.
func rangeLen(start, limit, step tensor.Tensor) float64 {
	switch by := scalarOf[float64](step); {
	case start.DType() == tensor.F32:
		return math.Ceil(float64(scalarOf[float32](limit)-scalarOf[float32](start)) / by)
	case start.DType() == tensor.F64 || by == 0:
		return math.Ceil((scalarOf[float64](limit) - scalarOf[float64](start)) / by)
	}
	return float64(countSteps(scalarOf[int64](start), scalarOf[int64](limit), scalarOf[int64](step)))
}

// countSteps counts start, start+step and so on, short of limit. It does not overflow.
func countSteps(start, limit, step int64) uint64 {
	if step < 0 {
		start, limit, step = limit, start, -step
	}
	if start >= limit {
		return 0
	}
	return uint64(limit-start-1)/uint64(step) + 1
}

func evalRange[T number](_ *Node, out tensor.Tensor, in []tensor.Tensor) error {
	y, start, step := elements[T](out), elements[T](in[0])[0], elements[T](in[2])[0]
	for i := range y {
		y[i] = start + T(i)*step
	}
	return nil
}

// listOperand checks that n has two operands, and returns the second, which is a list. It may have holes.
func listOperand(n *Node) ([]int, error) {
	if err := checkOperands(n, 2, 2, allTypes); err != nil {
		return nil, err
	}
	count, err := listLen(n.In[1])
	if err != nil {
		return nil, err
	}
	if count == Unknown {
		return nil, errors.New("the number of its axes depends on the inputs")
	}
	n.DType = n.In[0].DType
	return sketch(n.In[1]), nil
}

// sizesOf returns the shape that a list stands for.
func sizesOf(list []int) ([]int, error) {
	shape := slices.Clone(list)
	for i, d := range list {
		if d == hole {
			shape[i] = Unknown
		} else if d < 0 {
			return nil, fmt.Errorf("expected sizes from 0 to %d, found %d", MaxElements, d)
		}
	}
	return shape, checkSize(shape)
}

func inferReshape(n *Node) error {
	list, err := listOperand(n)
	if err != nil {
		return err
	}
	literal, err := attrOf[bool](n)
	if err != nil {
		return err
	}
	rest := slices.Index(list, -1) // the axis that takes what the others leave
	if rest >= 0 {
		list[rest] = 1
	}
	n.Shape, err = sizesOf(list)
	if err != nil {
		return err
	}

	// Sizes that are copied count as 1 in from and to, so they need not be known.
	x := n.In[0].Shape
	from, to := slices.Clone(x), slices.Clone(n.Shape)
	for i, d := range list {
		if d != 0 || literal {
			continue
		}
		if i >= len(x) {
			return fmt.Errorf("shape %v has no axis %d to copy", x, i)
		}
		n.Shape[i], from[i], to[i] = x[i], 1, 1
	}
	if rest >= 0 {
		n.Shape[rest] = Unknown
	}
	if !Known(from) || !Known(to) {
		return nil
	}
	empty := slices.Contains(x, 0) && slices.Contains(n.Shape, 0)
	switch have, want := Size(from), Size(to); {
	case rest >= 0 && want != 0 && have%want == 0:
		n.Shape[rest] = have / want
	case rest >= 0 || have != want && !empty:
		return fmt.Errorf("shape %v cannot become %v", x, n.Shape)
	}
	return nil
}

func inferSqueeze(n *Node) error {
	axes, err := listOperand(n)
	if err != nil {
		return err
	}
	x := n.In[0].Shape
	if len(axes) > len(x) {
		return fmt.Errorf("shape %v cannot lose %d axes", x, len(axes))
	}
	if slices.Contains(axes, hole) {
		n.Shape = unknownShape(len(x) - len(axes))
		return nil
	}
	axes, err = normalAxes(axes, len(x))
	if err != nil {
		return err
	}
	n.Shape = nil
	for axis, d := range x {
		if !slices.Contains(axes, axis) {
			n.Shape = append(n.Shape, d)
		} else if d != 1 && d != Unknown {
			return fmt.Errorf("expected size 1 on axis %d, found shape %v", axis, x)
		}
	}
	return nil
}

func inferUnsqueeze(n *Node) error {
	axes, err := listOperand(n)
	if err != nil {
		return err
	}
	rank := len(n.In[0].Shape) + len(axes)
	if slices.Contains(axes, hole) {
		n.Shape = unknownShape(rank)
		return nil
	}
	axes, err = normalAxes(axes, rank)
	if err != nil {
		return err
	}
	slices.Sort(axes)
	n.Shape = slices.Clone(n.In[0].Shape)
	for _, axis := range axes {
		n.Shape = slices.Insert(n.Shape, axis, 1)
	}
	return nil
}
