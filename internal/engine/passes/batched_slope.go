package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A calculator computes with Constants, within a budget. After a failure its result is a placeholder, which has no
// type and so makes whatever reads it fail.
type calculator struct{ budget int }

func (c *calculator) do(op graph.Op, attr any, in ...*graph.Node) *graph.Node {
	c.budget = max(c.budget, leastFold)
	value, err := settleNode(&graph.Node{Op: op, Attr: attr, In: in}, &c.budget)
	if err != nil || value.Op != graph.Constant {
		return &graph.Node{}
	}
	return value
}

// all reports whether x is a Constant of integers, all of which pass the test.
func (c *calculator) all(x *graph.Node, test func(v int) bool) bool {
	values, ok := c.do(graph.Cast, tensor.I64, x).Ints()
	return ok && !slices.ContainsFunc(values, func(v int) bool { return !test(v) })
}

func isZero(v int) bool { return v == 0 }

// zerosLike returns a Constant of x's type and shape.
func (c *calculator) zerosLike(x *graph.Node) *graph.Node {
	zero := c.do(graph.Cast, x.DType, constant(tensor.Scalar(false)))
	return c.do(graph.Expand, nil, zero, new(graph.Builder).Ints(x.Shape...))
}

// slopeOf returns the slope of n, which has an axis of rows or not, and whether a slope describes it at all.
// It takes sizes to fit their types, however large the batch.
func (c *calculator) slopeOf(n *graph.Node, in []flow, rows bool) (*graph.Node, bool) {
	if n.Op == graph.Range {
		return c.checked(c.do(graph.Expand, nil, in[1].slope, new(graph.Builder).Ints(n.Shape...)))
	}
	var sloped []int
	for i, f := range in {
		if f.slope == nil || slices.Contains(n.Op.Def().Static, i) {
			continue
		}
		if rows != (f.axis != none) {
			return nil, false // the batch's size would reach the rows
		}
		sloped = append(sloped, i)
	}
	if sloped == nil {
		return nil, true
	}

	if n.In[sloped[0]].DType == tensor.F32 && n.Op != graph.Cast && n.Op != graph.Concat {
		return nil, false // sizes may pass through floats, but arithmetic would round them
	}
	slope := func(i int) *graph.Node {
		if in[i].slope == nil {
			return c.zerosLike(n.In[i])
		}
		return in[i].slope
	}

	// A linear operation gives its slope when it is applied to its operands' slopes.
	from, to := linearOperands(n, sloped[0])
	if from <= sloped[0] && sloped[len(sloped)-1] < to {
		operands := slices.Clone(n.In)
		for i := from; i < to; i++ {
			operands[i] = slope(i)
		}
		return c.checked(c.do(n.Op, n.Attr, operands...))
	}
	if rows || !c.staysLinear(n, slope) {
		return nil, false
	}
	next := slices.Clone(n.In)
	for _, i := range sloped {
		next[i] = c.do(graph.Add, nil, n.In[i], slope(i))
	}
	atOne, atTwo := c.do(n.Op, n.Attr, n.In...), c.do(n.Op, n.Attr, next...)
	if n.DType == tensor.Bool {
		return nil, c.all(c.do(graph.Xor, nil, atTwo, atOne), isZero)
	}
	return c.checked(c.do(graph.Sub, nil, atTwo, atOne))
}

// checked returns a slope, or nil if it is all zeros, and whether it was computed and is no steeper than a size.
func (c *calculator) checked(slope *graph.Node) (*graph.Node, bool) {
	if !slices.Contains([]tensor.DType{tensor.I64, tensor.I32, tensor.F32}, slope.DType) {
		return nil, false
	}
	if c.all(slope, isZero) {
		return nil, true
	}
	return slope, c.all(slope, func(v int) bool { return -graph.MaxElements <= v && v <= graph.MaxElements })
}

// linearOperands returns the range of operands in which n is linear, while the others stay as they are.
// For a product, that is the given one.
func linearOperands(n *graph.Node, factor int) (from, to int) {
	switch n.Op {
	case graph.Add, graph.Sub, graph.Neg, graph.Concat:
		return 0, len(n.In)
	case graph.Cast, graph.Reshape, graph.Squeeze, graph.Unsqueeze, graph.Transpose, graph.Slice, graph.Expand,
		graph.Tile, graph.Gather, graph.GatherElements, graph.GatherND, graph.ReduceSum:
		return 0, 1
	case graph.Mul:
		return factor, factor + 1
	case graph.Where:
		return 1, 3
	}
	return 0, 0
}

// staysLinear reports whether an operation on sizes, though it is not linear, goes on at every batch as it does from a
// batch of one to one of two. For a comparison, that is if the two agree.
func (c *calculator) staysLinear(n *graph.Node, slope func(operand int) *graph.Node) bool {
	// leavesZero is whether a value, as it follows its slope, never nears zero.
	leavesZero := func(value, slope *graph.Node) bool {
		signs := c.do(graph.Mul, nil, c.do(graph.Sign, nil, value), c.do(graph.Sign, nil, slope))
		return c.all(signs, func(v int) bool { return v >= 0 })
	}
	switch n.Op {
	case graph.Abs:
		return leavesZero(n.In[0], slope(0))
	case graph.Min, graph.Max, graph.Equal, graph.Less, graph.LessEqual:
		return leavesZero(c.do(graph.Sub, nil, n.In...), c.do(graph.Sub, nil, slope(0), slope(1)))
	case graph.Div, graph.Mod, graph.FMod:
		whole := c.all(c.do(graph.Mod, nil, slope(0), n.In[1]), isZero)
		return whole && c.all(slope(1), isZero) && leavesZero(n.In[0], slope(0))
	case graph.ReduceProd:
		slopes, ok := slope(0).Ints()
		return ok && len(slices.DeleteFunc(slopes, isZero)) == 1
	}
	return false
}
