package kernel

// An Operator is a function of two numbers.
type Operator uint8

// The operators. The generator, in _asm/elementwise.go, lists them in the same order.
const (
	Add Operator = iota
	Sub
	Mul
	Div
	Min // as in Go, it is NaN if either is
	Max
)

// Combine sets dst to x op y, with the same bits on every set. dst may be the same slice as either.
//
// One of x and y may be shorter than dst, and is then repeated: it is one number, or has a value for each channel of
// a pixel. Its length must divide that of dst.
func (s Set) Combine(op Operator, dst, x, y []float32) {
	for i := range dst {
		dst[i] = op.of(x[i%len(x)], y[i%len(y)])
	}
}

// of defines the operators.
func (op Operator) of(x, y float32) float32 {
	switch op {
	case Add:
		return x + y
	case Sub:
		return x - y
	case Mul:
		return x * y
	case Div:
		return x / y
	case Min:
		return min(x, y)
	}
	return max(x, y)
}
