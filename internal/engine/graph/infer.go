package graph

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A typeSet is a set of element types, with its name for errors.
type typeSet struct {
	name  string
	types []tensor.DType
}

var (
	indexTypes = typeSet{"int64", []tensor.DType{tensor.I64}}
	boolTypes  = typeSet{"bool", []tensor.DType{tensor.Bool}}
	floatTypes = typeSet{"float32 or float64", []tensor.DType{tensor.F32, tensor.F64}}
	intTypes   = typeSet{"integers", []tensor.DType{
		tensor.I8, tensor.I16, tensor.I32, tensor.I64, tensor.U8, tensor.U16, tensor.U32, tensor.U64,
	}}
	bitTypes    = typeSet{"integers or bool", slices.Concat(intTypes.types, boolTypes.types)}
	numberTypes = typeSet{"integers, float32 or float64", slices.Concat(intTypes.types, floatTypes.types)}
	plainTypes  = typeSet{"integers, bool, float32 or float64", slices.Concat(bitTypes.types, floatTypes.types)}
	allTypes    = typeSet{"an element type", slices.Concat(plainTypes.types, []tensor.DType{tensor.F16, tensor.BF16})}
)

// check returns an error unless the operands have one type, which is in the set.
func (s typeSet) check(operands ...*Node) error {
	for _, in := range operands {
		if !slices.Contains(s.types, in.DType) {
			return fmt.Errorf("expected %s, found %v", s.name, in.DType)
		}
		if in.DType != operands[0].DType {
			return fmt.Errorf("expected operands of one type, found %v and %v", operands[0].DType, in.DType)
		}
	}
	return nil
}

// checkOperands returns an error unless n has from least to most operands, of which the first has one of the types.
func checkOperands(n *Node, least, most int, first typeSet) error {
	switch count := len(n.In); {
	case slices.Contains(n.In, nil):
		return fmt.Errorf("operand %d is missing", slices.Index(n.In, nil))
	case count != least && least == most:
		return fmt.Errorf("expected %d operands, found %d", least, count)
	case count < least || count > most:
		return fmt.Errorf("expected %d to %d operands, found %d", least, most, count)
	}
	return first.check(n.In[0])
}

// attrOf returns n's Attr, or an error if it has another type.
func attrOf[T any](n *Node) (T, error) {
	attr, ok := n.Attr.(T)
	if !ok {
		return attr, fmt.Errorf("expected settings of type %T, found %T", attr, n.Attr)
	}
	return attr, nil
}

// normalAxis returns an axis as counted from the start.
func normalAxis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, fmt.Errorf("there is no axis %d among %d", axis, rank)
	}
	return (axis + rank) % rank, nil
}

// normalAxes returns the axes as counted from the start, in the same order. They must differ.
func normalAxes(axes []int, rank int) ([]int, error) {
	var normal []int
	for _, axis := range axes {
		a, err := normalAxis(axis, rank)
		if err != nil {
			return nil, err
		}
		if slices.Contains(normal, a) {
			return nil, fmt.Errorf("axis %d is named twice", a)
		}
		normal = append(normal, a)
	}
	return normal, nil
}

// sameSize returns the size that a and b share, either of which may be Unknown, and whether they can be equal.
func sameSize(a, b int) (int, bool) {
	return max(a, b), a == b || a == Unknown || b == Unknown
}

// unknownShape returns a shape of which only the rank is known.
func unknownShape(rank int) []int { return slices.Repeat([]int{Unknown}, rank) }

// broadcast returns the shape to which all the shapes broadcast, as in NumPy.
func broadcast(shapes ...[]int) ([]int, error) {
	rank := 0
	for _, shape := range shapes {
		rank = max(rank, len(shape))
	}
	result := slices.Repeat([]int{1}, rank)
	for _, shape := range shapes {
		tail := result[rank-len(shape):]
		for i, d := range shape {
			size, ok := sameSize(tail[i], d)
			switch {
			case d == 1:
			case tail[i] == 1:
				tail[i] = d
			case ok:
				tail[i] = size
			default:
				return nil, fmt.Errorf("shapes %v do not broadcast", shapes)
			}
		}
	}
	return result, nil
}

// listLen returns the length of an operand that lists axes or sizes: a scalar or a short vector of int64s.
// The length is Unknown if the operand's size is.
func listLen(list *Node) (int, error) {
	if list.DType != tensor.I64 || len(list.Shape) > 1 || Size(list.Shape) > 2*MaxRank {
		return 0, fmt.Errorf("expected a list of at most %d int64s, found %v%v", 2*MaxRank, list.DType, list.Shape)
	}
	if values, _ := list.Ints(); slices.Contains(values, hole) {
		return 0, fmt.Errorf("%d is out of range", hole)
	}
	return Size(list.Shape), nil
}
