package graph

import (
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/tensor"
)

// functions has the operations on each element that take only floats, and no settings. They are computed in float64.
var functions = map[Op]func(float64) float64{
	Floor: math.Floor, Ceil: math.Ceil, Round: math.RoundToEven,
	Sqrt: math.Sqrt, Exp: math.Exp, Log: math.Log, Erf: math.Erf,
	Sin: math.Sin, Cos: math.Cos, Tan: math.Tan,
	Asin: math.Asin, Acos: math.Acos, Atan: math.Atan,
	Sinh: math.Sinh, Cosh: math.Cosh, Tanh: math.Tanh,
	Asinh: math.Asinh, Acosh: math.Acosh, Atanh: math.Atanh,

	Softplus:    func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) },
	Sigmoid:     sigmoid,
	SiLU:        func(x float64) float64 { return x * sigmoid(x) },
	GELU:        func(x float64) float64 { return x / 2 * math.Erfc(-x/math.Sqrt2) },
	GELUTanh:    func(x float64) float64 { return x * sigmoid(2*math.Sqrt2/math.SqrtPi*(x+0.044715*x*x*x)) },
	HardSigmoid: hardSigmoid,
	HardSwish:   func(x float64) float64 { return x * hardSigmoid(x) },
}

func sigmoid(x float64) float64     { return 1 / (1 + math.Exp(-x)) }
func hardSigmoid(x float64) float64 { return min(max(x/6+0.5, 0), 1) }

func init() {
	for op, f := range functions {
		eval := byFloat(each[float32](f), each[float64](f))
		define(op, Def{Elementwise: true, Infer: inferEach(floatTypes), Eval: eval})
	}
	exact := byNumber(evalBySign[float32], evalBySign[float64], evalBySign[int64], evalBySign[uint64])
	for _, op := range []Op{Neg, Abs, Sign, ReLU} {
		define(op, Def{Elementwise: true, Infer: inferEach(numberTypes), Eval: exact})
	}
	define(Not, Def{Elementwise: true, Infer: inferEach(bitTypes), Eval: evalNot})
	define(Clip, Def{Elementwise: true, Infer: inferClip, Eval: byFloat(evalClip[float32], evalClip[float64])})
	define(Dropout, Def{Elementwise: true, Infer: inferDropout, Eval: evalCopy})
}

func inferEach(types typeSet) func(*Node) error {
	return func(n *Node) error {
		if err := checkOperands(n, 1, 1, types); err != nil {
			return err
		}
		n.DType, n.Shape = n.In[0].DType, n.In[0].Shape
		return nil
	}
}

func inferClip(n *Node) error {
	bounds, err := attrOf[Bounds](n)
	if err != nil {
		return err
	}
	if math.IsNaN(bounds.Min) || math.IsNaN(bounds.Max) {
		return fmt.Errorf("expected numbers as bounds, found %v and %v", bounds.Min, bounds.Max)
	}
	return inferEach(floatTypes)(n)
}

func inferDropout(n *Node) error {
	drop, err := attrOf[Drop](n)
	if err != nil {
		return err
	}
	if math.IsNaN(drop.Share) || drop.Share < 0 || drop.Share > 1 {
		return fmt.Errorf("expected a share from 0 to 1, found %v", drop.Share)
	}
	return inferEach(floatTypes)(n)
}

func each[T float](f func(float64) float64) evalFunc {
	return func(_ *Node, out tensor.Tensor, in []tensor.Tensor) error {
		y := elements[T](out)
		for i, x := range elements[T](in[0]) {
			y[i] = T(f(float64(x)))
		}
		return nil
	}
}

// evalBySign computes the operations that at most change a sign, or depend on it alone. NaNs stay.
func evalBySign[T number](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	y, x := elements[T](out), elements[T](in[0])
	switch n.Op {
	case Neg:
		fill(y, x, func(v T) T { return -v })
	case ReLU:
		fill(y, x, func(v T) T { return max(v, 0) })
	case Abs:
		fill(y, x, func(v T) T {
			if v <= 0 {
				return 0 - v // which, unlike -v, is never a negative zero
			}
			return v
		})
	case Sign:
		one := T(1)
		fill(y, x, func(v T) T {
			switch {
			case v > 0:
				return one
			case v < 0:
				return -one
			}
			return v
		})
	}
	return nil
}

func evalNot(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	if n.DType == tensor.Bool {
		fill(elements[bool](out), in[0].Bytes(), func(b byte) bool { return b == 0 })
	} else {
		fill(out.Bytes(), in[0].Bytes(), func(b byte) byte { return ^b })
	}
	return nil
}

func evalClip[T float](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	bounds := n.Attr.(Bounds)
	fill(elements[T](out), elements[T](in[0]), func(v T) T { return T(min(max(float64(v), bounds.Min), bounds.Max)) })
	return nil
}

func evalCopy(_ *Node, out tensor.Tensor, in []tensor.Tensor) error {
	copy(out.Bytes(), in[0].Bytes())
	return nil
}
