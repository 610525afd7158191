package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(Slice, Def{Infer: inferSlice, Eval: evalSlice, Static: []int{1, 2, 3, 4}})
	define(Pad, Def{Infer: inferPad, Eval: evalPad, Static: []int{1, 3}})
}

// listsOf returns the elements of operands that are lists, with any holes. It returns nil if a length is Unknown.
func listsOf(operands ...*Node) ([][]int, error) {
	var lists [][]int
	for _, in := range operands {
		count, err := listLen(in)
		if err != nil {
			return nil, err
		}
		if count != Unknown {
			lists = append(lists, sketch(in))
		}
	}
	if len(lists) < len(operands) {
		return nil, nil
	}
	return lists, nil
}

// A Span is the places that a Slice takes along one axis: Count of them, from Start, Step apart.
type Span struct{ Start, Count, Step int }

// spanOf counts negative places from the end of an axis, and clamps them to it.
func spanOf(start, end, step, size int) Span {
	if start < 0 {
		start += size
	}
	if end < 0 {
		end += size
	}
	if step > 0 {
		start, end = min(max(start, 0), size), min(max(end, 0), size)
	} else {
		start, end = min(max(start, 0), size-1), min(max(end, -1), size-1)
	}
	count := int(countSteps(int64(start), int64(end), int64(step)))
	if count <= 1 {
		step = 1
	}
	return Span{max(start, 0), count, step}
}

// Spans returns what a Slice takes along each axis of x. Its other operands must be Constants.
func (n *Node) Spans() []Span {
	return spansOf(n.In[0].Shape, sketch(n.In[1]), sketch(n.In[2]), sketch(n.In[3]), sketch(n.In[4]))
}

func spansOf(x, starts, ends, axes, steps []int) []Span {
	spans := fill(make([]Span, len(x)), x, func(d int) Span { return Span{0, d, 1} })
	for i, axis := range axes {
		axis = (axis + len(x)) % len(x)
		if x[axis] == Unknown || starts[i] == hole || ends[i] == hole || steps[i] == hole {
			spans[axis].Count = Unknown
		} else {
			spans[axis] = spanOf(starts[i], ends[i], steps[i], x[axis])
		}
	}
	return spans
}

func inferSlice(n *Node) error {
	if err := checkOperands(n, 5, 5, allTypes); err != nil {
		return err
	}
	x := n.In[0].Shape
	n.DType, n.Shape = n.In[0].DType, unknownShape(len(x))
	lists, err := listsOf(n.In[1:]...)
	if lists == nil {
		return err
	}
	starts, ends, axes, steps := lists[0], lists[1], lists[2], lists[3]
	switch {
	case len(starts) != len(axes) || len(ends) != len(axes) || len(steps) != len(axes):
		return fmt.Errorf("expected a start, an end and a step for each of %d axes, found %d, %d and %d",
			len(axes), len(starts), len(ends), len(steps))
	case slices.Contains(steps, 0):
		return errors.New("a step is zero")
	case slices.Contains(axes, hole):
		return nil
	}
	if _, err := normalAxes(axes, len(x)); err != nil {
		return err
	}
	fill(n.Shape, spansOf(x, starts, ends, axes, steps), func(s Span) int { return s.Count })
	return nil
}

func evalSlice(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	x := in[0].Shape()
	from := dense(in[0], x)
	for axis, span := range spansOf(x, intsOf(in[1]), intsOf(in[2]), intsOf(in[3]), intsOf(in[4])) {
		from.offset += span.Start * from.strides[axis]
		from.strides[axis] *= span.Step
	}
	copyView(dense(out, n.Shape), from, n.Shape)
	return nil
}

// padSources has, for each mode of Pad but "constant", the place that is copied to place i outside an axis.
var padSources = map[string]func(i, size int) int{
	"edge": func(i, size int) int { return min(max(i, 0), size-1) },
	"wrap": func(i, size int) int { return withSignOf(i%size, size) },
	"reflect": func(i, size int) int {
		period := max(2*size-2, 1)
		i = withSignOf(i%period, period)
		return min(i, period-i)
	},
}

// Pads returns what a Pad adds at each end of each axis of x. Its pads and axes must be Constants.
func (n *Node) Pads() (before, after []int) {
	return padsOf(len(n.Shape), sketch(n.In[1]), sketch(n.In[3]))
}

func padsOf(rank int, pads, axes []int) (before, after []int) {
	before, after = make([]int, rank), make([]int, rank)
	for i, axis := range axes {
		axis = (axis + rank) % rank
		before[axis], after[axis] = pads[i], pads[len(axes)+i]
	}
	return before, after
}

func inferPad(n *Node) error {
	if err := checkOperands(n, 4, 4, allTypes); err != nil {
		return err
	}
	mode, _ := n.Attr.(string)
	if mode != "constant" && padSources[mode] == nil {
		return fmt.Errorf("expected the mode constant, edge, reflect or wrap, found %#v", n.Attr)
	}
	x, value := n.In[0], n.In[2]
	if err := allTypes.check(x, value); err != nil {
		return err
	}
	if err := checkScalar(value); err != nil {
		return err
	}
	n.DType, n.Shape = x.DType, unknownShape(len(x.Shape))
	lists, err := listsOf(n.In[1], n.In[3])
	if lists == nil {
		return err
	}
	pads, axes := lists[0], lists[1]
	if len(pads) != 2*len(axes) {
		return fmt.Errorf("expected two pads for each of %d axes, found %d", len(axes), len(pads))
	}
	if slices.Contains(axes, hole) {
		return nil
	}
	if _, err := normalAxes(axes, len(x.Shape)); err != nil {
		return err
	}
	before, after := padsOf(len(x.Shape), pads, axes)
	for i, d := range x.Shape {
		n.Shape[i], err = paddedSize(d, before[i], after[i], mode)
		if err != nil {
			return err
		}
	}
	return nil
}

func paddedSize(size, before, after int, mode string) (int, error) {
	if size == Unknown || before == hole || after == hole {
		return Unknown, nil
	}
	kept := size + min(before, 0) + min(after, 0)
	padded := size + before + after
	switch {
	case max(before, after) > MaxElements || min(before, after) < -size || kept < 0:
		return 0, fmt.Errorf("an axis of size %d cannot be padded by %d and %d", size, before, after)
	case kept == 0 && padded > 0 && mode != "constant":
		return 0, fmt.Errorf("the mode %s cannot pad an empty axis", mode)
	}
	return padded, nil
}

// evalPad cuts off any negative pads, copies what is kept, and then fills the margins of one axis after another.
func evalPad(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	source := padSources[n.Attr.(string)]
	to, from := dense(out, n.Shape), dense(in[0], in[0].Shape())
	if source == nil {
		copyView(to, view{in[2], 0, make([]int, len(n.Shape))}, n.Shape)
	}
	kept := in[0].Shape()
	before, after := padsOf(len(kept), intsOf(in[1]), intsOf(in[3]))
	for i := range kept {
		kept[i] += min(before[i], 0) + min(after[i], 0)
		from.offset -= min(before[i], 0) * from.strides[i]
		to.offset += max(before[i], 0) * to.strides[i]
	}
	copyView(to, from, kept)
	if source == nil {
		return nil
	}
	for axis := range kept {
		_, size, inner := around(n.Shape, axis)
		first, block := max(before[axis], 0), inner*n.DType.Size()
		for line := range slices.Chunk(out.Bytes(), size*block) {
			for _, margin := range [][2]int{{0, first}, {first + kept[axis], size}} {
				for i := margin[0]; i < margin[1]; i++ {
					copy(line[i*block:][:block], line[(first+source(i-first, kept[axis]))*block:])
				}
			}
		}
	}
	return nil
}
