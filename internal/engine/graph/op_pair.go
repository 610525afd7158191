package graph

import (
	"math"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	arithmetic := byNumber(
		pairs(floats[float32]), pairs(floats[float64]), pairs(integers[int64]), pairs(integers[uint64]),
	)
	for _, op := range []Op{Add, Sub, Mul, Div, Pow, Mod, FMod, Min, Max} {
		define(op, Def{Elementwise: true, Infer: inferPair(numberTypes), Eval: arithmetic})
	}
	for _, op := range []Op{ShiftLeft, ShiftRight} {
		define(op, Def{Elementwise: true, Infer: inferPair(intTypes), Eval: arithmetic})
	}
	logic := bySize(pairs(bitwise[uint8]), pairs(bitwise[uint16]), pairs(bitwise[uint32]), pairs(bitwise[uint64]))
	for _, op := range []Op{And, Or, Xor} {
		define(op, Def{Elementwise: true, Infer: inferPair(bitTypes), Eval: logic})
	}
	for _, op := range []Op{Equal, Less, LessEqual} {
		define(op, Def{Elementwise: true, Infer: inferComparison, Eval: evalComparison})
	}
	where := bySize(evalWhere[uint8], evalWhere[uint16], evalWhere[uint32], evalWhere[uint64])
	define(Where, Def{Elementwise: true, Infer: inferWhere, Eval: where})
}

func inferPair(types typeSet) func(*Node) error {
	return func(n *Node) (err error) {
		if err := checkOperands(n, 2, 2, types); err != nil {
			return err
		}
		if err := types.check(n.In...); err != nil {
			return err
		}
		n.DType = n.In[0].DType
		n.Shape, err = broadcast(n.In[0].Shape, n.In[1].Shape)
		return err
	}
}

func inferComparison(n *Node) error {
	err := inferPair(plainTypes)(n)
	n.DType = tensor.Bool
	return err
}

func inferWhere(n *Node) (err error) {
	if err := checkOperands(n, 3, 3, boolTypes); err != nil {
		return err
	}
	if err := allTypes.check(n.In[1:]...); err != nil {
		return err
	}
	n.DType = n.In[1].DType
	n.Shape, err = broadcast(n.In[0].Shape, n.In[1].Shape, n.In[2].Shape)
	return err
}

// operandStrides returns the strides with which each operand is broadcast to n's shape.
func operandStrides(n *Node, in []tensor.Tensor) [][]int {
	strides := make([][]int, len(in))
	for i, x := range in {
		strides[i] = broadcastStrides(x.Shape(), len(n.Shape))
	}
	return strides
}

// pairs returns an evaluation that broadcasts two operands, and gives f pieces of one length.
func pairs[T, R tensor.Element](f func(op Op, z []R, x, y []T)) evalFunc {
	const longest = 1024
	return func(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
		z, operands := elements[R](out), [2][]T{elements[T](in[0]), elements[T](in[1])}
		repeated := make([]T, min(longest, len(z)))
		walkRuns(n.Shape, operandStrides(n, in), func(i, size int, offsets, steps []int) {
			for done := 0; done < size; done += longest {
				count := min(longest, size-done)
				var pieces [2][]T
				for k, x := range operands {
					if steps[k] != 0 || size == 1 {
						pieces[k] = x[offsets[k]+done:][:count]
						continue
					}
					// Only one operand can be constant along a run.
					pieces[k] = repeated[:count]
					if done == 0 {
						setAll(pieces[k], x[offsets[k]])
					}
				}
				f(n.Op, z[i+done:][:count], pieces[0], pieces[1])
			}
		})
		return nil
	}
}

func setAll[T any](s []T, v T) {
	for i := range s {
		s[i] = v
	}
}

// zip sets each element of z to f of x's and y's. The compiler inlines both.
func zip[T, R any](z []R, x, y []T, f func(a, b T) R) {
	for i := range z {
		z[i] = f(x[i], y[i])
	}
}

// numbers computes the operations that floats and integers spell alike.
func numbers[T number](op Op, z, x, y []T) {
	switch op {
	case Add:
		zip(z, x, y, func(a, b T) T { return a + b })
	case Sub:
		zip(z, x, y, func(a, b T) T { return a - b })
	case Mul:
		zip(z, x, y, func(a, b T) T { return a * b })
	case Min:
		zip(z, x, y, func(a, b T) T { return min(a, b) })
	case Max:
		zip(z, x, y, func(a, b T) T { return max(a, b) })
	}
}

func floats[T float](op Op, z, x, y []T) {
	switch op {
	case Div:
		zip(z, x, y, func(a, b T) T { return a / b })
	case Pow:
		zip(z, x, y, func(a, b T) T {
			if b == 2 {
				return a * a
			}
			return T(math.Pow(float64(a), float64(b)))
		})
	case FMod:
		zip(z, x, y, func(a, b T) T { return T(math.Mod(float64(a), float64(b))) })
	case Mod:
		floats(FMod, z, x, y)
		zip(z, z, y, withSignOf)
	default:
		numbers(op, z, x, y)
	}
}

// integers gives 0 for a division by zero and for its remainder, as NumPy does.
func integers[T integer](op Op, z, x, y []T) {
	switch op {
	case Div:
		zip(z, x, y, func(a, b T) T {
			if b == 0 {
				return 0
			}
			return a / b
		})
	case Pow:
		zip(z, x, y, power)
	case FMod:
		zip(z, x, y, func(a, b T) T {
			if b == 0 {
				return 0
			}
			return a % b
		})
	case Mod:
		integers(FMod, z, x, y)
		zip(z, z, y, withSignOf)
	case ShiftLeft:
		zip(z, x, y, func(a, b T) T { return a << uint64(b) })
	case ShiftRight:
		zip(z, x, y, func(a, b T) T { return a >> uint64(b) })
	default:
		numbers(op, z, x, y)
	}
}

// withSignOf moves a remainder to its divisor's side of zero.
func withSignOf[T number | int](remainder, divisor T) T {
	if remainder != 0 && (remainder < 0) != (divisor < 0) {
		return remainder + divisor
	}
	return remainder
}

// power raises by squaring. A fraction is cut to zero.
func power[T integer](base, exponent T) T {
	if exponent < 0 && base != 1 && base+1 != 0 {
		return 0
	}
	result := T(1)
	for bits := uint64(exponent); bits != 0; bits >>= 1 {
		if bits&1 != 0 {
			result *= base
		}
		base *= base
	}
	return result
}

func bitwise[T word](op Op, z, x, y []T) {
	switch op {
	case And:
		zip(z, x, y, func(a, b T) T { return a & b })
	case Or:
		zip(z, x, y, func(a, b T) T { return a | b })
	case Xor:
		zip(z, x, y, func(a, b T) T { return a ^ b })
	}
}

func evalComparison(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	if in[0].DType() == tensor.Bool { // byNumber would widen the result too
		return pairs(compare[uint8])(n, out, in)
	}
	eval := byNumber(pairs(compare[float32]), pairs(compare[float64]), pairs(compare[int64]), pairs(compare[uint64]))
	return eval(n, out, in)
}

func compare[T number | uint8](op Op, z []bool, x, y []T) {
	switch op {
	case Equal:
		zip(z, x, y, func(a, b T) bool { return a == b })
	case Less:
		zip(z, x, y, func(a, b T) bool { return a < b })
	case LessEqual:
		zip(z, x, y, func(a, b T) bool { return a <= b })
	}
}

func evalWhere[T word](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	z, condition, x, y := elements[T](out), in[0].Bytes(), elements[T](in[1]), elements[T](in[2])
	walkRuns(n.Shape, operandStrides(n, in), func(i, size int, offsets, steps []int) {
		for j := range size {
			if condition[offsets[0]+j*steps[0]] != 0 {
				z[i+j] = x[offsets[1]+j*steps[1]]
			} else {
				z[i+j] = y[offsets[2]+j*steps[2]]
			}
		}
	})
	return nil
}
