package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// These operations take each line along one axis in turn.
func init() {
	for _, op := range []Op{ArgMin, ArgMax} {
		define(op, Def{Infer: inferArg, Eval: byNumber(arg[float32], arg[float64], arg[int64], arg[uint64])})
	}
	define(TopK, Def{
		Infer:  inferTopK,
		Eval:   byNumber(topK[float32], topK[float64], topK[int64], topK[uint64]),
		Static: []int{1},
	})
	define(CumSum, Def{
		Infer:  inferCumSum,
		Eval:   byNumber(cumSum[float32], cumSum[float64], cumSum[int64], cumSum[uint64]),
		Static: []int{1},
	})
}

// mapLines calls f for each line of x along an axis, with the line of out to fill. Only their lengths may differ.
func mapLines[To, From number](out, x tensor.Tensor, axis int, f func(y []To, x []From)) {
	from, to := elements[From](x), elements[To](out)
	outer, size, inner := around(x.Shape(), axis)
	results := len(to) / (outer * inner)
	if inner == 1 {
		for o := range outer {
			f(to[o*results:][:results], from[o*size:][:size])
		}
		return
	}
	line, result := make([]From, size), make([]To, results)
	for o := range outer {
		for i := range inner {
			for k := range line {
				line[k] = from[(o*size+k)*inner+i]
			}
			f(result, line)
			for k, v := range result {
				to[(o*results+k)*inner+i] = v
			}
		}
	}
}

// oneInt returns the value of an operand that holds one int64, and whether it is known yet.
func oneInt(name string, operand *Node) (value int, known bool, err error) {
	count, err := listLen(operand)
	if err != nil || count != 1 && count != Unknown {
		return 0, false, fmt.Errorf("expected one int64 for %s, found %v%v", name, operand.DType, operand.Shape)
	}
	values, known := operand.Ints()
	if !known {
		return 0, false, nil
	}
	return values[0], true, nil
}

func inferArg(n *Node) error {
	if err := checkOperands(n, 1, 1, plainTypes); err != nil {
		return err
	}
	a, err := attrOf[Arg](n)
	if err != nil {
		return err
	}
	x := n.In[0].Shape
	axis, err := normalAxis(a.Axis, len(x))
	if err != nil {
		return err
	}
	if x[axis] == 0 {
		return fmt.Errorf("axis %d of shape %v is empty", axis, x)
	}
	n.DType, n.Shape = tensor.I64, reduced(x, []int{axis}, a.Keep)
	return nil
}

// arg evaluates an ArgMin or an ArgMax. As in NumPy, a NaN wins both.
func arg[T number](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	a, smallest := n.Attr.(Arg), n.Op == ArgMin
	beats := func(x, y T) bool { return smallest && x < y || !smallest && x > y || isNaN(x) && !isNaN(y) }
	mapLines(out, in[0], a.Axis, func(y []int64, x []T) {
		best := 0
		for i, v := range x {
			if beats(v, x[best]) || a.Last && !beats(x[best], v) {
				best = i
			}
		}
		y[0] = int64(best)
	})
	return nil
}

func isNaN[T number](x T) bool { return x != x }

func inferTopK(n *Node) error {
	if err := checkOperands(n, 2, 2, numberTypes); err != nil {
		return err
	}
	top, err := attrOf[Top](n)
	if err != nil {
		return err
	}
	x := n.In[0].Shape
	axis, err := normalAxis(top.Axis, len(x))
	if err != nil {
		return err
	}
	k, known, err := oneInt("k", n.In[1])
	switch {
	case err != nil:
		return err
	case !known:
		k = Unknown
	case k < 0 || x[axis] != Unknown && k > x[axis]:
		return fmt.Errorf("cannot take %d elements along axis %d of shape %v", k, axis, x)
	}
	n.DType, n.Shape = tensor.I64, slices.Clone(x)
	n.Shape[axis] = k
	return nil
}

// topK evaluates a TopK. Of equal elements the first comes first, and a NaN is the largest.
func topK[T number](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	top := n.Attr.(Top)
	_, size, _ := around(n.In[0].Shape, top.Axis)
	order := make([]int64, size)
	mapLines(out, in[0], top.Axis, func(y []int64, x []T) {
		for i := range order {
			order[i] = int64(i)
		}
		slices.SortFunc(order, func(i, j int64) int {
			sign := cmp.Compare(x[i], x[j])
			if isNaN(x[i]) || isNaN(x[j]) {
				sign = -sign
			}
			if !top.Smallest {
				sign = -sign
			}
			return cmp.Or(sign, int(i-j))
		})
		copy(y, order)
	})
	return nil
}

func inferCumSum(n *Node) error {
	if err := checkOperands(n, 2, 2, numberTypes); err != nil {
		return err
	}
	if _, err := attrOf[Scan](n); err != nil {
		return err
	}
	n.DType, n.Shape = n.In[0].DType, n.In[0].Shape
	axis, _, err := oneInt("the axis", n.In[1])
	if err != nil {
		return err
	}
	_, err = normalAxis(axis, len(n.Shape))
	return err
}

func cumSum[T number](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	scan := n.Attr.(Scan)
	mapLines(out, in[0], intsOf(in[1])[0], func(y, x []T) {
		var sum T
		for i := range x {
			if scan.Reverse {
				i = len(x) - 1 - i
			}
			y[i] = sum
			sum += x[i]
			if !scan.Exclusive {
				y[i] = sum
			}
		}
	})
	return nil
}
