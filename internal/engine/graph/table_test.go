package graph

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/tensor"
)

// anyOperand returns a small Constant, which is often a list, and may be empty or hold extremes.
func anyOperand(rng *rand.Rand, dtype tensor.DType, list bool) *Node {
	shape := make([]int, rng.IntN(4))
	if list {
		dtype, shape = tensor.I64, []int{0}
	}
	fill(shape, shape, func(int) int { return []int{0, 1, 1, 1, 2, 2, 2, 3}[rng.IntN(8)] })
	values := make([]int, Size(shape))
	for i := range values {
		values[i] = rng.IntN(5) - 1
		if rng.IntN(10) == 0 {
			values[i] = []int{math.MinInt64, math.MaxInt64, hole, 1 << 32, -3, MaxElements}[rng.IntN(6)]
		}
	}
	return new(Builder).Const(converted(listTensor(values, shape), dtype))
}

func anyAttr(rng *rand.Rand, op Op) any {
	axis := rng.IntN(7) - 3
	attrs := map[Op]any{
		Cast: tensor.DType(rng.IntN(15)), Clip: Bounds{1, 0}, Dropout: Drop{}, Transpose: rng.Perm(rng.IntN(4)),
		Pad:    []string{"constant", "edge", "reflect", "wrap"}[rng.IntN(4)],
		ArgMin: Arg{Axis: axis}, ArgMax: Arg{Axis: axis}, TopK: Top{Axis: axis}, CumSum: Scan{}, Attention: 1.0,
		ScatterElements: Scatter{Axis: axis}, ScatterND: Scatter{}, BatchNorm: Norm{}, LayerNorm: Norm{Axis: axis},
	}
	if attr, ok := attrs[op]; ok && rng.IntN(20) > 0 {
		return attr
	}
	return []any{axis, axis, true, false}[rng.IntN(4)]
}

// Whatever a file holds, Infer refuses it or Eval survives it. And what is inferred from less agrees with the whole.
func TestAnyOperandsAreRefusedOrEvaluated(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	for _, op := range slices.Sorted(maps.Keys(table)) {
		for range 500 * (1 + 5*len(op.Def().Static)) {
			n := Node{Op: op, Attr: anyAttr(rng, op)}
			dtype := []tensor.DType{tensor.F32, tensor.I64, tensor.DType(1 + rng.IntN(13))}[rng.IntN(3)]
			count := rng.IntN(6)
			if static := op.Def().Static; static != nil && rng.IntN(10) > 0 {
				count = slices.Max(static) + 1
			}
			var in []tensor.Tensor
			for i := range count {
				list := slices.Contains(op.Def().Static, i) != (rng.IntN(8) == 0)
				n.In = append(n.In, anyOperand(rng, dtype, list))
				in = append(in, n.In[i].Attr.(tensor.Tensor))
			}
			vague := Node{Op: op, Attr: n.Attr, In: slices.Clone(n.In)}
			for i, x := range n.In {
				if rng.IntN(2) == 0 {
					hide := func(d int) int { return []int{d, Unknown}[rng.IntN(2)] }
					vague.In[i] = &Node{Op: Input, DType: x.DType, Shape: fill(slices.Clone(x.Shape), x.Shape, hide)}
				}
			}
			vagueErr := vague.Infer()
			if n.Infer() != nil || Size(n.Shape) > 1<<12 {
				continue
			}
			if !Known(n.Shape) || vagueErr == nil && !vague.Fits(n.Shape) {
				t.Fatalf("%s %v of %v: inferred %v, and from less %v", op, n.Attr, in, n.Shape, vague.Shape)
			}
			_, _ = n.Eval(in) // an index may be out of range
		}
	}
}
