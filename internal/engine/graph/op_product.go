package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(MatMul, Def{
		Infer: inferMatMul,
		Eval:  byNumber(matMul[float32], matMul[float64], matMul[int64], matMul[uint64]),
	})
	define(Linear, Def{Infer: inferLinear, Eval: byFloat(linear[float32], linear[float64])})
	define(Attention, Def{Infer: inferAttention, Eval: byFloat(attention[float32], attention[float64])})
}

// checkFloats returns an error unless n has from least to most operands, all of one floating type, which n takes.
func checkFloats(n *Node, least, most int) error {
	if err := checkOperands(n, least, most, floatTypes); err != nil {
		return err
	}
	n.DType = n.In[0].DType
	return floatTypes.check(n.In...)
}

// fits reports whether two shapes can be equal.
func fits(a, b []int) bool {
	return slices.EqualFunc(a, b, func(a, b int) bool {
		_, ok := sameSize(a, b)
		return ok
	})
}

// checkVector returns an error unless an operand is absent, or a vector of that size.
func checkVector(name string, v *Node, size int) error {
	if v != nil && !fits(v.Shape, []int{size}) {
		return fmt.Errorf("its %s has shape %v: expected [%d]", name, v.Shape, size)
	}
	return nil
}

// checkStretch returns an error unless an operand is absent, or broadcasts to the shape without changing it.
func checkStretch(name string, v *Node, shape []int) error {
	if v == nil {
		return nil
	}
	both, err := broadcast(v.Shape, shape)
	if err != nil || !fits(both, shape) {
		return fmt.Errorf("its %s has shape %v, which does not broadcast to %v", name, v.Shape, shape)
	}
	return nil
}

// matrices splits a shape into that of a stack, and that of its matrices.
func matrices(shape []int) (stack []int, rows, columns int) {
	rank := len(shape)
	return shape[: rank-2 : rank-2], shape[rank-2], shape[rank-1]
}

// factors returns the shapes of a MatMul's operands, with a vector on the left as a row, and on the right as a column.
func factors(n *Node) (x, y []int) {
	x, y = n.In[0].Shape, n.In[1].Shape
	if len(x) == 1 {
		x = []int{1, x[0]}
	}
	if len(y) == 1 {
		y = []int{y[0], 1}
	}
	return x, y
}

func inferMatMul(n *Node) error {
	if err := checkOperands(n, 2, 2, numberTypes); err != nil {
		return err
	}
	mismatch := fmt.Errorf("cannot multiply shapes %v and %v", n.In[0].Shape, n.In[1].Shape)
	x, y := factors(n)
	if len(x) == 0 || len(y) == 0 {
		return mismatch
	}
	xStack, rows, xDepth := matrices(x)
	yStack, yDepth, columns := matrices(y)
	_, ok := sameSize(xDepth, yDepth)
	shape, err := broadcast(xStack, yStack)
	if err != nil || !ok {
		return mismatch
	}
	if len(n.In[0].Shape) > 1 {
		shape = append(shape, rows)
	}
	if len(n.In[1].Shape) > 1 {
		shape = append(shape, columns)
	}
	n.DType, n.Shape = n.In[0].DType, shape
	return numberTypes.check(n.In...)
}

func matMul[T number](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	xShape, yShape := factors(n)
	xStack, rows, depth := matrices(xShape)
	yStack, _, columns := matrices(yShape)
	stack := n.Shape[:max(len(xStack), len(yStack))]
	x, y, z := elements[T](in[0]), elements[T](in[1]), elements[T](out)
	strides := [][]int{broadcastStrides(xStack, len(stack)), broadcastStrides(yStack, len(stack))}
	walk(stack, strides, func(i int, at []int) {
		for row := range rows {
			sums := z[(i*rows+row)*columns:][:columns]
			addRows(sums, x[(at[0]*rows+row)*depth:][:depth], y[at[1]*depth*columns:])
		}
	})
	return nil
}

// addRows adds to sums each of a matrix's rows times its weight. Taking four at once saves most of the stores.
func addRows[T number](sums, weights, matrix []T) {
	n := len(sums)
	for ; len(weights) >= 4; weights, matrix = weights[4:], matrix[4*n:] {
		a, b, c, d := weights[0], weights[1], weights[2], weights[3]
		ra, rb, rc, rd := matrix[:n], matrix[n:][:n], matrix[2*n:][:n], matrix[3*n:][:n]
		for i := range sums {
			sums[i] += (a*ra[i] + b*rb[i]) + (c*rc[i] + d*rd[i])
		}
	}
	for r, weight := range weights {
		for i, v := range matrix[r*n:][:n] {
			sums[i] += weight * v
		}
	}
}

// dot returns the product of x and the start of y. Its four sums do not wait for each other.
func dot[T float](x, y []T) T {
	var a, b, c, d T
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a, b, c, d = a+x[0]*y[0], b+x[1]*y[1], c+x[2]*y[2], d+x[3]*y[3]
	}
	for i, v := range x {
		a += v * y[i]
	}
	return (a + b) + (c + d)
}

func inferLinear(n *Node) error {
	if err := checkFloats(n, 2, 3); err != nil {
		return err
	}
	x, weight := n.In[0].Shape, n.In[1].Shape
	last := len(x) - 1
	if last < 0 || !fits(weight, []int{Unknown, x[last]}) {
		return fmt.Errorf("its input has shape %v, which does not fit a weight of shape %v", x, weight)
	}
	n.Shape = append(x[:last:last], weight[0])
	return checkVector("bias", n.Operand(2), weight[0])
}

func linear[T float](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	_, outputs, inputs := matrices(n.In[1].Shape)
	x, weight := elements[T](in[0]), elements[T](in[1])
	for row := range slices.Chunk(elements[T](out), outputs) {
		if len(in) > 2 {
			copy(row, elements[T](in[2]))
		}
		for o := range row {
			row[o] += dot(x[:inputs], weight[o*inputs:])
		}
		x = x[inputs:]
	}
	return nil
}

func inferAttention(n *Node) error {
	if err := checkFloats(n, 3, 4); err != nil {
		return err
	}
	if _, err := attrOf[float64](n); err != nil {
		return err
	}
	q, k, v := n.In[0].Shape, n.In[1].Shape, n.In[2].Shape
	mismatch := fmt.Errorf("queries, keys and values of shapes %v, %v and %v do not fit", q, k, v)
	if min(len(q), len(k), len(v)) < 2 {
		return mismatch
	}
	stack, queries, depth := matrices(q)
	_, keys, _ := matrices(k)
	_, _, width := matrices(v)
	if !fits(k, append(stack, keys, depth)) || !fits(v, append(stack, keys, width)) {
		return mismatch
	}
	n.Shape = append(stack, queries, width)
	return checkStretch("mask", n.Operand(3), append(stack, queries, keys))
}

func attention[T float](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	stack, queries, depth := matrices(n.In[0].Shape)
	_, keys, width := matrices(n.In[2].Shape)
	q, k, v, y := elements[T](in[0]), elements[T](in[1]), elements[T](in[2]), elements[T](out)
	rank := len(n.Shape)
	mask, maskStrides := []T{0}, make([]int, rank)
	if len(in) > 3 {
		mask, maskStrides = elements[T](in[3]), broadcastStrides(n.In[3].Shape, rank)
	}
	scale, scores := T(n.Attr.(float64)), make([]T, keys)
	walk(append(stack, queries), [][]int{maskStrides}, func(row int, at []int) {
		first := row / queries * keys
		for i := range scores {
			scores[i] = scale*dot(q[row*depth:][:depth], k[(first+i)*depth:]) + mask[at[0]+i*maskStrides[rank-1]]
		}
		if keys > 0 && !math.IsInf(float64(slices.Max(scores)), -1) {
			softmax(scores, scores)
			addRows(y[row*width:][:width], scores, v[first*width:])
		}
	})
	return nil
}
